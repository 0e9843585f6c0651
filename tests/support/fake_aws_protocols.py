"""How AWS's two protocols name an operation and an error."""

from typing import ClassVar

from support.fake_service import Api, Call, Reply, error_reply


class RestApi(Api):
    throttle = error_reply(429, "TooManyRequestsException", "Rate exceeded")

    def encode(self, reply: Reply) -> Reply:
        if not reply.error:
            return reply
        headers = {"X-Amzn-ErrorType": f"{reply.error}:http://internal.example/"}
        return Reply(reply.body, reply.status, headers=headers)


class JsonApi(Api):
    target: ClassVar[str]
    throttle = error_reply(400, "ThrottlingException", "Rate exceeded")

    def request_line(self, call: Call) -> str:
        target, _, operation = call.headers.get("x-amz-target", "").partition(".")
        return operation if target == self.target else ""

    def encode(self, reply: Reply) -> Reply:
        if not reply.error or isinstance(reply.body, str):
            return reply
        return Reply(reply.body | {"__type": f"com.amazon#{reply.error}"}, reply.status)
