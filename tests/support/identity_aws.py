"""STS, IAM Identity Center, and the container and instance endpoints, before a fake AWS service.

Every signature is checked against keys that were issued here. Keys expire only when a test says so,
whatever life they were given, so that a slow machine changes nothing.
"""

import hashlib
import hmac
import re
import ssl
import time
from dataclasses import dataclass, field
from secrets import token_hex
from urllib.parse import parse_qsl, quote, urlsplit
from xml.sax.saxutils import escape

from support.identity_server import Json, Refusal, Request, Response, StandIn, forward, timestamp

ACCOUNT = "123456789012"
INSTANCE_ROLES = "/latest/meta-data/iam/security-credentials/"
SIGNATURE = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d{8}/[\w-]+/([\w-]+)/aws4_request), ?"
    r"SignedHeaders=([^,]+), ?Signature=(\w+)"
)


def role_arn(name: str) -> str:
    return f"arn:aws:iam::{ACCOUNT}:role/{name}"


@dataclass
class Keys:
    name: str
    arn: str
    id: str
    token: str = ""
    expires: float = 0
    is_expired: bool = False
    secret: str = field(default_factory=lambda: f"{token_hex(10)}/+{token_hex(9)}")
    issued: float = field(default_factory=time.time)

    def environment(self) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret}
        return keys | ({"AWS_SESSION_TOKEN": self.token} if self.token else {})

    def settings(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.environment().items()}

    def document(self, token_name: str) -> Json:
        keys = {"AccessKeyId": self.id, "SecretAccessKey": self.secret}
        session = {token_name: self.token, "Expiration": timestamp(self.expires)}
        return keys | (session if self.token else {})


def xml(fields: Json) -> str:
    return "".join(
        f"<{name}>{xml(value) if isinstance(value, dict) else escape(value)}</{name}>\n"
        for name, value in fields.items()
    )


def sts_reply(root: str, fields: Json, status: int = 200) -> Response:
    body = f'<{root} xmlns="https://sts.amazonaws.com/doc/2011-06-15/">\n{xml(fields)}</{root}>'
    return Response(body, status, {"Content-Type": "text/xml"})


def sts_error(status: int, code: str, message: str) -> Refusal:
    error = {"Type": "Sender", "Code": code, "Message": message}
    return Refusal(sts_reply("ErrorResponse", {"Error": error}, status))


def json_error(status: int, code: str, message: str) -> Refusal:
    return Refusal(
        Response({"__type": code, "message": message}, status, {"x-amzn-ErrorType": code})
    )


def signature(request: Request, secret: str, scope: str, signed: str) -> str:
    query = parse_qsl(urlsplit(request.target).query, keep_blank_values=True)
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in query)
    headers = [(name, request.headers.get(name, "").split()) for name in signed.split(";")]
    canonical = [
        request.method,
        quote(request.path or "/"),
        "&".join("=".join(pair) for pair in pairs),
        "".join(f"{name}:{' '.join(words)}\n" for name, words in headers),
        signed,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{digest}"
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class AwsIdentity(StandIn):
    def __init__(self, service: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(tls)
        self.service = service
        self.keys: list[Keys] = []
        # Whose keys each call to the service had.
        self.callers: list[Keys] = []
        self.life = 3600
        self.is_down = False
        # For each role, the user or role that may assume it, or "web".
        self.trusts: dict[str, str] = {}
        self.assumed: list[dict[str, str]] = []
        self.web_token = f"header.{token_hex()}.signature"
        self.container_token = token_hex()
        self.sso_token = token_hex()
        self.sso_refresh_token = token_hex()
        self.sso_client = {"clientId": "cli", "clientSecret": token_hex()}
        self.instance_role = "instance"
        self._instance_token = token_hex()

    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": self.url, "AWS_REGION": "eu-west-1"}

    def user(self, name: str) -> Keys:
        keys = Keys(name, f"arn:aws:iam::{ACCOUNT}:user/{name}", f"AKIA{token_hex(8).upper()}")
        self.keys.append(keys)
        return keys

    def session(self, role: str, name: str = "") -> Keys:
        keys = Keys(
            role,
            f"arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{name or token_hex(4)}",
            f"ASIA{token_hex(8).upper()}",
            f"{token_hex()}+/==",
            int(time.time()) + self.life,
        )
        self.keys.append(keys)
        return keys

    def expire_sessions(self) -> None:
        for keys in self.keys:
            keys.is_expired = bool(keys.token)

    def secrets(self) -> list[str]:
        issued = [secret for keys in self.keys for secret in (keys.secret, keys.token) if secret]
        sso = [self.sso_token, self.sso_refresh_token, self.sso_client["clientSecret"]]
        return [*issued, *sso, self.web_token, self.container_token]

    def signer(self, request: Request, service: str) -> Keys:
        """Who signed the request. STS and the JSON services name the same faults differently."""
        is_sts = service == "sts"
        error = sts_error if is_sts else json_error
        match = SIGNATURE.fullmatch(request.headers.get("Authorization", ""))
        if not match:
            raise error(403, "MissingAuthenticationToken", "the request is not signed")
        key_id, scope, signed_for, signed, given = match.groups()
        keys = next((keys for keys in self.keys if keys.id == key_id), None)
        if not keys or request.headers.get("X-Amz-Security-Token", "") != keys.token:
            code = "InvalidClientTokenId" if is_sts else "UnrecognizedClientException"
            raise error(403, code, "no such key or token")
        is_whole = {"host", "x-amz-date"} <= set(signed.split(";")) and signed_for == service
        if not is_whole or given != signature(request, keys.secret, scope, signed):
            code = "SignatureDoesNotMatch" if is_sts else "InvalidSignatureException"
            # AWS quotes the request that it expected, token and all.
            raise error(403, code, f"expected x-amz-security-token:{keys.token}")
        if keys.is_expired:
            code = "ExpiredToken" if is_sts else "ExpiredTokenException"
            raise error(403 if is_sts else 400, code, "the security token is expired")
        return keys

    def answer(self, request: Request) -> Response | None:
        if "X-Amz-Target" in request.headers or request.path.startswith("/applications/"):
            is_redshift = "X-Amz-Target" in request.headers
            keys = self.signer(request, "redshift-data" if is_redshift else "emr-serverless")
            self.callers.append(keys)
            return forward(request, self.service)
        if self.is_down:
            return Response("<html>Back soon", 503)
        if request.path.startswith("/latest/"):
            return self._instance(request)
        routes = {
            ("POST", "/"): self._sts,
            ("GET", "/"): self._sts,
            ("GET", "/federation/credentials"): self._portal,
            ("POST", "/token"): self._oidc,
            ("GET", "/v1/credentials"): self._container,
        }
        route = routes.get((request.method, request.path))
        return route(request) if route else Response("", 404)

    def _sts(self, request: Request) -> Response:
        fields = request.query | request.form
        action = fields.get("Action") if fields.get("Version") == "2011-06-15" else None
        if action == "GetCallerIdentity":
            keys = self.signer(request, "sts")
            result = {"Arn": keys.arn, "UserId": "AIDAEXAMPLE", "Account": ACCOUNT}
        elif action == "AssumeRole":
            keys = self.signer(request, "sts")
            result = self._assume(fields, keys.name, longest=3600 if keys.token else 43200)
        elif action == "AssumeRoleWithWebIdentity":
            if fields.get("WebIdentityToken", "").strip() != self.web_token:
                raise sts_error(400, "InvalidIdentityToken", "the token is not the provider's")
            result = self._assume(fields, "web", longest=43200)
        else:
            raise sts_error(400, "InvalidAction", "no such action in this version")
        return sts_reply(f"{action}Response", {f"{action}Result": result})

    def _assume(self, fields: dict[str, str], caller: str, longest: int) -> Json:
        role = fields.get("RoleArn", "").removeprefix(role_arn(""))
        if not re.fullmatch(r"[\w+=,.@-]{2,64}", fields.get("RoleSessionName", "")):
            raise sts_error(400, "ValidationError", "bad RoleSessionName")
        seconds = fields.get("DurationSeconds", "3600")
        if not seconds.isdigit() or not 900 <= int(seconds) <= longest:
            raise sts_error(400, "ValidationError", "bad DurationSeconds")
        if self.trusts.get(role) != caller:
            raise sts_error(403, "AccessDenied", f"{caller} may not assume '{role}' & knows it")
        self.assumed.append(fields)
        keys = self.session(role.rpartition("/")[2], fields["RoleSessionName"])
        return {
            "AssumedRoleUser": {"Arn": keys.arn, "AssumedRoleId": "AROAEXAMPLE:session"},
            "Credentials": keys.document("SessionToken"),
        }

    def _portal(self, request: Request) -> Response:
        if request.headers["x-amz-sso_bearer_token"] != self.sso_token:
            raise json_error(401, "UnauthorizedException", "the session is over")
        if request.query.get("account_id") != ACCOUNT or "role_name" not in request.query:
            raise json_error(403, "ForbiddenException", "no access")
        keys = self.session(request.query["role_name"])
        credentials = {
            "accessKeyId": keys.id,
            "secretAccessKey": keys.secret,
            "sessionToken": keys.token,
            "expiration": keys.expires * 1000,
        }
        return Response({"roleCredentials": credentials})

    def _oidc(self, request: Request) -> Response:
        grant = {"grantType": "refresh_token", "refreshToken": self.sso_refresh_token}
        if request.json != self.sso_client | grant:
            headers = {"x-amzn-ErrorType": "InvalidGrantException"}
            return Response({"error": "invalid_grant"}, 400, headers)
        self.sso_token, self.sso_refresh_token = token_hex(), token_hex()
        tokens = {"accessToken": self.sso_token, "refreshToken": self.sso_refresh_token}
        return Response(tokens | {"tokenType": "Bearer", "expiresIn": 3600})

    def _container(self, request: Request) -> Response:
        if request.headers["Authorization"] != self.container_token:
            return Response({"code": "AccessDenied", "message": "not this pod's token"}, 401)
        return Response(self.session("container").document("Token"))

    def _instance(self, request: Request) -> Response:
        if request.path == "/latest/api/token":
            seconds = int(request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            is_good = request.method == "PUT" and 1 <= seconds <= 21600
            return Response(self._instance_token) if is_good else Response("", 400)
        if request.headers["X-aws-ec2-metadata-token"] != self._instance_token:
            return Response("", 401)
        if request.path == "/latest/meta-data/placement/availability-zone":
            return Response("eu-west-1b")
        if self.instance_role and f"{request.path.rstrip('/')}/" == INSTANCE_ROLES:
            return Response(self.instance_role)
        if self.instance_role and request.path == INSTANCE_ROLES + self.instance_role:
            keys = self.session(self.instance_role)
            return Response({"Code": "Success", "Type": "AWS-HMAC"} | keys.document("Token"))
        return Response("<html>Not found", 404)
