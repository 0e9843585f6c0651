"""Redshift and EMR Serverless, and what the AWS drivers share."""

import json
import time

import pytest

from support.fake_service import Reply, error, lose_reply, lose_request, serve_as_usual
from support.product import EMR, REDSHIFT, eventually


def test_redshift_gets_the_request_as_written_and_gives_its_first_row(moorage, aws):
    aws.job_seconds = 0
    aws.first_row = {"n": 42, "name": "Zürich", "ratio": 0.5, "ok": True, "missing": None}
    moorage.flow("""
        params: {name: {type: string}}
        tasks:
          a:
            uses: aws/redshift
            with:
              ClusterIdentifier: main
              Database: 007
              StatementName: nightly
              WithEvent: true
              Sql: SELECT * FROM towns WHERE name = :name
              Parameters: {name: name, value: "${{ params.name }}"}
    """)
    moorage.run("-p", "name=O'Brien")
    job = moorage.task("a")["jobs"][0]
    assert aws.jobs[0].request == {
        "ClusterIdentifier": "main",
        "Database": "007",
        "StatementName": f"{job['key']} nightly",
        "WithEvent": True,
        "Sql": "SELECT * FROM towns WHERE name = :name",
        "Parameters": [{"name": "name", "value": "O'Brien"}],
        "ClientToken": job["key"],
    }
    assert moorage.task("a")["outputs"] == {
        "n": "42",
        "name": "Zürich",
        "ratio": "0.5",
        "ok": "true",
        "missing": "",
        "remote_id": aws.jobs[0].id,
        "duration_ms": "1500",
        "result_rows": "1",
    }


def test_a_redshift_batch_gives_the_row_of_its_last_query(moorage, aws):
    aws.job_seconds = 0
    aws.first_row = {"n": 1}
    moorage.flow(
        "tasks: {a: {uses: aws/redshift, with: {WorkgroupName: w, Sqls: [SELECT 0, SELECT 1, END]}}}"
    )
    moorage.run()
    assert aws.calls[0].operation == "BatchExecuteStatement"
    assert aws.calls[-1].job_id == f"{aws.jobs[0].id}:2"
    assert moorage.task("a")["outputs"]["n"] == "1"


def test_rows_that_cannot_be_read_do_not_fail_the_statement(moorage, aws):
    aws.job_seconds = 0
    aws.first_row = {"n": 1}
    aws.next("result", error(500, "InternalServerException"), error(403, "AccessDeniedException"))
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    moorage.run()
    assert "first row could not be read: AccessDenied" in moorage("logs", "r", "a")


def test_a_declined_cancel_is_reported_and_repeated(moorage, aws):
    aws.always("cancel", lambda _serve: Reply({"Status": False}))
    moorage.flow(
        f"tasks: {{a: {{{REDSHIFT}, kill_timeout: 1s, on_kill: echo $MOORAGE_JOBS_STOPPED > hook}}}}"
    )
    run = moorage.start_run()
    moorage.await_job("a")

    assert "Redshift declined it" in moorage("kill", "r", exits=4)
    assert moorage.states() == {"a": "killing"}
    assert moorage.lines("hook") == ["false"]
    aws.heal()
    assert run.wait() == 3


def test_emr_gets_the_timeout_and_gives_its_usage(moorage, aws):
    aws.job_seconds = 0
    moorage.flow(f"tasks: {{model: {{{EMR}, timeout: 90s}}}}")
    moorage.run()
    key = moorage.task("model")["jobs"][0]["key"]
    assert aws.calls[0].operation == "POST /applications/00fabc123/jobruns"
    assert aws.jobs[0].request == {
        "executionRoleArn": "arn:aws:iam::123456789012:role/spark",
        "jobDriver": {"sparkSubmit": {"entryPoint": "s3://jobs/model.py"}},
        "clientToken": key,
        "name": f"model-{key}",
        "executionTimeoutMinutes": 2,
    }
    assert moorage.task("model")["outputs"] == {
        "remote_id": aws.jobs[0].id,
        "vcpu_hours": "0.5",
        "memory_gb_hours": "2",
    }


def test_a_stopped_emr_application_is_started(moorage, aws):
    aws.job_seconds = 0
    aws.emr.application_state = "STOPPED"
    moorage.flow(f"tasks: {{a: {{{EMR}}}}}")
    moorage.run()
    assert (aws.count("start"), len(aws.jobs), moorage.task("a")["attempt"]) == (1, 1, 1)


@pytest.mark.parametrize(("details", "jobs"), [("Job run timed out", 2), ("Cancelled by user", 1)])
def test_only_emrs_own_timeout_is_retried_among_cancels(moorage, aws, details, jobs):
    moorage.flow(f"tasks: {{a: {{{EMR}, retries: 1, retry_delay: 0s}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    aws.job_seconds = 0
    aws.jobs[0].finish("cancelled", details)
    assert (run.wait(), len(aws.jobs)) == (0 if jobs == 2 else 1, jobs)


def test_redshifts_lack_of_capacity_costs_no_retry(moorage, aws):
    aws.job_seconds = 0
    aws.next("submit", error(400, "ActiveStatementsExceededException"))
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    moorage.run()
    assert (len(aws.jobs), moorage.task("a")["attempt"]) == (1, 1)


def test_a_refusal_does_not_end_a_doubt(moorage, aws, remote):
    aws.job_seconds = 0
    aws.next("submit", lose_reply)
    aws.always("submit", error(403, "AccessDeniedException"))
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    moorage.run()
    assert len(aws.jobs) == 1


def test_a_dead_connection_is_not_resent_behind_the_ledger(moorage, aws):
    aws.job_seconds = 0
    aws.next("submit", serve_as_usual, lose_request)
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}, b: {{needs: a, {REDSHIFT}}}}}")
    moorage.run()
    assert (aws.count("submit"), moorage.task("b")["jobs"][0]["sends"]) == (3, 2)


@pytest.mark.parametrize("trouble", ["another principal", "no permission"])
def test_an_empty_search_that_proves_nothing_leaves_the_job_unknown(
    moorage, aws, remote, impatient, trouble
):
    aws.always("submit", lose_request)
    moorage.flow(f"tasks: {{a: {{{remote}, {impatient}}}}}")
    run = moorage.start_run()
    eventually(lambda: aws.count("submit"))
    run.crash()
    if trouble == "another principal":
        moorage.env["AWS_ACCESS_KEY_ID"] = "AKIDSOMEONEELSE"
    else:
        aws.always("find", error(403, "AccessDeniedException"))

    moorage("kill", "r", exits=4)
    assert moorage.job_states("a") == ["unknown"]


def test_a_job_stays_where_it_was_sent(moorage, aws, remote):
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    moorage.env |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_REGION": "us-east-2"}
    moorage("kill", "r")
    assert "/eu-west-1/" in aws.calls[-1].headers["authorization"]


def test_a_profile_gives_keys_region_and_endpoint(moorage, aws):
    aws.job_seconds = 0
    del moorage.env["AWS_ENDPOINT_URL"]
    moorage.write("home/config.yaml", "connections: {warehouse: {profile: prod}}")
    moorage.write(
        ".aws/credentials",
        "\ufeff[prod]\r\naws_access_key_id = AKIDPROD\r\nAWS_SECRET_ACCESS_KEY=s\r\naws_session_token = t==\r\n",
    )
    moorage.write(
        ".aws/config",
        f"""
        [default]
        region = us-east-1
        [profile prod]
        ; a comment
        region = eu-north-1
        endpoint_url = http://127.0.0.1:1
        services = local
        [services local]
        redshift_data =
          endpoint_url = {aws.url}/
    """,
    )
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, connection: warehouse}}}}")
    moorage.run()
    headers = aws.calls[0].headers
    assert "Credential=AKIDPROD/" in headers["authorization"]
    assert "/eu-north-1/redshift-data/aws4_request" in headers["authorization"]
    assert headers["x-amz-security-token"] == "t=="


@pytest.mark.parametrize(
    ("unset", "message"),
    [("AWS_REGION", "no AWS region"), ("AWS_ACCESS_KEY_ID", "no AWS credentials")],
)
def test_missing_settings_fail_the_task_and_send_nothing(moorage, aws, unset, message):
    del moorage.env[unset]
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    assert message in moorage.run(exits=1)
    assert aws.calls == []


def test_a_secret_that_the_service_quotes_back_is_masked(moorage, aws):
    moorage.env["MOORAGE_SECRET_PW"] = "hunter2-swordfish"
    aws.always("submit", error(400, "ValidationException", "bad value hunter2-swordfish"))
    moorage.flow("""
        tasks:
          a:
            uses: aws/redshift
            with: {WorkgroupName: w, Sql: "SELECT :pw", Parameters: [{name: pw, value: "${{ secrets.PW }}"}]}
    """)
    assert "bad value ***" in moorage.run(exits=1)
    assert aws.calls[0].body["Parameters"][0]["value"] == "hunter2-swordfish"
    assert "swordfish" not in json.dumps(moorage.status())
    assert b"swordfish" not in (moorage.home / "moorage.db").read_bytes()


def test_calls_keep_to_the_connections_rate(moorage, aws):
    aws.job_seconds = 0
    moorage.write("home/config.yaml", "connections: {slow: {rate_limits: {submit: 4}}}")
    moorage.flow(
        "defaults: {connection: slow}\ntasks:\n"
        + "".join(f"  t{n}: {{{REDSHIFT}}}\n" for n in range(8))
    )
    began = time.monotonic()
    moorage.run()
    assert aws.jobs[-1].started - began >= 0.99


def test_a_throttled_page_is_asked_for_again(moorage, service_named):
    emr = service_named("emr")
    emr.fake.page_size = 1
    emr.crash_in_flight(has_landed=True)
    emr.add_strangers(3)

    emr.fake.next("find", serve_as_usual, serve_as_usual, error(429, "TooManyRequestsException"))
    moorage("kill", "r")
    pages = [call.parameter("nextToken")[-1:] for call in emr.fake.calls_to("find")]
    assert pages == ["", "2", "1", "1", "0"]


def test_rows_that_keep_failing_do_not_hide_that_a_statement_has_finished(moorage, aws):
    aws.job_seconds = 0
    aws.first_row = {"n": 1}
    aws.always("result", error(500, "InternalServerException"))
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, timeout: 1s, retries: 1}}}}")
    moorage.run()
    assert len(aws.jobs) == 1


def test_a_pause_holds_back_a_job_that_has_not_been_accepted(moorage, aws):
    aws.job_seconds = 0
    aws.always("submit", error(400, "ThrottlingException"))
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage("pause", "r")
    eventually(lambda: moorage.task("a")["waiting_for"] == "the run to be resumed")
    aws.heal()
    moorage("resume", "r")
    assert (run.wait(), len(aws.jobs)) == (0, 1)


@pytest.mark.parametrize(
    ("sql", "value"), [("day-${{ params.n }}", "n=-1"), ("id=${{ params.p }}", "p=1--")]
)
def test_a_parameter_cannot_comment_out_the_rest_of_a_line(moorage, aws, sql, value):
    moorage.flow(f"""
        params: {{n: 1, p: {{type: path, default: a}}}}
        tasks: {{a: {{uses: aws/redshift, with: {{WorkgroupName: w, Sql: "{sql} AND tenant = 7"}}}}}}
    """)
    assert "opens a comment" in moorage.run("-p", value, exits=1)
    assert aws.calls == []


def test_the_session_token_is_masked_in_errors(moorage, aws):
    moorage.env["AWS_SESSION_TOKEN"] = "token-swordfish"
    aws.always(
        "submit", error(403, "InvalidSignatureException", "x-amz-security-token:token-swordfish")
    )
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    assert "x-amz-security-token:***" in moorage.run(exits=1)
