"""The Redshift Data API and EMR Serverless on loopback, with faults to order.

It keeps the truth about every job, so duplicates and orphans are counted on the service's side.
"""

import json
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]

REDSHIFT_VERBS = {
    "ExecuteStatement": "submit",
    "BatchExecuteStatement": "submit",
    "DescribeStatement": "poll",
    "ListStatements": "find",
    "CancelStatement": "cancel",
    "GetStatementResult": "result",
}
EMR_VERBS = {
    ("POST", "/jobruns"): "submit",
    ("GET", "/jobruns/"): "poll",
    ("GET", "/jobruns"): "find",
    ("DELETE", "/jobruns/"): "cancel",
    ("GET", ""): "application",
    ("POST", "/start"): "start",
}
STATES = {
    "redshift": {"running": "STARTED", "succeeded": "FINISHED", "cancelled": "ABORTED"},
    "emr": {"running": "RUNNING", "succeeded": "SUCCESS"},
}


@dataclass
class Job:
    id: str
    service: str
    name: str
    token: str
    request: Json
    state: str = "running"
    error: str = ""
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    forgotten: bool = False

    def finish(self, state: str = "succeeded", error: str = "") -> None:
        if self.state == "running":
            self.ended, self.error, self.state = time.monotonic(), error, state

    def finish_after(self, seconds: float, state: str) -> None:
        if seconds == 0:
            self.finish(state)
        else:
            timer = threading.Timer(seconds, self.finish, [state])
            timer.daemon = True
            timer.start()

    @property
    def status(self) -> str:
        return STATES[self.service].get(self.state, self.state.upper())


@dataclass
class Call:
    service: str
    verb: str
    operation: str
    job_id: str
    body: Json
    query: dict[str, list[str]]
    headers: dict[str, str]
    time: float = field(default_factory=time.monotonic)


@dataclass
class Reply:
    body: Json | str
    status: int = 200
    error: str = ""


# A fault is given the means to serve the call. It returns a reply, or None to hang up.
Fault = Callable[[Callable[[], Reply]], Reply | None]


def error_reply(status: int, name: str, message: str = "") -> Reply:
    return Reply({"message": message or name}, status, name)


def error(status: int, name: str, message: str = "") -> Fault:
    return lambda _serve: error_reply(status, name, message)


def lose_reply(serve: Callable[[], Reply]) -> None:
    serve()


def lose_request(_serve: Callable[[], Reply]) -> None:
    return None


class Hold:
    """Keeps a call waiting until it is released: before it takes effect, or after."""

    def __init__(self, after_serving: bool = False) -> None:
        self.after_serving = after_serving
        self.reached = threading.Event()
        self.release = threading.Event()

    def __call__(self, serve: Callable[[], Reply]) -> Reply:
        reply = serve() if self.after_serving else None
        self.reached.set()
        self.release.wait(120)
        return reply or serve()


class FakeAws:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.calls: list[Call] = []
        # None: a job runs, and a cancel takes no effect, until the caller says so.
        self.job_seconds: float | None = None
        self.cancel_seconds: float | None = 0
        self.page_size = 50
        self.application_state = "STARTED"
        self.first_row: Json | None = None
        self.rejected_keys: dict[str, Reply] = {}
        self._faults: dict[str, list[Fault]] = {}
        self._lasting_faults: dict[str, Fault] = {}
        self._by_id: dict[str, Job] = {}
        self._by_token: dict[str, Job] = {}
        self._lock = threading.Lock()
        self._server = Server(self)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
            "AWS_SECRET_ACCESS_KEY": "not-a-real-key",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def next(self, verb: str, *faults: Fault) -> None:
        self._faults.setdefault(verb, []).extend(faults)

    def always(self, verb: str, fault: Fault) -> None:
        self._lasting_faults[verb] = fault

    def heal(self) -> None:
        self._lasting_faults.clear()

    def count(self, verb: str) -> int:
        return sum(call.verb == verb for call in self.calls)

    def live(self) -> list[Job]:
        return [job for job in self.jobs if job.state == "running"]

    def add_job(self, service: str, name: str, token: str, request: Json) -> Job:
        job = Job(
            str(uuid.uuid4()) if service == "redshift" else uuid.uuid4().hex[:16],
            service,
            name,
            token,
            request,
        )
        self._by_id[job.id] = self._by_token[token] = job
        self.jobs.append(job)
        return job

    def handle(self, call: Call) -> Reply | None:
        def serve() -> Reply:
            with self._lock:
                return self._serve(call)

        with self._lock:
            self.calls.append(call)
            for key, rejection in self.rejected_keys.items():
                if f"Credential={key}/" in call.headers["authorization"]:
                    return rejection
            queued = self._faults.get(call.verb)
            fault = queued.pop(0) if queued else self._lasting_faults.get(call.verb)
        return fault(serve) if fault else serve()

    def _serve(self, call: Call) -> Reply:
        if call.verb == "submit":
            return self._submit(call)
        if call.verb == "find":
            return self._list(call)
        if call.verb in ("application", "start"):
            return self._application(call)
        job = self._by_id.get(call.job_id.split(":")[0])
        if job is None or job.forgotten:
            return error_reply(404, "ResourceNotFoundException")
        if call.verb == "cancel":
            return self._cancel(job)
        return self._result() if call.verb == "result" else self._describe(job)

    def _submit(self, call: Call) -> Reply:
        is_redshift = call.service == "redshift"
        if not is_redshift and self.application_state != "STARTED":
            return error_reply(
                400, "ValidationException", f"Application is {self.application_state}"
            )
        token = call.body["ClientToken" if is_redshift else "clientToken"]
        job = self._by_token.get(token)
        if job is None:
            job = self.add_job(
                call.service,
                call.body["StatementName" if is_redshift else "name"],
                token,
                call.body,
            )
            if self.job_seconds is not None:
                job.finish_after(self.job_seconds, "succeeded")
        elif job.request != call.body:
            return error_reply(409, "ConflictException", "the token was used for another request")
        return Reply({"Id" if is_redshift else "jobRunId": job.id})

    def _describe(self, job: Job) -> Reply:
        if job.service == "emr":
            usage = {"vCPUHour": 0.5, "memoryGBHour": 2.0} if job.ended else {}
            run = {"jobRunId": job.id, "state": job.status, "stateDetails": job.error}
            return Reply({"jobRun": run | {"billedResourceUtilization": usage}})
        has_rows = self.first_row is not None
        statement: Json = {
            "Id": job.id,
            "Status": job.status,
            "Error": job.error,
            "HasResultSet": has_rows,
        }
        statement |= {
            "Duration": 1_500_000_000 if job.ended else -1,
            "ResultRows": 1 if has_rows else -1,
        }
        if "Sqls" in job.request:
            statement["SubStatements"] = [
                {"Id": f"{job.id}:{number}", "HasResultSet": has_rows and sql.startswith("SELECT")}
                for number, sql in enumerate(job.request["Sqls"], 1)
            ]
        return Reply(statement)

    def _result(self) -> Reply:
        kinds = {str: "stringValue", int: "longValue", float: "doubleValue", bool: "booleanValue"}
        row = self.first_row or {}
        fields = [
            {"isNull": True} if value is None else {kinds[type(value)]: value}
            for value in row.values()
        ]
        return Reply({"ColumnMetadata": [{"name": name} for name in row], "Records": [fields]})

    def _cancel(self, job: Job) -> Reply:
        was_running = job.state == "running"
        if self.cancel_seconds is not None:
            job.finish_after(self.cancel_seconds, "cancelled")
        if job.service == "redshift":
            return Reply({"Status": was_running})
        return (
            Reply({"jobRunId": job.id}) if was_running else error_reply(400, "ValidationException")
        )

    def _list(self, call: Call) -> Reply:
        jobs = [job for job in self.jobs if job.service == call.service and not job.forgotten]
        if call.service == "redshift":
            wanted = call.body.get("Status", "FINISHED")
            prefix = call.body.get("StatementName", "")
            items = [
                {"Id": job.id, "StatementName": job.name, "Status": job.status}
                for job in jobs
                if job.name.startswith(prefix) and wanted in ("ALL", job.status)
            ]
            names, token = ("Statements", "NextToken"), call.body.get("NextToken", "")
        else:
            items = [{"id": job.id, "name": job.name, "state": job.status} for job in jobs]
            names, token = ("jobRuns", "nextToken"), call.query.get("nextToken", [""])[0]
        # Real tokens are base64, so these need encoding in a query too.
        start = int(token.removeprefix("a+b/=") or 0)
        end = start + self.page_size
        return Reply(
            {names[0]: items[start:end]} | ({names[1]: f"a+b/={end}"} if end < len(items) else {})
        )

    def _application(self, call: Call) -> Reply:
        state = self.application_state
        if call.verb == "start" or state == "STARTING":
            self.application_state = "STARTING" if call.verb == "start" else "STARTED"
        return Reply(
            {"application": {"state": state, "autoStartConfiguration": {"enabled": False}}}
        )


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, aws: FakeAws) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.aws = aws


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # moorage was killed.

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        raw = self.rfile.read(length)
        reply = (
            self.server.aws.handle(self.read_call(json.loads(raw or "{}")))
            if len(raw) == length
            else None
        )
        if reply is None:
            self.connection.shutdown(socket.SHUT_RDWR)
            self.close_connection = True
            return
        is_redshift = "X-Amz-Target" in self.headers
        body = reply.body
        if isinstance(body, dict):
            body = json.dumps(
                body
                | ({"__type": f"com.amazon#{reply.error}"} if reply.error and is_redshift else {})
            )
        self.send_response(reply.status)
        if reply.error and not is_redshift:
            self.send_header("X-Amzn-ErrorType", f"{reply.error}:http://internal.example/")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = do_DELETE = respond

    def read_call(self, body: Json) -> Call:
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        if target := self.headers.get("X-Amz-Target"):
            operation = target.removeprefix("RedshiftData.")
            return Call(
                "redshift",
                REDSHIFT_VERBS[operation],
                operation,
                body.get("Id", ""),
                body,
                {},
                headers,
            )
        route = re.fullmatch(r"/applications/\w+(/jobruns/|/jobruns|/start|)(\w*)", url.path)
        assert route, f"no such path: {url.path}"
        verb = EMR_VERBS[self.command, route[1]]
        return Call(
            "emr", verb, f"{self.command} {url.path}", route[2], body, parse_qs(url.query), headers
        )
