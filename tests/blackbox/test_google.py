"""BigQuery, Dataproc and Dataflow."""

import json

import pytest

from support.fake_google_protocol import PROJECT
from support.fake_service import error, error_reply, garble, lose_request
from support.product import eventually
from support.subjects import DATAPROC, DATAPROC_BATCH, REGION

RETRY = "retries: 1, retry_delay: 0s"


@pytest.fixture
def bigquery(service_named):
    return service_named("bigquery")


@pytest.fixture
def anywhere(bigquery):
    """BigQuery, with a task that names no location."""
    bigquery.task = "uses: gcp/bigquery, with: {sql: CALL load()}"
    return bigquery


@pytest.fixture
def dataflow(service_named):
    return service_named("dataflow")


def query_with(moorage, google, fields):
    google.job_seconds = 0
    moorage.flow(f"tasks: {{a: {{uses: gcp/bigquery, with: {{location: EU, {fields}}}}}}}")
    moorage.run()
    return google.jobs[0].request["configuration"]


def test_a_query_is_standard_sql_under_its_key_and_gives_its_first_row(moorage, google):
    google.job_seconds = 0
    google.first_row = {"n": 42, "town": "Zürich", "missing": None}
    moorage.flow(
        "tasks: {a: {uses: gcp/bigquery, timeout: 90s, with: {location: EU, sql: SELECT 1}}}"
    )
    moorage.run()
    key, request = moorage.last_job()["key"], google.jobs[0].request
    assert request["jobReference"] == {"projectId": PROJECT, "jobId": key, "location": "EU"}
    assert request["configuration"]["query"] == {"query": "SELECT 1", "useLegacySql": False}
    assert request["configuration"]["jobTimeoutMs"] == "90000"
    outputs = moorage.task("a")["outputs"]
    assert key in outputs.pop("remote_id")
    assert outputs == {
        "n": "42",
        "town": "Zürich",
        "missing": "",
        "slot_ms": "1200",
        "bytes_processed": "4096",
        "bytes_billed": "10485760",
    }


def test_a_change_gives_its_count_of_rows(moorage, google):
    query_with(moorage, google, "sql: DELETE FROM t WHERE true")
    assert (moorage.task("a")["outputs"]["rows_affected"], google.count("result")) == ("7", 0)


def test_a_script_gives_its_first_row(moorage, google):
    google.first_row = {"n": 1}
    query_with(moorage, google, "sql: CALL load(); SELECT 1 AS n")
    assert moorage.task("a")["outputs"]["n"] == "1"


@pytest.mark.parametrize(("setting", "is_legacy"), [("", False), ("useLegacySql: true", True)])
def test_a_configuration_is_standard_sql_unless_it_says(moorage, google, setting, is_legacy):
    sent = query_with(moorage, google, f"configuration: {{query: {{query: SELECT 1, {setting}}}}}")
    assert sent["query"] == {"query": "SELECT 1", "useLegacySql": is_legacy}


def test_a_load_is_sent_as_written(moorage, google):
    table = {"projectId": PROJECT, "datasetId": "sales", "tableId": "orders"}
    load = {"sourceUris": ["gs://acme/*"], "destinationTable": table, "skipLeadingRows": 1}
    sent = query_with(moorage, google, f"configuration: {{load: {json.dumps(load)}}}")
    assert (sent["load"], "query" in sent) == (load, False)


def scalar(kind, value):
    return {"parameterType": {"type": kind}, "parameterValue": {"value": value}}


def test_named_parameters_take_the_types_of_their_values(moorage, google):
    values = (
        """{s: "O'Brien", i: 7, f: 0.5, b: true, a: [1, 2], d: {type: DATE, value: 2027-01-31}}"""
    )
    query = query_with(moorage, google, f"sql: SELECT 1, parameters: {values}")["query"]
    assert query["parameterMode"] == "NAMED"
    assert {entry.pop("name"): entry for entry in query["queryParameters"]} == {
        "s": scalar("STRING", "O'Brien"),
        "i": scalar("INT64", "7"),
        "f": scalar("FLOAT64", "0.5"),
        "b": scalar("BOOL", "true"),
        "d": scalar("DATE", "2027-01-31"),
        "a": {
            "parameterType": {"type": "ARRAY", "arrayType": {"type": "INT64"}},
            "parameterValue": {"arrayValues": [{"value": "1"}, {"value": "2"}]},
        },
    }


def test_a_list_of_parameters_is_positional(moorage, google):
    query = query_with(moorage, google, "sql: SELECT 1, parameters: ['007', 7]")["query"]
    assert query["parameterMode"] == "POSITIONAL"
    assert query["queryParameters"] == [scalar("STRING", "007"), scalar("INT64", "7")]


def test_the_connection_gives_the_project_and_the_location(moorage, anywhere):
    del moorage.env["GOOGLE_CLOUD_PROJECT"]
    anywhere.connect(project=PROJECT, region="asia-east1")
    anywhere.let_new_jobs_succeed()
    anywhere.flow()
    moorage.run()
    assert anywhere.jobs[0].place == "asia-east1"


def test_errors_without_an_error_result_are_no_failure(moorage, bigquery):
    run = bigquery.start_active()
    bigquery.jobs[0].extra["status"] = {"state": "DONE", "errors": [{"reason": "invalid"}]}
    assert run.wait() == 0


def test_bigquerys_own_timeout_is_a_failure_and_is_retried(moorage, bigquery):
    run = bigquery.start_active(RETRY)
    bigquery.let_new_jobs_succeed()
    bigquery.jobs[0].finish("cancelled", "Job execution was cancelled: Job timed out after 2 sec")
    assert (run.wait(), moorage.job_states("a")) == (0, ["failed", "succeeded"])


def test_a_job_that_is_taken_but_not_yet_visible_is_not_run_again(moorage, bigquery):
    bigquery.connect(settle="1m")
    bigquery.let_new_jobs_succeed()
    bigquery.lose_next_reply()
    bigquery.fake.always("poll", error(404, "notFound"))
    bigquery.flow(RETRY)
    run = moorage.start_run()
    # The get finds nothing, so the job is sent again, and that is a 409.
    eventually(lambda: bigquery.fake.count("submit") >= 2 and bigquery.fake.count("poll") >= 2)

    bigquery.heal()
    assert run.wait() == 0
    assert bigquery.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_a_job_is_watched_and_stopped_where_bigquery_put_it(moorage, anywhere):
    anywhere.start_active().crash()
    moorage("kill", "r")
    assert "location" not in anywhere.jobs[0].request["jobReference"]
    assert anywhere.outcomes() == ["cancelled"]


def test_with_no_location_a_lost_reply_still_gives_one_job(moorage, anywhere):
    anywhere.let_new_jobs_succeed()
    anywhere.lose_next_reply()
    anywhere.flow(RETRY)
    moorage.run()
    assert anywhere.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_with_no_location_a_kill_in_doubt_searches_every_page(moorage, anywhere):
    anywhere.fake.page_size = 2
    anywhere.crash_in_flight(has_landed=True)
    strangers = anywhere.add_strangers(5)
    moorage("kill", "r")
    assert (anywhere.live(), anywhere.fake.count("tombstone")) == (strangers, 0)


def test_a_listing_that_missed_a_location_proves_nothing(moorage, anywhere):
    anywhere.hurry()
    anywhere.crash_in_flight(has_landed=True)
    anywhere.api.unreachable = (anywhere.api.data_location,)
    moorage("kill", "r", exits=4)
    assert moorage.job_states("a") == ["unknown"]


def test_a_kill_in_doubt_takes_the_id_with_a_harmless_query(moorage, bigquery):
    bigquery.connect(settle="1h")
    bigquery.crash_in_flight(has_landed=False)
    moorage("kill", "r")
    (tombstone,) = bigquery.fake.calls_to("tombstone")
    assert (tombstone.job_id, tombstone.place) == (moorage.last_job()["key"], REGION)
    assert tombstone.body["configuration"]["query"]["query"] == "SELECT 1"
    assert moorage.job_states("a") == ["abandoned"]


@pytest.mark.parametrize("service", ["bigquery", "kubernetes"], indirect=True)
def test_a_tombstone_whose_reply_is_lost_is_not_taken_for_the_job(moorage, service):
    service.fake.next("tombstone", garble(error_reply(503, "backendError")))
    service.crash_in_flight(has_landed=False)
    moorage("kill", "r")
    assert (service.jobs, moorage.job_states("a")) == ([], ["abandoned"])


def test_a_dataproc_job_has_its_key_as_id_and_request_id(moorage, google):
    google.job_seconds = 0
    moorage.flow(f"tasks: {{a: {{{DATAPROC}, timeout: 1h}}}}")
    moorage.run()
    key, request = moorage.last_job()["key"], google.jobs[0].request
    assert (request["requestId"], request["job"]["reference"]["jobId"]) == (key, key)
    assert request["job"]["placement"] == {"clusterName": "etl"}
    assert request["job"]["pysparkJob"] == {"mainPythonFileUri": "gs://jobs/model.py"}
    assert moorage.task("a")["outputs"] == {"remote_id": key}


def test_a_restartable_dataproc_job_is_one_job_through_its_tries(moorage, service_named):
    dataproc = service_named("dataproc")
    run = dataproc.start_active(RETRY)
    dataproc.jobs[0].state = "attempt_failure"
    eventually(lambda: "ATTEMPT_FAILURE" in moorage.task("a")["waiting_for"])
    dataproc.jobs[0].state = "succeeded"
    assert (run.wait(), len(dataproc.jobs)) == (0, 1)


@pytest.mark.parametrize("service", ["dataproc", "dataproc-batch"], indirect=True)
def test_a_failure_on_dataproc_says_where_the_drivers_output_is(moorage, service):
    run = service.start_active()
    service.jobs[0].finish("failed", "exit code 1")
    assert run.wait() == 1
    assert f"/{service.jobs[0].id}/driveroutput" in run.output


@pytest.mark.parametrize(("timeout", "ttl"), [("6h", 21600), ("1m", 600), ("30d", 1209600)])
def test_a_batch_gets_the_timeout_within_range_and_gives_its_usage(moorage, google, timeout, ttl):
    google.job_seconds = 0
    moorage.flow(f"tasks: {{a: {{{DATAPROC_BATCH}, timeout: {timeout}}}}}")
    moorage.run()
    key, submit = moorage.last_job()["key"], google.calls[0]
    assert submit.query == {"batchId": [key], "requestId": [key]}
    assert submit.body["pysparkBatch"] == {"mainPythonFileUri": "gs://jobs/model.py"}
    assert submit.body["environmentConfig"] == {"executionConfig": {"ttl": f"{ttl}s"}}
    assert moorage.task("a")["outputs"] == {
        "remote_id": key,
        "milli_dcu_seconds": "720000",
        "shuffle_storage_gb_seconds": "72000",
    }


def test_a_batch_that_its_ttl_stops_has_failed(moorage, service_named):
    batches = service_named("dataproc-batch")
    run = batches.start_active()
    batches.jobs[0].finish("cancelled", "Cancelling batch as ttl exceeded")
    assert (run.wait(), moorage.job_states("a")) == (1, ["failed"])
    assert "ttl exceeded" in run.output


def test_a_classic_template_is_named_for_its_task_and_gives_its_usage(moorage, google):
    google.job_seconds = 0
    moorage.flow(f"""
        tasks:
          Word_Count:
            uses: gcp/dataflow
            with:
              location: {REGION}
              gcsPath: gs://templates/Word Count
              launchParameters: {{parameters: {{output: "gs://acme/out", shards: 4}}}}
    """)
    moorage.run()
    submit = google.calls[0]
    assert submit.path.endswith(f"/locations/{REGION}/templates:launch")
    assert submit.query == {"gcsPath": ["gs://templates/Word Count"]}
    assert submit.body["jobName"] == f"word-count-{moorage.last_job('Word_Count')['key']}"
    assert submit.body["parameters"] == {"output": "gs://acme/out", "shards": "4"}
    assert moorage.task("Word_Count")["outputs"] == {
        "remote_id": google.jobs[0].id,
        "vcpu_seconds": "480",
        "memory_mb_seconds": "1966080",
    }


def test_a_flex_template_keeps_its_own_name_and_is_sent_none_of_our_fields(moorage, google):
    google.job_seconds = 0
    moorage.flow(f"""
        tasks:
          a:
            uses: gcp/dataflow
            with:
              location: {REGION}
              drain: true
              launchParameter: {{jobName: ingest, containerSpecGcsPath: "gs://acme/ingest.json"}}
    """)
    moorage.run()
    submit = google.calls[0]
    assert submit.path.endswith("/flexTemplates:launch")
    assert list(submit.body) == ["launchParameter"]
    assert submit.body["launchParameter"]["jobName"] == f"ingest-{moorage.last_job()['key']}"
    assert submit.body["launchParameter"]["containerSpecGcsPath"] == "gs://acme/ingest.json"


def requested_states(dataflow):
    return {call.body["requestedState"] for call in dataflow.fake.calls_to("cancel")}


def start_with(dataflow, fields, job_type):
    dataflow.api.job_type = f"JOB_TYPE_{job_type}"
    dataflow.task = dataflow.task.replace("with: {", f"with: {{{fields}, ")
    return dataflow.start_active()


def test_a_streaming_job_is_drained_and_then_counts_as_cancelled(moorage, dataflow):
    run = start_with(dataflow, "drain: true", "STREAMING")
    moorage("kill", "r", "--no-wait")
    eventually(lambda: dataflow.fake.count("cancel"))
    dataflow.await_more("poll", 3)
    assert moorage.states() == {"a": "killing"}

    dataflow.jobs[0].finish("drained")
    assert (run.wait(), moorage.job_states("a")) == (3, ["cancelled"])
    assert requested_states(dataflow) == {"JOB_STATE_DRAINED"}


def test_a_drain_that_takes_too_long_becomes_a_cancel(moorage, dataflow):
    run = start_with(dataflow, "drain: true, drain_minutes: 1", "STREAMING")
    dataflow.jobs[0].extra |= {
        "requestedState": "JOB_STATE_DRAINED",
        "currentStateTime": "2020-01-01T00:00:00Z",
    }
    moorage("kill", "r")
    assert (run.wait(), dataflow.outcomes()) == (3, ["cancelled"])


@pytest.mark.parametrize(("drain", "job_type"), [("true", "BATCH"), ("false", "STREAMING")])
def test_any_other_job_is_cancelled(moorage, dataflow, drain, job_type):
    start_with(dataflow, f"drain: {drain}", job_type)
    moorage("kill", "r")
    assert requested_states(dataflow) == {"JOB_STATE_CANCELLED"}


def test_an_updated_job_is_followed_to_its_replacement(moorage, dataflow):
    run = dataflow.start_active()
    replacement = dataflow.api.replace(dataflow.jobs[0])
    eventually(lambda: dataflow.fake.calls[-1].job_id == replacement.id)
    assert moorage.job_states("a") == ["active"]

    moorage("kill", "r")
    assert (run.wait(), dataflow.outcomes()) == (3, ["updated", "cancelled"])


def test_a_failure_shows_the_last_error_on_the_last_page(moorage, dataflow):
    dataflow.fake.page_size = 1
    run = dataflow.start_active()
    dataflow.jobs[0].finish("failed", "the worker ran out of memory")
    assert run.wait() == 1
    assert "the worker ran out of memory" in run.output


@pytest.mark.parametrize("state", ["failed", "succeeded"])
def test_an_outcome_stands_without_its_messages_and_metrics(moorage, dataflow, state):
    for verb in ("messages", "metrics"):
        dataflow.fake.always(verb, error(403, "PERMISSION_DENIED"))
    run = dataflow.start_active()
    dataflow.jobs[0].finish(state)
    run.wait()
    assert moorage.job_states("a") == [state]


def test_a_search_of_a_location_that_failed_proves_nothing(moorage, dataflow):
    dataflow.hurry()
    dataflow.api.failed_locations = (REGION,)
    dataflow.fake.next("submit", lose_request)
    dataflow.flow()
    moorage.run(exits=4)
    assert (moorage.job_states("a"), dataflow.fake.count("submit")) == (["unknown"], 1)
