"""What Google's APIs have in common. A place is a location or region of the one project."""

from support.fake_service import Api, Reply, error_reply

PROJECT = "acme-prod"


class GoogleApi(Api):
    throttle = error_reply(429, "RESOURCE_EXHAUSTED", "Quota exceeded")
    not_found = (404, "NOT_FOUND")
    largest_page = 1000

    def encode(self, reply: Reply) -> Reply:
        if not reply.error or isinstance(reply.body, str):
            return reply
        details = reply.body | {"code": reply.status}
        # BigQuery names an error by a reason in camel case, and the others by a status.
        if reply.error[0].islower():
            details["errors"] = [reply.body | {"domain": "global", "reason": reply.error}]
        else:
            details["status"] = reply.error
        return Reply({"error": details}, reply.status)
