"""The HTTP side of the stand-in identity services.

Each one also fronts a fake service: it checks who is calling, and passes the call on.
"""

import contextlib
import json
import ssl
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes = b""
    certificate: Json | None = None

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        is_form = self.headers.get_content_type() == "application/x-www-form-urlencoded"
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True)) if is_form else {}

    @property
    def json(self) -> Json:
        is_json = self.headers.get_content_type() == "application/json"
        return json.loads(self.body) if is_json else {}

    @property
    def bearer(self) -> str:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme == "Bearer" else ""


@dataclass
class Response:
    body: Json | str | bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


def forward(request: Request, url: str) -> Response | None:
    """None if the server hung up."""
    with contextlib.closing(HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        try:
            connection.request(request.method, request.target, request.body, dict(request.headers))
            reply = connection.getresponse()
            body = reply.read()
        except (OSError, HTTPException):
            return None
    framing = ("content-length", "transfer-encoding", "connection", "date", "server")
    headers = {name: value for name, value in reply.getheaders() if name.lower() not in framing}
    return Response(body, reply.status, headers)


class StandIn(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.tls = tls
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.requests: list[Request] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        # Clients are killed, and refuse certificates, as part of the tests.
        with contextlib.suppress(OSError):
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with connection:
                super().finish_request(connection, client_address)

    def answer(self, request: Request) -> Response | None:
        """None hangs up."""
        raise NotImplementedError

    def asked(self, path: str) -> list[Request]:
        return [request for request in self.requests if path in request.path]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def respond(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        certificate = self.connection.getpeercert() if self.server.tls else None
        request = Request(self.command, self.path, self.headers, body, certificate)
        self.server.requests.append(request)
        try:
            response = self.server.answer(request)
        except Refusal as refusal:
            response = refusal.response
        if response is None:
            self.close_connection = True
        else:
            self.reply(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def reply(self, response: Response) -> None:
        body, headers = response.body, {"Content-Type": "text/plain"} | response.headers
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        data = body.encode() if isinstance(body, str) else body
        self.send_response(response.status)
        for name, value in (headers | {"Content-Length": str(len(data))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
