"""What the fake services share: a server on loopback, jobs, and faults to order.

A fake keeps the truth about every job, so duplicates and orphans are counted on the service's
side. Calls are grouped by verb. `submit`, `poll`, `find` and `cancel` mean the same everywhere,
and `places` lists where jobs can be: applications, clusters and the like.
"""

import json
import re
import socket
import threading
import time
import traceback
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar, TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

Json = dict[str, Any]
T = TypeVar("T")

# Real page tokens are base64, so these too need encoding in a query.
PAGE_PREFIX = "a+b/="


def to_iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def from_iso(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def present(**fields: Any) -> Json:
    """Services leave out what is empty."""
    return {name: value for name, value in fields.items() if value}


@dataclass(eq=False)
class Job:
    api: "Api" = field(repr=False)
    id: str
    name: str
    token: str
    request: Json
    place: str
    state: str = "running"
    error: str = ""
    created: float = field(default_factory=time.time)
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    asked_to_stop: bool = False
    forgotten: bool = False
    # Fields that a test adds to the service's description of the job.
    extra: Json = field(default_factory=dict)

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
    def service(self) -> str:
        return self.api.name

    @property
    def status(self) -> str:
        """The state, as the service spells it."""
        states = self.api.states
        if self.state == "running" and self.asked_to_stop and "stopping" in states:
            return states["stopping"]
        return states.get(self.state, self.state.upper())


@dataclass
class Call:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    raw: bytes
    body: Json = field(default_factory=dict)
    service: str = ""
    verb: str = ""
    operation: str = ""
    place: str = ""
    job_id: str = ""
    time: float = field(default_factory=time.monotonic)

    def parameter(self, name: str) -> str:
        return self.query.get(name, [""])[0]


@dataclass
class Reply:
    body: Json | str
    status: int = 200
    # The name of an error, which each service puts in an envelope of its own.
    error: str = ""
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Raised by a handler, to answer with an error."""

    def __init__(self, status: int, name: str, message: str = "") -> None:
        self.reply = error_reply(status, name, message)


# A fault is given the means to serve the call. It returns a reply, or None to hang up.
Fault = Callable[[Callable[[], Reply]], Reply | None]


def error_reply(status: int, name: str, message: str = "") -> Reply:
    return Reply({"message": message or name}, status, name)


def error(status: int, name: str, message: str = "") -> Fault:
    return answer(error_reply(status, name, message))


def answer(reply: Reply) -> Fault:
    """The call has no effect, and gets this reply."""
    return lambda _serve: reply


def garble(reply: Reply) -> Fault:
    """The call takes effect, and gets this reply."""
    return lambda serve: serve() and reply


def truncate(serve: Callable[[], Reply]) -> Reply:
    text = json.dumps(serve().body)
    return Reply(text[: len(text) // 2])


def proxy_page(status: int) -> Reply:
    page = f"<html><body><h1>{status}</h1>The proxy cannot help you.</body></html>"
    return Reply(page, status, headers={"Content-Type": "text/html"})


def serve_as_usual(serve: Callable[[], Reply]) -> Reply:
    return serve()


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
        self.served = threading.Event()

    def __call__(self, serve: Callable[[], Reply]) -> Reply:
        reply = serve() if self.after_serving else None
        self.reached.set()
        self.release.wait(120)
        reply = reply or serve()
        self.served.set()
        return reply


class Quota:
    """A token bucket."""

    def __init__(self, rate: float, burst: float) -> None:
        self.rate, self.burst = rate, burst
        self._tokens, self._counted = burst, time.monotonic()

    def admits(self) -> bool:
        now = time.monotonic()
        self._tokens = min(self.burst, self._tokens + (now - self._counted) * self.rate)
        self._counted = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


Handler = Callable[[Call], Json | Reply]
# A pattern for the request line, which may capture `place` and `id`; its verb; its handler.
Route = tuple[str, str, Handler]


class Api:
    """One service's protocol. It is called with the fake's lock held."""

    name: ClassVar[str]
    states: ClassVar[dict[str, str]] = {}
    throttle: ClassVar[Reply] = error_reply(429, "TooManyRequests", "slow down")
    not_found: ClassVar[tuple[int, str]] = (404, "NotFound")
    largest_page: ClassVar[int] = 50

    def __init__(self, fake: "FakeService") -> None:
        self.fake = fake
        self.places: defaultdict[str, list[Job]] = defaultdict(list)
        self.by_id: dict[tuple[str, str], Job] = {}
        self.by_token: dict[str, Job] = {}
        self._routes = [(re.compile(line), verb, handler) for line, verb, handler in self.routes()]

    def routes(self) -> list[Route]:
        raise NotImplementedError

    def request_line(self, call: Call) -> str:
        return f"{call.method} {call.path}"

    def classify(self, call: Call) -> None:
        """Completes a call's verb, place and job where the request line does not give them."""

    def encode(self, reply: Reply) -> Reply:
        """Puts an error in the service's envelope."""
        return reply

    def new_id(self, name: str) -> str:
        return uuid.uuid4().hex[:16]

    def match(self, call: Call) -> Handler | None:
        line = self.request_line(call)
        for pattern, verb, handler in self._routes:
            if found := pattern.fullmatch(line):
                parts = found.groupdict("")
                call.service, call.verb, call.operation = self.name, verb, line
                call.place = unquote(parts.get("place", ""))
                call.job_id = unquote(parts.get("id", ""))
                call.body = json.loads(call.raw or "{}")
                self.classify(call)
                return handler
        return None

    def record(self, place: str, name: str, request: Json, token: str = "", id: str = "") -> Job:
        """A job that the service knows, but that does not count as work."""
        job = Job(self, id or self.new_id(name), name, token, request, place)
        self.places[place].append(job)
        self.by_id[place, job.id] = job
        if token:
            self.by_token[token] = job
        return job

    def add(self, place: str, name: str, request: Json, token: str = "", id: str = "") -> Job:
        job = self.record(place, name, request, token, id)
        self.fake.jobs.append(job)
        return job

    def start(self, call: Call, name: str, token: str = "") -> Job:
        """A new job, unless the token has had one."""
        if job := self.by_token.get(token):
            if job.request != call.body:
                raise Refusal(409, "ConflictException", "the token was used for another request")
            return job
        job = self.add(call.place, name, call.body, token)
        if self.fake.job_seconds is not None:
            job.finish_after(self.fake.job_seconds, "succeeded")
        return job

    def known(self, place: str, job_id: str) -> Job | None:
        job = self.by_id.get((place, job_id))
        return None if job is None or job.forgotten else job

    def job(self, call: Call) -> Job:
        if job := self.known(call.place, call.job_id):
            return job
        raise Refusal(*self.not_found, f"{call.job_id} was not found")

    def stop(self, job: Job) -> bool:
        """Whether there was anything to stop."""
        if job.state != "running":
            return False
        job.asked_to_stop = True
        if self.fake.cancel_seconds is not None:
            job.finish_after(self.fake.cancel_seconds, "cancelled")
        return True

    def page_of(
        self,
        items: Sequence[T],
        token: str | None,
        size: int | str | None = None,
        wanted: Callable[[T], bool] = lambda _item: True,
    ) -> tuple[list[T], str]:
        """Newest first. A token is a position, so a page costs only what it passes over."""
        limit = min(int(size or self.largest_page), self.fake.page_size or self.largest_page)
        if token and not token.startswith(PAGE_PREFIX):
            raise Refusal(400, "ValidationException", f"no such page: {token}")
        first = int(token.removeprefix(PAGE_PREFIX)) if token else len(items) - 1
        page: list[T] = []
        for index in range(first, -1, -1):
            if wanted(items[index]):
                if len(page) == limit:
                    return page, f"{PAGE_PREFIX}{index}"
                page.append(items[index])
        return page, ""

    def page_of_jobs(
        self,
        place: str | None,
        token: str | None,
        size: int | str | None = None,
        wanted: Callable[[Job], bool] = lambda _job: True,
    ) -> tuple[list[Job], str]:
        """The jobs of one place, or with None, of all."""
        jobs = self.places.get(place, []) if place is not None else list(self.by_id.values())
        return self.page_of(jobs, token, size, lambda job: not job.forgotten and wanted(job))


class FakeService:
    def __init__(self) -> None:
        self.apis: dict[str, Api] = {}
        self.jobs: list[Job] = []
        self.calls: list[Call] = []
        # None: a job runs, and a cancel takes no effect, until the caller says so.
        self.job_seconds: float | None = None
        self.cancel_seconds: float | None = 0
        # None: as many as the service gives.
        self.page_size: int | None = None
        self.first_row: Json | None = None
        self.throttled = 0
        # Calls that no real service would have understood.
        self.mistakes: list[str] = []
        self.lock = threading.RLock()
        self._counts: Counter[str] = Counter()
        self._quotas: dict[str, Quota] = {}
        self._faults: defaultdict[str, list[Fault]] = defaultdict(list)
        self._lasting_faults: dict[str, Fault] = {}
        self._holds: list[Hold] = []
        self._server = Server(self)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def close(self) -> None:
        for hold in self._holds:
            hold.release.set()
        self._server.shutdown()
        self._server.server_close()

    def offer(self, *apis: Api) -> None:
        self.apis |= {api.name: api for api in apis}

    def next(self, verb: str, *faults: Fault) -> None:
        self._holds += [fault for fault in faults if isinstance(fault, Hold)]
        self._faults[verb].extend(faults)

    def always(self, verb: str, fault: Fault) -> None:
        self._lasting_faults[verb] = fault

    def heal(self) -> None:
        self._lasting_faults.clear()

    def faults_left(self) -> int:
        with self.lock:
            return sum(map(len, self._faults.values()))

    def quota(self, verb: str, rate: float, burst: float | None = None) -> None:
        """Calls a second, past which the service throttles and `throttled` counts."""
        self._quotas[verb] = Quota(rate, burst or max(rate, 1))

    def count(self, verb: str) -> int:
        return self._counts[verb]

    def calls_to(self, verb: str) -> list[Call]:
        return [call for call in self.calls if call.verb == verb]

    def live(self) -> list[Job]:
        return [job for job in self.jobs if job.state == "running"]

    def sign_in(self, call: Call) -> Reply | None:
        """Answers a call for credentials or an identity. Those are not recorded."""
        return None

    def reject(self, call: Call) -> Reply | None:
        """Turns down a call's credentials."""
        return None

    def handle(self, call: Call) -> Reply | None:
        try:
            if reply := self.sign_in(call):
                return reply
            for api in self.apis.values():
                if handler := api.match(call):
                    reply = self._answer(call, api, handler)
                    return reply and api.encode(reply)
            raise LookupError("no such operation")
        except Exception:
            target = call.headers.get("x-amz-target", "")
            self.mistakes.append(f"{call.method} {call.path} {target}\n{traceback.format_exc()}")
            return Reply({"message": "the fake does not understand this call"}, 400)

    def _answer(self, call: Call, api: Api, handler: Handler) -> Reply | None:
        def serve() -> Reply:
            try:
                with self.lock:
                    result = handler(call)
            except Refusal as refusal:
                return refusal.reply
            return result if isinstance(result, Reply) else Reply(result)

        with self.lock:
            self.calls.append(call)
            self._counts[call.verb] += 1
            if rejection := self.reject(call):
                return rejection
            if call.verb in self._quotas and not self._quotas[call.verb].admits():
                self.throttled += 1
                return api.throttle
            queued = self._faults[call.verb]
            fault = queued.pop(0) if queued else self._lasting_faults.get(call.verb)
        return fault(serve) if fault else serve()


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, fake: FakeService) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.fake = fake


class Connection(BaseHTTPRequestHandler):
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
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, url.path, parse_qs(url.query, True), headers, raw)
        reply = self.server.fake.handle(call) if len(raw) == length else None
        if reply is None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond
