"""The AWS drivers against software that shares none of our misreadings.

moto recomputes each signature with botocore. Between the two stands a relay that checks each
request against botocore's model of the service, and can lose a reply.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from real.aws_model import example, service_model
from real.moto_relay import MotoRelay
from real.moto_services import DRIVERS, set_progress
from real.steps import (
    complaints_about_names,
    documented_permissions,
    forgetting,
    free_port,
    swept,
    write_connections,
    write_task,
)
from support.product import eventually

each_driver = pytest.mark.parametrize("driver", DRIVERS)


def policy(**statement):
    statement = {"Effect": "Allow", "Action": "*"} | statement
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


ALLOW_ALL = policy(Resource="*")


@pytest.fixture(scope="module")
def moto_port():
    port = free_port()

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    script = Path(__file__).with_name("serve_moto.py")
    command = [sys.executable, script, "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_listening)
            yield port
        finally:
            server.kill()


@pytest.fixture
def moto(moorage, moto_port):
    """moorage has a user's keys. Signatures are checked from the moment that `prepare` is done."""
    with MotoRelay(moto_port) as relay:
        relay.control("reset-auth", "inf")
        relay.control("reset")
        iam = relay.client("iam")
        relay.user = iam.create_user(UserName="moorage")["User"]["Arn"]
        iam.put_user_policy(UserName="moorage", PolicyName="all", PolicyDocument=ALLOW_ALL)
        use_keys(moorage, iam.create_access_key(UserName="moorage")["AccessKey"])
        moorage.env |= {"AWS_ENDPOINT_URL": relay.url, "AWS_REGION": "us-east-1"}
        yield relay


def use_keys(moorage, keys):
    moorage.env |= {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys.get("SessionToken", ""),
    }


def create_role(moto):
    iam = moto.client("iam")
    trust = policy(Action="sts:AssumeRole", Principal={"AWS": moto.user})
    role = iam.create_role(RoleName="etl", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    iam.put_role_policy(RoleName="etl", PolicyName="all", PolicyDocument=ALLOW_ALL)
    return role


def prepare(moorage, moto, driver):
    request = DRIVERS[driver][1](moto)
    write_task(moorage, driver, request, timeout="1h")
    moto.control("reset-auth", "0")
    return request


def permitted(driver):
    return set(documented_permissions(driver)[0][1:])


def test_moto_refuses_a_wrong_signature(moorage, moto):
    moorage.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    prepare(moorage, moto, "aws/redshift")
    assert "SignatureDoesNotMatch" in moorage.run(exits=1)


@each_driver
def test_a_job_is_cancelled_with_a_session_token(moorage, moto, driver):
    session = moto.client("sts").assume_role(RoleArn=create_role(moto), RoleSessionName="test")
    use_keys(moorage, session["Credentials"])
    prepare(moorage, moto, driver)
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r")
    assert (run.wait(), moorage.job_states("a")) == (3, ["cancelled"])
    assert {DRIVERS[driver][0]} < moto.checked() - {"GetCallerIdentity"} <= permitted(driver)


@each_driver
def test_a_job_is_found_and_cancelled_after_a_lost_reply(moorage, moto, driver):
    submit = DRIVERS[driver][0]
    # With every reply lost, moorage cannot know more than that it sent the request.
    moto.lost_replies = permitted(driver)
    prepare(moorage, moto, driver)
    run = moorage.start_run()
    eventually(lambda: moto.sent(submit))
    run.crash()
    moto.lost_replies = set()
    moorage("kill", "r")
    assert moorage.job_states("a") == ["cancelled"]
    assert {submit} < moto.checked() <= permitted(driver)


@each_driver
def test_many_jobs_are_watched_together(moorage, moto, driver):
    task = {"uses": driver, "with": prepare(moorage, moto, driver), "connection": "fast"}
    rates = dict.fromkeys(["submit", "poll", "find", "cancel"], 50)
    write_connections(moorage, fast={"rate_limits": rates})
    moorage.flow(json.dumps({"tasks": {f"t{n}": task for n in range(8)}}, ensure_ascii=False))
    run = moorage.start_run()
    together = {
        "ListStatements",
        "ListJobRuns",
        "ListSteps",
        "GetJobRuns",
        "BatchGetQueryExecution",
    }
    eventually(lambda: any(map(moto.sent, together)))
    moorage("kill", "r")
    assert run.wait() == 3
    assert moto.checked() <= permitted(driver)


@each_driver
def test_sweep_finds_a_job_in_a_place_that_the_ledger_has_forgotten(moorage, moto, driver):
    prepare(moorage, moto, driver)
    with forgetting(moorage):
        run = moorage.start_run()
        moorage.await_job("a")
        run.crash()
    (found,) = swept(moorage)
    assert found["driver"] == driver
    moorage("sweep", "--cancel", found["id"])
    places = {"ListApplications", "ListVirtualClusters", "ListClusters", "ListWorkGroups"}
    assert moto.checked() >= places


def test_a_key_that_is_repeated_in_a_query_is_well_signed(moorage, moto):
    prepare(moorage, moto, "aws/emr-eks")
    assert swept(moorage) == []
    assert len(moto.sent("ListJobRuns")[0].parameters["states"]) > 1
    moto.checked()


def test_a_role_is_assumed_through_sts(moorage, moto):
    moorage.write(
        ".aws/config",
        f"""
        [profile etl]
        role_arn = {create_role(moto)}
        source_profile = person
        external_id = a+b=c/d
        duration_seconds = 1800
        [profile person]
        aws_access_key_id = {moorage.env.pop("AWS_ACCESS_KEY_ID")}
        aws_secret_access_key = {moorage.env.pop("AWS_SECRET_ACCESS_KEY")}
        """,
    )
    moorage.env["AWS_PROFILE"] = "etl"
    prepare(moorage, moto, "aws/redshift")
    assert ":assumed-role/etl/" in moorage("connections", "test")
    moorage.start_run()
    moorage.await_job("a")
    assert moto.checked() >= {"AssumeRole", "GetCallerIdentity", "ExecuteStatement"}
    assumed = moto.sent("AssumeRole")[-1]
    assert assumed.parameters.items() >= {"ExternalId": "a+b=c/d", "DurationSeconds": 1800}.items()
    key = moto.sent("ExecuteStatement")[0].authorization.split("Credential=")[1].split("/")[0]
    assert f"<AccessKeyId>{key}<" in assumed.text


def test_a_redshift_row_is_read(moorage, moto):
    prepare(moorage, moto, "aws/redshift")
    # moto's statements never finish.
    finished = {"Status": "FINISHED", "HasResultSet": True}
    moto.rewrites["DescribeStatement"] = lambda exchange: (200, exchange.reply | finished)
    moorage.run()
    assert "GetStatementResult" in moto.checked()
    result = moto.sent("GetStatementResult")[0].reply
    column, value = result["ColumnMetadata"][0]["name"], result["Records"][0][0]["longValue"]
    assert moorage.task("a")["outputs"][column] == str(value)


def test_a_redshift_batch_which_moto_lacks_is_valid_and_well_signed(moorage, moto):
    prepare(moorage, moto, "aws/redshift")
    batch = {"WorkgroupName": "main", "Database": "dev", "Sqls": ["SELECT 1", "SELECT 2"]}
    write_task(moorage, "aws/redshift", batch)
    moorage.start_run()
    eventually(lambda: moto.exchanges)
    assert "BatchExecuteStatement" in moto.checked()


def test_an_emr_serverless_job_succeeds(moorage, moto):
    prepare(moorage, moto, "aws/emr-serverless")
    moto.rewrites.clear()
    moorage.run()
    assert moto.checked() == {"StartJobRun", "GetJobRun"}
    assert "vcpu_hours" in moorage.task("a")["outputs"]


def test_a_stopped_emr_application_is_started(moorage, moto):
    # moto runs a job whatever the state of its application.
    def refuse_until_started(exchange):
        if moto.sent("StartApplication"):
            return 200, exchange.reply
        return 400, {"__type": "ValidationException", "message": "It is STOPPED"}

    def as_stopped(exchange):
        return 200, {"application": exchange.reply["application"] | {"state": "STOPPED"}}

    prepare(moorage, moto, "aws/emr-serverless")
    moto.rewrites = {"StartJobRun": refuse_until_started, "GetApplication": as_stopped}
    moorage.run()
    assert moto.checked() == {"StartJobRun", "GetApplication", "StartApplication", "GetJobRun"}


def test_a_glue_run_succeeds(moorage, moto):
    prepare(moorage, moto, "aws/glue")
    set_progress(moto, "glue::job_run", "immediate")
    moorage.run()
    assert moto.checked() <= permitted("aws/glue")
    assert moto.sent("StartJobRun")[0].parameters["Timeout"] == 60
    assert moorage.task("a")["outputs"]["duration_seconds"] == "123"


def test_a_failed_glue_run_is_checked_for_retries(moorage, moto):
    prepare(moorage, moto, "aws/glue")
    failed = {"JobRunState": "FAILED", "ErrorMessage": "out of memory"}
    moto.rewrites["GetJobRun"] = lambda each: (200, {"JobRun": each.reply["JobRun"] | failed})
    assert "out of memory" in moorage.run(exits=1)
    assert "GetJob" in moto.checked()


def test_an_athena_row_is_read(moorage, moto):
    prepare(moorage, moto, "aws/athena")
    set_progress(moto, "athena::execution", "immediate")
    rows = [{"Data": [{"VarCharValue": text}]} for text in ("n", "7")]
    results = {"results": [{"rows": rows, "column_info": [{"Name": "n", "Type": "bigint"}]}]}
    moto.control("static/athena/query-results", json.dumps(results), "application/json")
    moorage.run()
    assert "GetQueryResults" in moto.checked()
    outputs = moorage.task("a")["outputs"]
    assert (outputs["n"], outputs["bytes_scanned"]) == ("7", "0")
    assert outputs["output_location"].startswith("s3://results/")


@pytest.mark.parametrize("driver", ["aws/redshift", "aws/emr-serverless", "aws/emr-eks"])
def test_a_long_and_odd_task_name_makes_a_valid_request(moorage, moto, driver):
    task = {"uses": driver, "with": prepare(moorage, moto, driver)}
    moorage.flow(json.dumps({"tasks": {"to Zürich, " + "é" * 115: task}}, ensure_ascii=False))
    moorage.start_run()
    eventually(lambda: moto.exchanges)
    assert DRIVERS[driver][0] in moto.checked()


@pytest.mark.parametrize(
    ("driver", "service", "operation"),
    [
        ("aws/redshift", "redshift-data", "ExecuteStatement"),
        ("aws/redshift", "redshift-data", "BatchExecuteStatement"),
        ("aws/emr-serverless", "emr-serverless", "StartJobRun"),
        ("aws/emr-eks", "emr-containers", "StartJobRun"),
        ("aws/emr-step", "emr", "AddJobFlowSteps"),
        ("aws/glue", "glue", "StartJobRun"),
        ("aws/athena", "athena", "StartQueryExecution"),
    ],
)
def test_check_knows_every_field_of_the_model(moorage, driver, service, operation):
    request = example(service_model(service).operation_model(operation).input_shape)
    assert complaints_about_names(moorage, driver, request) == []
