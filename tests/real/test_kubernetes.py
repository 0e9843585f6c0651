"""The kubernetes driver against a real API server and Job controller. The test plays the node."""

import base64
import json
import sys
from contextlib import closing

import pytest

from real.api_relay import ApiRelay
from real.certificates import Authority
from real.control_plane import ADMIN_TOKEN, SERVER_NAME, TOKEN, ControlPlane, kubeconfig
from real.namespace import Namespace
from real.node import Node, path_of
from real.steps import files_holding, forgetting, job_keys, swept, write_connections, write_task
from support.product import eventually

RETRY = {"retries": 1, "retry_delay": "10ms"}
DAY = 24 * 60 * 60


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with closing(ControlPlane(tmp_path_factory.mktemp("control-plane"))) as control_plane:
        control_plane.start()
        yield control_plane


@pytest.fixture(scope="module")
def node(api):
    with Node(api) as node:
        yield node


@pytest.fixture
def namespace(api, moorage):
    namespace = Namespace(api)
    moorage.write(".kube/config", kubeconfig(api.cluster, {"token": TOKEN}, namespace.name))
    return namespace


@pytest.fixture
def relay(api, namespace, moorage):
    with ApiRelay(api) as relay:
        cluster = api.cluster | {"server": relay.url}
        moorage.write(".kube/config", kubeconfig(cluster, {"token": TOKEN}, namespace.name))
        yield relay
    assert [call for call in relay.calls if call[2] in (401, 403)] == []


def flow(moorage, task=None, **request):
    task = {"poll_interval": "100ms"} | (task or {})
    write_task(moorage, "kubernetes", {"image": "registry.test/dbt:1"} | request, **task)


def start(moorage, namespace, node):
    """Runs the flow as far as a running pod."""
    run = moorage.start_run()
    moorage.await_job("a")
    pod = namespace.pod()
    node.start(pod)
    return run, pod


def await_more_polls(relay):
    polls = relay.count("GET")
    eventually(lambda: relay.count("GET") > polls + 6)


def has_condition(job, kind):
    conditions = job["status"].get("conditions", [])
    return any((each["type"], each["status"]) == (kind, "True") for each in conditions)


def test_the_job_is_as_the_manual_says(moorage, namespace):
    containers = [
        {"name": "dbt", "image": "replaced", "envFrom": [{"secretRef": {"name": "warehouse"}}]},
        {"name": "proxy", "image": "registry.test/proxy:1"},
    ]
    flow(
        moorage,
        {"timeout": "2h"},
        command=["dbt", "$(HOME)", 5],
        args=["é"],
        env={"TARGET": "$(HOME)", "THREADS": 4},
        resources={"requests": {"cpu": 0.5, "memory": "4Gi"}},
        labels={"team": "data", "year": 2027},
        annotations={"note": "any text, at all"},
        spec={"template": {"spec": {"serviceAccountName": "dbt", "containers": containers}}},
    )
    moorage.start_run()
    job, pod = namespace.job(), namespace.pod()["spec"]
    (key,) = job_keys(moorage)
    metadata, spec, (first, second) = job["metadata"], job["spec"], pod["containers"]
    assert metadata["name"] == key
    labels = {"team": "data", "year": "2027", "app.kubernetes.io/managed-by": "moorage"}
    assert metadata["labels"].items() >= labels.items()
    assert metadata["annotations"]["note"] == "any text, at all"
    assert (spec["backoffLimit"], spec["podReplacementPolicy"]) == (0, "Failed")
    assert (spec["activeDeadlineSeconds"], "ttlSecondsAfterFinished" in spec) == (7200, False)
    assert (pod["restartPolicy"], pod["serviceAccountName"]) == ("Never", "dbt")
    assert (first["image"], first["envFrom"]) == ("registry.test/dbt:1", containers[0]["envFrom"])
    # The kubelet reads `$$` as `$`, and expands nothing there.
    assert first["command"] + first["args"] == ["dbt", "$$(HOME)", "5", "é"]
    assert first["resources"] == {"requests": {"cpu": "500m", "memory": "4Gi"}}
    variables = {variable["name"]: variable["value"] for variable in first["env"]}
    assert variables == {
        "TARGET": "$$(HOME)",
        "THREADS": "4",
        "MOORAGE_JOB_KEY": key,
        "MOORAGE_RUN_ID": "r",
        "MOORAGE_FLOW": "flow",
        "MOORAGE_TASK": "a",
    }
    assert "env" not in second


def test_names_that_are_no_valid_labels_still_make_a_job(moorage, namespace):
    task = {"uses": "kubernetes", "with": {"image": "a"}}
    moorage.flow(json.dumps({"name": "Nightly load!", "tasks": {"_Zürich " + "x" * 200: task}}))
    moorage.start_run()
    assert namespace.pod()["spec"]["containers"][0]["image"] == "a"


def test_a_success_has_its_outputs_and_log_and_is_then_given_a_day(moorage, namespace, node):
    moorage.env["MOORAGE_SECRET_PIN"] = "hunter2-haddock"
    flow(moorage, env={"PIN": "${{ secrets.PIN }}"})
    run, pod = start(moorage, namespace, node)
    node.log(pod, "first", "again", "again", "pin hunter2-haddock")
    eventually(lambda: "pin" in moorage("logs", "r", "a"))
    run.crash()
    node.log(pod, "while away")
    run = moorage.start("resume", "r")
    eventually(lambda: "while away" in moorage("logs", "r", "a"))
    node.log(pod, "last")
    node.end(pod, message="rows=12\ntable=orders\n")
    assert run.wait() == 0

    outputs = moorage.task("a")["outputs"]
    assert (outputs["rows"], outputs["table"]) == ("12", "orders")
    assert outputs["termination_message"].startswith("rows=12\ntable=orders")
    assert outputs["remote_id"].endswith(namespace.job()["metadata"]["name"])
    expected = ["first", "again", "again", "pin ***", "while away", "last"]
    assert [line for line in moorage("logs", "r", "a").splitlines() if line in expected] == expected
    assert files_holding(moorage, "haddock") == files_holding(moorage, TOKEN) == []
    assert namespace.job()["spec"]["ttlSecondsAfterFinished"] == DAY


def test_a_ttl_of_zero_does_not_lose_the_outcome(moorage, namespace, node):
    flow(moorage, spec={"ttlSecondsAfterFinished": 0})
    run, pod = start(moorage, namespace, node)
    run.crash()
    node.end(pod, message="plain words")
    eventually(lambda: has_condition(namespace.job(), "Complete"))
    assert "ttlSecondsAfterFinished" not in namespace.job()["spec"]
    moorage("resume", "r")
    assert moorage.task("a")["outputs"]["termination_message"] == "plain words"
    eventually(lambda: not namespace.jobs())


def test_a_failure_says_why_and_makes_no_second_pod(moorage, namespace, node):
    flow(moorage)
    run, pod = start(moorage, namespace, node)
    node.log(pod, "about to run out")
    node.end(pod, 137, reason="OOMKilled")
    assert run.wait() == 1
    assert "OOMKilled" in run.output and "137" in run.output
    assert "about to run out" in moorage("logs", "r", "a")
    assert (has_condition(namespace.job(), "Failed"), len(namespace.pods())) == (True, 1)


def test_a_retry_waits_for_the_last_pod_of_the_failed_job(moorage, namespace, node, relay):
    flow(moorage, RETRY, spec={"completions": 2, "parallelism": 2})
    moorage.start_run()
    eventually(lambda: len(namespace.pods()) == 2)
    failing, lingering = namespace.pods()
    node.start(failing)
    node.start(lingering)
    node.end(failing, 1)
    eventually(lambda: has_condition(namespace.job(), "FailureTarget"))
    await_more_polls(relay)
    assert len(namespace.jobs()) == 1
    node.remove(lingering)
    eventually(lambda: moorage.job_states("a") == ["failed", "active"])
    assert len(namespace.jobs()) == 2


@pytest.mark.parametrize("exit_code", [143, 0])
def test_a_kill_is_confirmed_only_when_the_pod_has_gone(moorage, namespace, node, relay, exit_code):
    flow(moorage, RETRY)
    run, pod = start(moorage, namespace, node)
    node.log(pod, "last words")
    kill = moorage.start("kill", "r")
    namespace.await_deletion_of_pod()
    eventually(lambda: has_condition(namespace.job(), "Suspended"))
    await_more_polls(relay)
    assert (moorage.states(), kill.is_running()) == ({"a": "killing"}, True)
    node.remove(pod, exit_code)
    assert (kill.wait(), run.wait(), moorage.job_states("a")) == (0, 3, ["cancelled"])
    assert "last words" in moorage("logs", "r", "a")
    eventually(lambda: namespace.jobs() == namespace.pods() == [])


def test_a_kill_of_a_job_that_has_finished_keeps_its_outcome(moorage, namespace, node):
    flow(moorage)
    run, pod = start(moorage, namespace, node)
    run.crash()
    node.end(pod)
    eventually(lambda: has_condition(namespace.job(), "Complete"))
    moorage("kill", "r")
    assert (moorage.states(), moorage.job_states("a")) == ({"a": "killed"}, ["succeeded"])


def test_the_cluster_enforces_the_timeout_while_no_moorage_runs(moorage, namespace):
    flow(moorage, {"timeout": "3s"})
    run = moorage.start_run()
    namespace.job()
    run.crash()
    eventually(lambda: has_condition(namespace.job(), "Failed"))
    assert "deadline" in moorage("resume", "r", exits=1).lower()
    assert namespace.pods() == []


def test_status_says_why_a_pod_is_waiting(moorage, api, namespace, node):
    flow(moorage)
    run = moorage.start_run()
    pod = namespace.pod()
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/3 nodes are available: 3 Insufficient memory.",
    }
    api("PATCH", f"{path_of(pod)}/status", {"status": {"conditions": [condition]}})
    eventually(lambda: "3 Insufficient memory" in moorage("status", "r"))
    node.keep_waiting(pod, "ImagePullBackOff", "no such image as dbt:1")
    eventually(lambda: "no such image as dbt:1" in moorage("status", "r"))
    node.end(pod)
    assert run.wait() == 0


def test_a_job_whose_pods_cannot_be_created_says_why_and_can_be_killed(moorage, namespace):
    flow(moorage, spec={"template": {"spec": {"priorityClassName": "no-such-class"}}})
    run = moorage.start_run()
    eventually(lambda: "no-such-class" in moorage("status", "r"))
    moorage("kill", "r")
    assert (run.wait(), moorage.job_states("a")) == (3, ["cancelled"])


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ({"spec": {"template": {"spec": {"securityContext": {"runAsUsr": 1}}}}}, "runAsUsr"),
        ({"spec": {"template": {"spec": {"restartPolicy": "Always"}}}}, "restartPolicy"),
        ({"namespace": "kube-system"}, "forbidden"),
    ],
    ids=["misspelt", "invalid", "forbidden"],
)
def test_a_refused_job_says_why(moorage, namespace, request_, reason):
    flow(moorage, **request_)
    assert reason in moorage.run(exits=1)
    assert namespace.jobs() == []


@pytest.mark.parametrize("crashes", [False, True], ids=["lost reply", "and a crash"])
def test_a_lost_reply_makes_one_job(moorage, namespace, node, relay, crashes):
    def lose_reply(deliver):
        relay.is_down = crashes
        deliver()

    relay.creation_faults.append(lose_reply)
    flow(moorage, RETRY)
    run = moorage.start_run()
    pod = namespace.pod()
    if crashes:
        run.crash()
        relay.is_down = False
        run = moorage.start("resume", "r")
    node.start(pod)
    node.end(pod)
    assert (run.wait(), len(namespace.jobs()), len(namespace.pods())) == (0, 1, 1)


def test_a_tombstone_shuts_out_a_request_that_comes_after_the_kill(moorage, namespace, relay):
    late = []

    def delay(deliver):
        relay.is_down = True
        late.append(deliver)

    relay.creation_faults.append(delay)
    flow(moorage)
    run = moorage.start_run()
    eventually(lambda: late)
    run.crash()
    relay.is_down = False
    moorage("kill", "r")
    assert moorage.states() == {"a": "killed"}
    assert late[0]()[0] == 409
    eventually(lambda: namespace.job()["status"].get("conditions"))
    assert namespace.pods() == []


def test_a_job_that_someone_deletes_is_not_run_again(moorage, namespace, node, relay):
    flow(moorage, RETRY)
    run, pod = start(moorage, namespace, node)
    namespace.delete_job("Foreground")
    namespace.await_deletion_of_pod()
    await_more_polls(relay)
    assert moorage.states() == {"a": "running"}
    node.end(pod, 143)
    # The pod's record keeps the Job in being, so the outcome can be seen.
    assert (run.wait(), moorage.job_states("a")) == (1, ["cancelled"])


def test_a_job_that_has_gone_is_unknown(moorage, namespace, node):
    flow(moorage, RETRY)
    run, pod = start(moorage, namespace, node)
    run.crash()
    namespace.delete_job("Background")
    node.remove(pod)
    eventually(lambda: not namespace.pods())
    moorage.start("resume", "r")
    moorage.await_job("a", "unknown")
    assert (moorage.job_states("a"), namespace.jobs()) == (["unknown"], [])


def test_a_kill_deletes_the_pod_that_a_deleted_job_left_behind(moorage, namespace, node, relay):
    flow(moorage)
    _, pod = start(moorage, namespace, node)
    namespace.delete_job("Orphan")
    eventually(lambda: not namespace.jobs())
    await_more_polls(relay)
    assert moorage.states() == {"a": "running"}
    moorage("kill", "r", "--no-wait")
    namespace.await_deletion_of_pod()
    assert moorage.states() == {"a": "killing"}
    node.remove(pod)
    moorage.await_task("a", "killed")


def test_enough_jobs_to_be_watched_by_listing_are_all_stopped(moorage, namespace):
    # With no pods to make, the controller has little to do.
    task = {"uses": "kubernetes", "with": {"image": "a", "spec": {"parallelism": 0}}}
    moorage.flow(json.dumps({"tasks": {f"t{number}": task for number in range(100)}}))
    run = moorage.start_run()
    eventually(lambda: run.output.count("job submitted") == 100)
    moorage("kill", "r")
    assert (run.wait(), set(moorage.states().values())) == (3, {"killed"})
    eventually(lambda: not namespace.jobs())


@pytest.mark.parametrize("token", [TOKEN, ADMIN_TOKEN], ids=["own namespace", "every namespace"])
def test_sweep_stops_a_forgotten_job_and_nobody_elses(moorage, api, namespace, node, token):
    flow(moorage, namespace=namespace.name)
    usual = namespace.name if token == TOKEN else "default"
    moorage.write(".kube/config", kubeconfig(api.cluster, {"token": token}, usual))
    with forgetting(moorage):
        run, pod = start(moorage, namespace, node)
        run.crash()
    ours = namespace.job()["metadata"]["name"]
    moorage.write("theirs.yaml", (moorage.folder / "flow.yaml").read_text())
    moorage.start("run", "theirs.yaml", "--home", str(moorage.folder / "their-home"))
    eventually(lambda: len(namespace.pods()) == 2)

    (found,) = swept(moorage)
    assert (found["key"], found["driver"]) == (ours, "kubernetes")
    sweep = moorage.start("sweep", "--cancel", found["id"])
    eventually(lambda: "deletionTimestamp" in api("GET", path_of(pod))["metadata"])
    assert sweep.is_running()
    node.remove(pod)
    assert (sweep.wait(), swept(moorage)) == (0, [])
    (theirs,) = [job for job in namespace.jobs() if job["metadata"]["name"] != ours]
    assert not theirs["spec"]["suspend"]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def exec_plugin(moorage, status):
    """A plugin that answers only if it is given its arguments, variables and the protocol's."""
    version = "client.authentication.k8s.io/v1"
    reply = {"apiVersion": version, "kind": "ExecCredential", "status": status}
    script = f"""
        import json, os, sys
        asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
        assert (asked["apiVersion"], asked["spec"]["interactive"]) == ({version!r}, False)
        assert (sys.argv[1:], os.environ["REALM"]) == (["get token"], "test")
        print({json.dumps(reply)!r})
    """
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": [str(moorage.write("plugin.py", script)), "get token"],
        "env": [{"name": "REALM", "value": "test"}],
        "interactiveMode": "Never",
    }
    return {"exec": plugin}


@pytest.mark.parametrize(
    "way",
    ["token", "file", "certificate", "certificate data", "exec", "exec certificate", "as"],
)
def test_ways_to_sign_in(moorage, api, namespace, way):
    certificate, key = api.authority.issue("moorage")
    # Relative paths start from the kubeconfig's folder.
    for name, text in [("token", f"{TOKEN}\n"), ("crt", certificate.read_text())]:
        moorage.write(f".kube/{name}", text)
    pair = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    users = {
        "token": lambda: {"token": TOKEN},
        "file": lambda: {"tokenFile": "token"},
        "certificate": lambda: {"client-certificate": "crt", "client-key": key},
        "certificate data": lambda: {
            "client-certificate-data": encoded(certificate),
            "client-key-data": encoded(key),
        },
        "exec": lambda: exec_plugin(moorage, {"token": TOKEN}),
        "exec certificate": lambda: exec_plugin(moorage, pair),
        "as": lambda: {"token": ADMIN_TOKEN, "as": "moorage", "as-groups": ["a", "b"]},
    }
    moorage.write(".kube/config", kubeconfig(api.cluster, users[way](), namespace.name))
    assert "moorage" in moorage("connections", "test").split("kubernetes", 1)[1]
    flow(moorage)
    moorage.start_run()
    moorage.await_job("a")
    assert len(namespace.jobs()) == 1
    assert files_holding(moorage, "PRIVATE KEY") == files_holding(moorage, "token-of") == []


def test_a_rejected_token_is_read_again_and_fails_nothing(moorage, api, namespace, node):
    moorage.write(".kube/token", TOKEN)
    moorage.write(".kube/config", kubeconfig(api.cluster, {"tokenFile": "token"}, namespace.name))
    flow(moorage)
    run, pod = start(moorage, namespace, node)
    run.crash()
    moorage.write(".kube/token", "expired")
    run = moorage.start("resume", "r")
    eventually(lambda: "Unauthorized" in moorage("status", "r"))
    node.end(pod)
    moorage.write(".kube/token", TOKEN)
    assert (run.wait(), moorage.job_states("a")) == (0, ["succeeded"])


@pytest.mark.parametrize(
    ("case", "is_trusted"),
    [
        ("authority data", True),
        ("server name", True),
        ("skip verify", True),
        ("no authority", False),
        ("another authority", False),
        ("another server name", False),
    ],
)
def test_the_server_is_verified(moorage, api, tmp_path, case, is_trusted):
    server = {"server": api.cluster["server"]}
    stranger = Authority(tmp_path, "stranger").certificate
    cluster = {
        "authority data": server
        | {"certificate-authority-data": encoded(api.authority.certificate)},
        "server name": api.cluster | {"tls-server-name": SERVER_NAME},
        "skip verify": server | {"insecure-skip-tls-verify": True},
        "no authority": server,
        "another authority": server | {"certificate-authority": stranger},
        "another server name": api.cluster | {"tls-server-name": "other.cluster.test"},
    }[case]
    path = moorage.write("cluster.json", kubeconfig(cluster, {"token": TOKEN}))
    write_connections(moorage, cluster={"kubeconfig": str(path)})
    printed = moorage("connections", "test", "cluster", exits=0 if is_trusted else 1)
    assert ("moorage" if is_trusted else "certificate") in printed
