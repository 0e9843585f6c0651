"""The Google drivers, and the fake that other tests trust, against the discovery documents."""

import json
from contextlib import closing

import pytest

from real.discovery import document, method_of
from real.steps import complaints_about_names, forgetting, swept, write_connections, write_task
from support.fake_google import FakeGoogle
from support.fake_service import Call, error, lose_reply, lose_request
from support.product import eventually

REGION = "europe-west1"
TABLE = {"projectId": "acme-prod", "datasetId": "sales", "tableId": "orders"}
PYSPARK = {"mainPythonFileUri": "gs://jobs/é.py", "args": ["--rows", 5]}
# Numbers stand where the APIs take text, as they do in people's YAML.
TASKS = {
    "query": (
        "gcp/bigquery",
        {
            "location": "EU",
            "sql": "SELECT @text",
            "parameters": {
                "text": "Zürich",
                "whole": 1,
                "real": 0.5,
                "flag": True,
                "list": [1, 2],
                "day": {"type": "DATE", "value": "2027-01-31"},
            },
        },
    ),
    "load": (
        "gcp/bigquery",
        {
            "configuration": {
                "labels": {"year": 2027},
                "load": {
                    "sourceUris": ["gs://acme/*.csv"],
                    "skipLeadingRows": 1,
                    "destinationTable": TABLE,
                },
            }
        },
    ),
    "dataproc": (
        "gcp/dataproc",
        {
            "region": REGION,
            "job": {
                "placement": {"clusterName": "etl"},
                "pysparkJob": PYSPARK | {"properties": {"spark.executor.cores": 2}},
                "scheduling": {"maxFailuresTotal": 2},
            },
        },
    ),
    "batch": ("gcp/dataproc-batch", {"region": REGION, "batch": {"pysparkBatch": PYSPARK}}),
    "classic": (
        "gcp/dataflow",
        {
            "location": REGION,
            "gcsPath": "gs://templates/Word Count",
            "launchParameters": {"parameters": {"rows": 5}, "environment": {"maxWorkers": 2}},
        },
    ),
    "flex": (
        "gcp/dataflow",
        {
            "location": REGION,
            "drain": True,
            "launchParameter": {"containerSpecGcsPath": "gs://acme/t.json", "parameters": {"n": 5}},
        },
    ),
}
each_task = pytest.mark.parametrize("kind", TASKS)


class JudgedGoogle(FakeGoogle):
    def __init__(self):
        super().__init__()
        self.exchanges = []

    def handle(self, call):
        reply = super().handle(call)
        if call.service:
            self.exchanges.append((call, reply))
        return reply

    def checked(self):
        """The verbs that were used, once each request and reply is found true to its method."""
        faults = list(self.mistakes)
        for call, reply in self.exchanges:
            api, method = method_of(call)
            found = list(api.faults_in_request(method, call))
            if reply and reply.status == 200:
                found += api.faults(json.loads(json.dumps(reply.body)), method["response"], "reply")
            faults += [f"{method['id']}: {fault}" for fault in found]
        assert sorted(set(faults)) == []
        return {call.verb for call, _ in self.exchanges}


@pytest.fixture
def google(moorage):
    with closing(JudgedGoogle()) as fake:
        moorage.env |= fake.environment(moorage.folder)
        yield fake


def flow(moorage, kind):
    write_task(moorage, *TASKS[kind], timeout="1h", poll_interval="50ms")


def test_the_judge_finds_faults():
    body = {"configuration": {"jobTimeoutMs": 5, "qeury": {}}}
    query = {"alt": ["yaml"], "location": ["EU"]}
    call = Call("POST", "/bigquery/v2/projects/p/jobs", query, {}, b"", body)
    api, method = method_of(call)
    assert [fault.split()[0] for fault in api.faults_in_request(method, call)] == [
        "alt",
        "?location",
        "body.configuration.jobTimeoutMs",
        "body.configuration.qeury",
    ]


@each_task
def test_a_success(moorage, google, kind):
    google.job_seconds, google.first_row = 0.1, {"n": 7, "nothing": None}
    flow(moorage, kind)
    moorage.run()
    extra = {"query": {"result"}, "classic": {"metrics"}, "flex": {"metrics"}}.get(kind, set())
    assert google.checked() >= {"submit", *extra}


@each_task
def test_a_failure(moorage, google, kind):
    google.page_size = 1
    flow(moorage, kind)
    run = moorage.start_run()
    moorage.await_job("a")
    google.jobs[0].finish("failed", "out of memory")
    assert (run.wait(), "out of memory" in run.output) == (1, True)
    assert google.checked() >= {"poll"} | ({"messages"} if kind in ("classic", "flex") else set())


@each_task
def test_a_kill_after_a_lost_reply(moorage, google, kind):
    google.page_size = 1
    google.always("submit", lose_reply)
    for verb in ("find", "poll"):
        google.always(verb, error(503, "UNAVAILABLE"))
    flow(moorage, kind)
    run = moorage.start_run()
    eventually(lambda: google.jobs)
    run.crash()
    (job,) = google.jobs
    job.api.record(job.place, "someone-elses", {})
    google.heal()
    moorage("kill", "r")
    assert (job.state, moorage.job_states("a")) == ("cancelled", ["cancelled"])
    assert "cancel" in google.checked()


def test_a_tombstone(moorage, google):
    google.always("submit", lose_request)
    flow(moorage, "query")
    moorage.start_run()
    eventually(lambda: google.count("submit"))
    moorage("kill", "r")
    assert "tombstone" in google.checked()


def test_a_drain(moorage, google):
    google.dataflow.job_type = "JOB_TYPE_STREAMING"
    flow(moorage, "flex")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r", "--no-wait")
    eventually(lambda: google.jobs[0].extra.get("requestedState") == "JOB_STATE_DRAINED")
    google.jobs[0].finish("drained")
    assert run.wait() == 3
    assert "cancel" in google.checked()


def test_an_update(moorage, google):
    flow(moorage, "classic")
    run = moorage.start_run()
    moorage.await_job("a")
    google.dataflow.replace(google.jobs[0]).finish()
    assert run.wait() == 0
    assert "metrics" in google.checked()


@pytest.mark.parametrize("kind", ["query", "dataproc", "batch", "classic"])
def test_watching_many_jobs_by_listing(moorage, google, kind):
    google.page_size = 4
    task = dict(zip(("uses", "with"), TASKS[kind], strict=True))
    moorage.flow(json.dumps({"tasks": {f"t{n}": task for n in range(9)}}, ensure_ascii=False))
    run = moorage.start_run()
    eventually(lambda: any(call.parameter("pageToken") for call in google.calls_to("find")))
    run.crash()
    assert "find" in google.checked()


@each_task
def test_sweep(moorage, google, kind):
    write_connections(moorage, lake={"region": REGION})
    flow(moorage, kind)
    with forgetting(moorage):
        run = moorage.start_run()
        moorage.await_job("a")
        run.crash()
    (found,) = swept(moorage)
    moorage("sweep", "--cancel", found["id"])
    assert google.live() == []
    assert google.checked() >= {"find", "cancel"}


@pytest.mark.parametrize(
    ("driver", "api", "field", "schema", "beside"),
    [
        ("gcp/bigquery", "bigquery", "configuration", "JobConfiguration", {}),
        ("gcp/dataproc", "dataproc", "job", "Job", {"region": REGION}),
        ("gcp/dataproc-batch", "dataproc", "batch", "Batch", {"region": REGION}),
        (
            "gcp/dataflow",
            "dataflow",
            "launchParameters",
            "LaunchTemplateParameters",
            {"gcsPath": "gs://a/b"},
        ),
        ("gcp/dataflow", "dataflow", "launchParameter", "LaunchFlexTemplateParameter", {}),
    ],
)
def test_check_knows_every_field_of_the_documents(moorage, driver, api, field, schema, beside):
    request = beside | {field: document(api).example({"$ref": schema})}
    assert complaints_about_names(moorage, driver, request) == []
