"""The AWS drivers against software that shares none of our misreadings.

moto recomputes each signature with botocore. Between the two stands a relay that checks each
request against botocore's model of the service, and can lose a reply.
"""

import http.client
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import boto3
import botocore.session
import pytest
from botocore.validate import ParamValidator

from support.product import eventually

ALLOW_ALL = json.dumps(
    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
)
ROLE = "arn:aws:iam::123456789012:role/spark"


def read_request(method, path, headers, body):
    """The operation that botocore's model says this is, and its parameters."""
    service = re.search(r"Credential=[^/]+/[^/]+/[^/]+/([^/]+)/", headers["Authorization"])[1]
    model = botocore.session.get_session().get_service_model(service)
    parameters = json.loads(body or "{}")
    if target := headers.get("X-Amz-Target"):
        prefix, name = target.split(".")
        assert prefix == model.metadata["targetPrefix"]
        assert headers["Content-Type"] == f"application/x-amz-json-{model.metadata['jsonVersion']}"
        return model.operation_model(name), parameters
    url = urlsplit(path)
    for operation in map(model.operation_model, model.operation_names):
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        if operation.http["method"] == method and (match := re.fullmatch(pattern, url.path)):
            members = operation.input_shape.members
            assert not [name for name in parameters if "location" in members[name].serialization]
            for name, (value,) in parse_qs(url.query).items():
                assert members[name].serialization["location"] == "querystring"
                parameters[name] = int(value) if members[name].type_name == "integer" else value
            return operation, parameters | {
                name: unquote(value) for name, value in match.groupdict().items()
            }
    raise AssertionError(f"no operation is {method} {path}")


def check_request(operation, parameters):
    report = ParamValidator().validate(parameters, operation.input_shape)
    assert not report.has_errors(), report.generate_report()
    # botocore leaves patterns, longest lengths and enums to the service.
    for name, value in parameters.items():
        facts = operation.input_shape.members[name].metadata
        if isinstance(value, str):
            assert len(value) <= facts.get("max", len(value)), name
            assert value in facts.get("enum", [value]), name
            assert name.endswith("Id") or re.fullmatch(facts.get("pattern", "(?s).*"), value), name


class Relay(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.moto_port)) as moto:
            moto.request(self.command, self.path, body, dict(self.headers))
            reply = moto.getresponse()
            text = reply.read().decode()
        name, status, text = self.server.inspect(self, body, reply.status, text)
        if name not in self.server.lost_replies:
            self.send_response(status)
            self.send_header("X-Amzn-ErrorType", reply.getheader("X-Amzn-ErrorType", ""))
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = relay


class Moto(ThreadingHTTPServer):
    def __init__(self, moto_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.moto_port = moto_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.lost_replies = set()
        # For what moto lacks: by operation, a function from its reply to a better one.
        self.rewrites = {}

    def inspect(self, request, body, status, text):
        operation, parameters = read_request(request.command, request.path, request.headers, body)
        self.requests.append((operation, parameters, status, text))
        rewrite = self.rewrites.get(operation.name)
        return operation.name, *(rewrite(status, text) if rewrite else (status, text))

    def client(self, service, **keys):
        keys = keys or {"aws_access_key_id": "setup", "aws_secret_access_key": "setup"}
        return boto3.client(
            service, "us-east-1", endpoint_url=f"http://127.0.0.1:{self.moto_port}", **keys
        )

    def control(self, path, body=""):
        with closing(http.client.HTTPConnection("127.0.0.1", self.moto_port)) as moto:
            moto.request("POST", f"/moto-api/{path}", body, {"Content-Type": "text/plain"})
            assert moto.getresponse().status == 200

    def checked(self):
        """The operations that were sent, once each is found valid and well signed."""
        for operation, parameters, status, text in self.requests:
            check_request(operation, parameters)
            assert status != 403, f"{operation.name}: {text}"
        return {operation.name for operation, *_ in self.requests}


@pytest.fixture(scope="module")
def moto_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [
        sys.executable,
        Path(__file__).with_name("serve_moto.py"),
        "-H",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_listening)
            yield port
        finally:
            server.kill()


@pytest.fixture(params=["user", "role"])
def moto(request, moorage, moto_port):
    """Signature checks are on, and moorage has a user's keys, or a role's with a session token."""
    with Moto(moto_port) as relay:
        relay.control("reset-auth", "inf")
        relay.control("reset")
        iam = relay.client("iam")
        if request.param == "user":
            iam.create_user(UserName="moorage")
            iam.put_user_policy(UserName="moorage", PolicyName="all", PolicyDocument=ALLOW_ALL)
            keys = iam.create_access_key(UserName="moorage")["AccessKey"]
        else:
            role = iam.create_role(RoleName="moorage", AssumeRolePolicyDocument=ALLOW_ALL)["Role"][
                "Arn"
            ]
            iam.put_role_policy(RoleName="moorage", PolicyName="all", PolicyDocument=ALLOW_ALL)
            keys = relay.client("sts").assume_role(RoleArn=role, RoleSessionName="test")[
                "Credentials"
            ]
        emr = relay.client("emr-serverless")
        relay.application = emr.create_application(
            name="a", releaseLabel="emr-7.0.0", type="SPARK"
        )["applicationId"]
        relay.control("reset-auth", "0")
        moorage.env |= {
            "AWS_ENDPOINT_URL": relay.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys.get("SessionToken", ""),
        }
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield relay
        relay.shutdown()


def redshift_flow(moorage, sql="Sql: 'SELECT :town', Parameters: [{name: town, value: Zürich}]"):
    request = (
        f"{{ClusterIdentifier: main, Database: dev, DbUser: etl, StatementName: nightly, {sql}}}"
    )
    moorage.flow(f"tasks: {{a: {{uses: aws/redshift, with: {request}}}}}")


def emr_flow(moorage, moto):
    moorage.flow(f"""
        tasks:
          a:
            uses: aws/emr-serverless
            timeout: 1h
            with:
              applicationId: {moto.application}
              executionRoleArn: {ROLE}
              tags: {{team: data, year: 2027}}
              retryPolicy: {{maxAttempts: 2}}
              jobDriver:
                sparkSubmit: {{entryPoint: "s3://jobs/é.py", entryPointArguments: [--rows, 5]}}
              configurationOverrides:
                applicationConfiguration:
                  - {{classification: spark-defaults, properties: {{spark.executor.cores: 2}}}}
                monitoringConfiguration: {{cloudWatchLoggingConfiguration: {{enabled: true}}}}
    """)


def test_moto_refuses_a_wrong_signature(moorage, moto):
    moorage.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    redshift_flow(moorage)
    assert "SignatureDoesNotMatch" in moorage.run(exits=1)


def test_a_redshift_statement_is_cancelled(moorage, moto):
    redshift_flow(moorage)
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r")
    assert (run.wait(), moorage.job_states("a")) == (3, ["cancelled"])
    assert moto.checked() == {"ExecuteStatement", "DescribeStatement", "CancelStatement"}


def test_a_redshift_row_is_read(moorage, moto):
    # moto's statements never finish.
    finished = {"Status": "FINISHED", "HasResultSet": True}
    moto.rewrites["DescribeStatement"] = lambda status, text: (
        status,
        json.dumps(json.loads(text) | finished),
    )
    redshift_flow(moorage)
    moorage.run()
    assert "GetStatementResult" in moto.checked()
    result = json.loads(moto.requests[-1][3])
    assert moorage.task("a")["outputs"][result["ColumnMetadata"][0]["name"]] == str(
        result["Records"][0][0]["longValue"]
    )


def test_the_redshift_calls_that_moto_lacks_are_valid_and_well_signed(moorage, moto):
    redshift_flow(moorage, "Sqls: [SELECT 1, SELECT 2]")
    moorage.start_run()
    eventually(
        lambda: (
            {operation.name for operation, *_ in moto.requests}
            == {"BatchExecuteStatement", "ListStatements"}
        )
    )
    moto.checked()


def test_an_emr_job_succeeds(moorage, moto):
    emr_flow(moorage, moto)
    moorage.run()
    assert moto.checked() == {"StartJobRun", "GetJobRun"}
    assert "vcpu_hours" in moorage.task("a")["outputs"]


def test_an_emr_job_is_found_and_cancelled_after_a_lost_reply(moorage, moto):
    moto.lost_replies.add("StartJobRun")

    def page_through(_status, _text):
        # moto dates runs from midnight, so our time filter hides them; and it has one page only.
        if "nextToken" not in moto.requests[-1][1]:
            return 200, json.dumps({"jobRuns": [], "nextToken": "AbC_-09=="})
        _, sent, _, reply = moto.requests[0]
        return 200, json.dumps(
            {"jobRuns": [{"id": json.loads(reply)["jobRunId"], "name": sent["name"]}]}
        )

    emr_flow(moorage, moto)
    moto.rewrites["ListJobRuns"] = lambda _status, _text: (429, "{}")
    run = moorage.start_run()
    eventually(lambda: moto.requests)
    moorage("kill", "r", "--no-wait")
    moorage.await_task("a", "killing")
    moto.rewrites["ListJobRuns"] = page_through
    assert run.wait() == 3
    assert moto.checked() == {"StartJobRun", "ListJobRuns", "CancelJobRun", "GetJobRun"}


def test_a_stopped_emr_application_is_started(moorage, moto):
    # moto runs a job whatever the state of its application.
    def refuse_until_started(status, text):
        is_started = any(operation.name == "StartApplication" for operation, *_ in moto.requests)
        return (
            (status, text)
            if is_started
            else (400, '{"__type": "ValidationException", "message": "It is STOPPED"}')
        )

    moto.rewrites["StartJobRun"] = refuse_until_started
    moto.rewrites["GetApplication"] = lambda status, text: (
        status,
        text.replace('"STARTED"', '"STOPPED"'),
    )
    emr_flow(moorage, moto)
    moorage.run()
    assert moto.checked() == {"StartJobRun", "GetApplication", "StartApplication", "GetJobRun"}


@pytest.mark.parametrize(
    ("driver", "service", "operation"),
    [
        ("aws/redshift", "redshift-data", "ExecuteStatement"),
        ("aws/redshift", "redshift-data", "BatchExecuteStatement"),
        ("aws/emr-serverless", "emr-serverless", "StartJobRun"),
    ],
)
def test_check_takes_no_field_of_the_model_for_a_misspelling(moorage, driver, service, operation):
    def example(shape, depth=0):
        if shape.type_name == "structure":
            return {
                name: example(member, depth + 1)
                for name, member in shape.members.items()
                if depth < 6
            }
        if shape.type_name == "list":
            return [example(shape.member, depth)]
        return (
            {"key": example(shape.value, depth)}
            if shape.type_name == "map"
            else {"boolean": True}.get(shape.type_name, 1)
        )

    shape = (
        botocore.session.get_session()
        .get_service_model(service)
        .operation_model(operation)
        .input_shape
    )
    moorage.flow(json.dumps({"tasks": {"a": {"uses": driver, "with": example(shape)}}}))
    errors = [
        line for line in moorage("check", "flow.yaml", exits=2).splitlines() if "error:" in line
    ]
    assert [
        line for line in errors if "exactly one" not in line and "moorage sets" not in line
    ] == []
