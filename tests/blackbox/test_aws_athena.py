import pytest

from support.fake_service import error


@pytest.fixture
def athena(service_named):
    return service_named("athena")


def test_a_select_carries_its_key_and_gives_its_first_row(moorage, aws):
    aws.job_seconds = 0
    aws.first_row = {"n": 42, "town": "Zürich", "missing": None}
    moorage.flow("""
        tasks:
          a:
            uses: aws/athena
            with:
              WorkGroup: analytics
              QueryExecutionContext: {Database: sales}
              QueryString: SELECT count(*) AS n FROM orders
    """)
    moorage.run()
    key, request = moorage.last_job()["key"], dict(aws.jobs[0].request)
    comment, query = request.pop("QueryString").split("\n")
    assert comment.startswith("--") and key in comment
    assert query == "SELECT count(*) AS n FROM orders"
    assert request == {
        "WorkGroup": "analytics",
        "QueryExecutionContext": {"Database": "sales"},
        "ClientRequestToken": key,
    }
    assert moorage.task("a")["outputs"] == {
        "n": "42",
        "town": "Zürich",
        "missing": "",
        "remote_id": aws.jobs[0].id,
        "output_location": f"s3://results/{aws.jobs[0].id}.csv",
        "bytes_scanned": "4096",
        "duration_ms": "1500",
    }


def test_rows_are_read_only_for_a_select(moorage, athena):
    athena.let_new_jobs_succeed()
    athena.flow()
    moorage.run()
    assert athena.fake.count("result") == 0


def test_too_many_queries_at_once_wait_and_cost_no_retry(moorage, athena):
    athena.let_new_jobs_succeed()
    athena.fake.next("submit", error(400, "TooManyRequestsException"))
    athena.flow()
    moorage.run()
    assert athena.outcomes() == ["succeeded"]


@pytest.mark.parametrize("state", ["cancelled", "failed"])
def test_a_query_that_takes_too_long_has_failed_and_is_retried(moorage, athena, state):
    run = athena.start_active("retries: 1, retry_delay: 0s")
    athena.let_new_jobs_succeed()
    athena.jobs[0].finish(state, "Query timeout")
    assert (run.wait(), moorage.job_states("a")) == (0, ["failed", "succeeded"])
