"""Stands before moto, keeps each request for botocore's model to judge, and can lose a reply."""

import http.client
import json
import traceback
from contextlib import closing
from dataclasses import dataclass

import boto3
from botocore.model import OperationModel

from real.aws_model import check_request, read_request
from real.loopback import LoopbackServer


@dataclass
class Exchange:
    operation: OperationModel
    parameters: dict
    authorization: str
    status: int
    text: str

    @property
    def reply(self):
        return json.loads(self.text)


class MotoRelay(LoopbackServer):
    def __init__(self, moto_port):
        super().__init__()
        self.exchanges = []
        self.lost_replies = set()
        # For what moto lacks: by operation, a function from the exchange to a status and a body.
        self.rewrites = {}
        self._moto_port = moto_port
        self._unreadable = []

    def answer(self, request):
        try:
            read = read_request(request.command, request.path, request.headers, request.body)
        except Exception:
            self._unreadable.append(f"{request.requestline}\n{traceback.format_exc()}")
            return None
        reply, body = self._send(request.command, request.path, request.body, request.headers)
        exchange = Exchange(*read, request.headers["Authorization"], reply.status, body.decode())
        name, status = exchange.operation.name, reply.status
        headers = {"X-Amzn-ErrorType": reply.getheader("X-Amzn-ErrorType", "")}
        if rewrite := self.rewrites.get(name):
            status, better = rewrite(exchange)
            headers, body = {}, json.dumps(better).encode()
        self.exchanges.append(exchange)
        return None if name in self.lost_replies else (status, headers, body)

    def client(self, service):
        return boto3.client(
            service,
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{self._moto_port}",
            aws_access_key_id="setup",
            aws_secret_access_key="setup",
        )

    def control(self, path, body="", kind="text/plain"):
        reply, _ = self._send("POST", f"/moto-api/{path}", body, {"Content-Type": kind})
        assert reply.status < 300

    def sent(self, name):
        return [exchange for exchange in self.exchanges if exchange.operation.name == name]

    def checked(self):
        """The operations that were sent, once each is found valid and well signed."""
        assert not self._unreadable, self._unreadable[0]
        for exchange in self.exchanges:
            check_request(exchange.operation, exchange.parameters)
            assert exchange.status != 403, f"{exchange.operation.name}: {exchange.text}"
        return {exchange.operation.name for exchange in self.exchanges}

    def _send(self, method, path, body, headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self._moto_port)) as moto:
            moto.request(method, path, body, dict(headers))
            reply = moto.getresponse()
            return reply, reply.read()
