import pytest

from support.fake_service import Hold, error
from support.product import eventually

RETRY = "retries: 1, retry_delay: 0s"


@pytest.fixture
def cluster(service_named):
    return service_named("kubernetes")


def the_pod(cluster):
    return cluster.fake.pod_of(cluster.jobs[0])


def test_the_short_fields_are_merged_over_the_spec(moorage, kubernetes):
    kubernetes.job_seconds = 0
    moorage.flow("""
        name: nightly
        params: {model: {type: string}}
        tasks:
          dbt:
            uses: kubernetes
            timeout: 2h
            with:
              namespace: other
              image: acme/dbt:1.9
              command: [dbt, build]
              args: [--select, "${{ params.model }}"]
              env: {THREADS: 4}
              resources: {requests: {memory: 4Gi}}
              labels: {team: data}
              annotations: {owner: Ada L}
              spec:
                template:
                  spec:
                    serviceAccountName: dbt
                    containers:
                      - envFrom: [{secretRef: {name: warehouse}}]
                      - {name: proxy, image: acme/proxy}
    """)
    moorage.run("-p", "model=$(PASSWORD)")
    key, submit = moorage.last_job("dbt")["key"], kubernetes.calls[0]
    assert (submit.place, submit.parameter("fieldValidation")) == ("other", "Strict")
    metadata, spec = submit.body["metadata"], submit.body["spec"]
    assert (metadata["name"], metadata["annotations"]["owner"]) == (key, "Ada L")
    assert metadata["labels"]["team"] == "data"
    assert metadata["labels"]["app.kubernetes.io/managed-by"] == "moorage"

    pod = spec.pop("template")["spec"]
    assert spec == {
        "backoffLimit": 0,
        "podReplacementPolicy": "Failed",
        "activeDeadlineSeconds": 7200,
    }
    assert (pod["restartPolicy"], pod["serviceAccountName"]) == ("Never", "dbt")
    first, second = pod["containers"]
    assert second == {"name": "proxy", "image": "acme/proxy"}
    assert first.pop("name")
    assert {entry["name"]: entry["value"] for entry in first.pop("env")} == {
        "THREADS": "4",
        "MOORAGE_JOB_KEY": key,
        "MOORAGE_RUN_ID": "r",
        "MOORAGE_FLOW": "nightly",
        "MOORAGE_TASK": "dbt",
    }
    assert first == {
        "image": "acme/dbt:1.9",
        "command": ["dbt", "build"],
        "args": ["--select", "$$(PASSWORD)"],
        "resources": {"requests": {"memory": "4Gi"}},
        "envFrom": [{"secretRef": {"name": "warehouse"}}],
    }


@pytest.mark.parametrize(("named", "namespace"), [(None, "data"), ("team", "team")])
def test_the_namespace_is_the_connections_or_the_contexts(moorage, cluster, named, namespace):
    cluster.connect(namespace=named)
    cluster.let_new_jobs_succeed()
    cluster.flow()
    moorage.run()
    assert cluster.jobs[0].place == namespace


@pytest.mark.parametrize(
    ("trouble", "value", "shown"),
    [
        ("unscheduled", ("Unschedulable", "0/3 nodes are available"), "0/3 nodes are available"),
        ("waiting", ("ImagePullBackOff", "Back-off pulling acme/dbt"), "ImagePullBackOff"),
        ("forbidden", "exceeded quota: compute", "exceeded quota: compute"),
    ],
)
def test_status_says_why_a_pod_is_waiting(moorage, cluster, trouble, value, shown):
    run = cluster.start_active()
    setattr(the_pod(cluster), trouble, value)
    eventually(lambda: shown in moorage("status", "r"))
    assert moorage.states() == {"a": "running"}

    moorage("kill", "r")
    assert (run.wait(), cluster.outcomes()) == (3, ["cancelled"])


def pod_lines(moorage):
    return [line for line in moorage("logs", "r", "a").splitlines() if line.startswith("pod: ")]


def test_each_line_of_the_log_is_copied_once_through_a_crash(moorage, cluster):
    run = cluster.start_active()
    the_pod(cluster).print("pod: one", "pod: again", "pod: again")
    eventually(lambda: len(pod_lines(moorage)) >= 3)
    cluster.await_more("poll", 2)
    run.crash()

    the_pod(cluster).print("pod: last")
    cluster.jobs[0].finish()
    moorage("resume")
    assert pod_lines(moorage) == ["pod: one", "pod: again", "pod: again", "pod: last"]


def test_the_log_is_saved_before_a_stop_deletes_the_pod_with_secrets_masked(moorage, cluster):
    moorage.env["MOORAGE_SECRET_PW"] = "swordfish"
    cluster.task = "uses: kubernetes, with: {image: dbt, env: {PW: '${{ secrets.PW }}'}}"
    cluster.start_active().crash()
    the_pod(cluster).print("pod: the password is swordfish")
    moorage("kill", "r")
    assert pod_lines(moorage) == ["pod: the password is ***"]


def test_a_log_that_cannot_be_read_holds_back_neither_an_outcome_nor_a_stop(moorage, cluster):
    cluster.fake.always("log", error(403, "Forbidden"))
    cluster.flow(names="ab")
    run = moorage.start_run()
    eventually(lambda: len(cluster.jobs) == 2)
    cluster.jobs[0].finish()
    eventually(lambda: "succeeded" in moorage.states().values())
    moorage("kill", "r")
    assert (run.wait(), cluster.outcomes()) == (3, ["succeeded", "cancelled"])


@pytest.mark.parametrize(
    ("message", "named"),
    [("rows=12\nday=monday", {"rows": "12", "day": "monday"}), ("All done", {})],
)
def test_the_termination_message_gives_outputs(moorage, cluster, message, named):
    run = cluster.start_active()
    the_pod(cluster).termination_message = message
    cluster.jobs[0].finish()
    assert run.wait() == 0
    common = {"remote_id": cluster.jobs[0].id, "termination_message": message}
    assert moorage.task("a")["outputs"] == common | named


def test_a_failed_job_is_not_retried_while_its_pod_runs(moorage, cluster):
    run = cluster.start_active(RETRY)
    the_pod(cluster).lingers = True
    cluster.let_new_jobs_succeed()
    cluster.jobs[0].finish("failed")
    cluster.await_more("poll", 3)
    assert len(cluster.jobs) == 1

    the_pod(cluster).lingers = False
    assert (run.wait(), cluster.outcomes()) == (0, ["failed", "succeeded"])


@pytest.mark.parametrize(("spec", "ttl"), [("{}", 86400), ("{ttlSecondsAfterFinished: 0}", 0)])
def test_a_job_gets_its_ttl_only_once_its_outcome_is_stored(moorage, cluster, spec, ttl):
    cluster.fake.next("patch", hold := Hold())
    cluster.task = f"uses: kubernetes, with: {{image: dbt, spec: {spec}}}"
    run = cluster.start_active()
    cluster.jobs[0].finish()
    eventually(hold.reached.is_set)
    assert moorage.job_states("a") == ["succeeded"]

    hold.release.set()
    assert run.wait() == 0
    assert "ttlSecondsAfterFinished" not in cluster.jobs[0].request["spec"]
    assert cluster.fake.calls_to("patch")[0].body["spec"] == {"ttlSecondsAfterFinished": ttl}


def test_a_stopped_job_is_deleted_only_once_its_outcome_is_stored(moorage, cluster):
    cluster.fake.next("delete", hold := Hold())
    run = cluster.start_active()
    moorage("kill", "r", "--no-wait")
    eventually(hold.reached.is_set)
    assert moorage.job_states("a") == ["cancelled"]

    hold.release.set()
    assert run.wait() == 3
    eventually(lambda: cluster.jobs[0].forgotten)


def test_a_job_that_was_sent_twice_stays_to_shut_out_the_first_request(moorage, cluster):
    cluster.hurry()
    run, first = cluster.start_in_flight(has_landed=False)
    moorage.await_job("a")
    moorage("kill", "r")
    assert run.wait() == 3

    first.release.set()
    eventually(first.served.is_set)
    assert cluster.outcomes() == ["cancelled"]


def test_a_job_that_someone_is_deleting_is_waited_for(moorage, cluster):
    run = cluster.start_active(RETRY)
    cluster.jobs[0].extra["metadata"] = {"deletionTimestamp": "2027-01-31T02:00:00Z"}
    cluster.await_more("poll", 2)
    assert moorage.job_states("a") == ["active"]

    cluster.jobs[0].finish("cancelled")
    assert (run.wait(), moorage.job_states("a")) == (1, ["cancelled"])


def test_a_kill_deletes_the_pod_that_a_deleted_job_left_and_no_other(moorage, cluster):
    cluster.start_active()
    strangers = cluster.add_strangers(1)
    cluster.jobs[0].forgotten = True
    moorage("kill", "r", exits=None)
    assert cluster.live() == strangers


def test_a_kill_that_lacks_the_secret_naming_the_namespace_looks_in_no_other(
    moorage, service_named
):
    service = service_named("kubernetes")
    service.task = service.task.replace("image:", "namespace: '${{ secrets.PLACE }}', image:")
    moorage.env["MOORAGE_SECRET_PLACE"] = "prod"
    hold = service.hold_submit(True)
    service.flow()
    run = moorage.start_run()
    eventually(hold.reached.is_set)
    run.crash()

    del moorage.env["MOORAGE_SECRET_PLACE"]
    moorage("kill", "r", "--no-wait")
    assert (moorage.states(), len(service.fake.calls)) == ({"a": "killing"}, 1)
    moorage.env["MOORAGE_SECRET_PLACE"] = "prod"
    moorage("kill", "r")
    assert service.live() == []
