"""An API server's authentication, before a fake cluster."""

import ssl
from secrets import token_hex

from support.identity_server import Json, Refusal, Request, Response, StandIn, forward

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def failure(code: int, reason: str, message: str) -> Refusal:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    return Refusal(Response(status | {"reason": reason, "message": message, "code": code}, code))


class KubernetesIdentity(StandIn):
    def __init__(self, service: str, tls: ssl.SSLContext) -> None:
        super().__init__(tls)
        self.service = service
        self.users: dict[str, str] = {}
        self.tokens: list[str] = []
        # The user of each call to the cluster.
        self.callers: list[str] = []

    def token(self, user: str) -> str:
        self.tokens.append(token_hex())
        self.users[self.tokens[-1]] = user
        return self.tokens[-1]

    def expire_tokens(self) -> None:
        self.users = {}

    def answer(self, request: Request) -> Response | None:
        user = self._user(request)
        if request.path != REVIEWS:
            self.callers.append(user["username"])
            return forward(request, self.service)
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        if request.method != "POST" or not review.items() <= request.json.items():
            raise failure(400, "BadRequest", "not a SelfSubjectReview")
        return Response(review | {"status": {"userInfo": user}}, 201)

    def _user(self, request: Request) -> Json:
        if request.certificate:
            name = dict(part[0] for part in request.certificate["subject"])["commonName"]
        elif not (name := self.users.get(request.bearer, "")):
            raise failure(401, "Unauthorized", "Unauthorized")
        groups = request.headers.get_all("Impersonate-Group", [])
        return {"username": request.headers.get("Impersonate-User", name), "groups": groups}
