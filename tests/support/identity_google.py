"""Google's token, STS, IAM credentials and metadata servers, before a fake Google service.

Tokens expire only when a test says so, whatever life they were given.
"""

import base64
import json
import re
import ssl
import time
from dataclasses import dataclass, field
from email.message import Message
from secrets import token_hex
from urllib.parse import unquote, urlsplit

from support.fake_google import ACCESS_TOKEN
from support.identity_aws import AwsIdentity
from support.identity_keys import RsaKey
from support.identity_server import Json, Refusal, Request, Response, StandIn, forward, timestamp

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/p"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"
ACCOUNTS = "projects/-/serviceAccounts/"
USER = "ann@example.com"


def email(name: str) -> str:
    return f"{name}@acme-prod.iam.gserviceaccount.com"


@dataclass
class Token:
    account: str
    life: int
    scopes: list[str]
    is_expired: bool = False
    text: str = field(default_factory=lambda: f"ya29.{token_hex()}")
    issued: float = field(default_factory=time.time)


def oauth_error(name: str, description: str, status: int = 400) -> Refusal:
    return Refusal(Response({"error": name, "error_description": description}, status))


def api_error(status: int, name: str, message: str) -> Refusal:
    return Refusal(
        Response({"error": {"code": status, "status": name, "message": message}}, status)
    )


def decode(part: str) -> bytes:
    if not re.fullmatch(r"[\w-]+", part):
        raise oauth_error("invalid_grant", "a JWT is in base64url, with no padding")
    return base64.urlsafe_b64decode(part + "==")


class GoogleIdentity(StandIn):
    def __init__(self, service: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(tls)
        self.service = service
        self.tokens: list[Token] = []
        # The token of each call to the service.
        self.callers: list[Token] = []
        self.life = 3600
        self.is_down = False
        self.keys: dict[str, RsaKey] = {}
        # For each service account, the account that may impersonate it.
        self.trusts: dict[str, str] = {}
        self.aws: AwsIdentity | None = None
        self.client_secret = token_hex()
        self.refresh_token = f"1//{token_hex()}+&="
        self.subject_token = f"header.{token_hex()}.signature"

    def environment(self) -> dict[str, str]:
        return {
            "GOOGLE_CLOUD_PROJECT": "acme-prod",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_BIGQUERY": f"{self.url}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS": f"{self.url}/",
        }

    def login(self) -> Json:
        """What gcloud saves for a user."""
        return {
            "type": "authorized_user",
            "account": "",
            "client_id": "gcloud",
            "client_secret": self.client_secret,
            "refresh_token": self.refresh_token,
            "token_uri": f"{self.url}/token",
        }

    def impersonation_url(self, account: str) -> str:
        return f"{self.url}/v1/{ACCOUNTS}{account}:generateAccessToken"

    def expire_tokens(self) -> None:
        for token in self.tokens:
            token.is_expired = True

    def secrets(self) -> list[str]:
        keys = [key.private.splitlines()[5] for key in self.keys.values()]
        grants = [self.client_secret, self.refresh_token, self.subject_token]
        return keys + grants + [token.text for token in self.tokens]

    def answer(self, request: Request) -> Response | None:
        if request.path.startswith("/bigquery/"):
            self.callers.append(self._valid(request.bearer, CLOUD_PLATFORM))
            request.headers.replace_header("Authorization", f"Bearer {ACCESS_TOKEN}")
            return forward(request, self.service)
        if self.is_down:
            return Response("<html>Back soon", 503)
        if request.path == "/" or request.path.startswith("/computeMetadata/"):
            return self._metadata(request)
        if request.path.startswith(f"/v1/{ACCOUNTS}") and request.method == "POST":
            return self._impersonate(request)
        routes = {
            ("POST", "/token"): self._token,
            ("POST", "/v1/token"): self._exchange,
            ("POST", "/v1/oauthtoken"): self._workforce,
            ("GET", "/provider"): self._provider,
        }
        route = routes.get((request.method, request.path))
        return route(request) if route else Response("", 404)

    def _valid(self, text: str, *scopes: str) -> Token:
        token = next((token for token in self.tokens if token.text == text), None)
        if not token or token.is_expired:
            raise api_error(401, "UNAUTHENTICATED", f"the token {text} is expired or unknown")
        if not set(scopes) & set(token.scopes):
            raise api_error(403, "PERMISSION_DENIED", "the token's scopes are too narrow")
        return token

    def _issue(self, account: str, scopes: str = CLOUD_PLATFORM) -> Json:
        token = Token(account, self.life, scopes.split())
        self.tokens.append(token)
        return {"access_token": token.text, "expires_in": token.life, "token_type": "Bearer"}

    def _token(self, request: Request) -> Response:
        form = request.form
        if form.get("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            claims = self._verified(form["assertion"])
            return Response(self._issue(claims["iss"], claims["scope"]))
        if (form.get("client_id"), form.get("client_secret")) != ("gcloud", self.client_secret):
            raise oauth_error("invalid_client", "no such client", 401)
        # gcloud logs in with the openid and email scopes, so each reply says who the user is.
        claims = base64.urlsafe_b64encode(json.dumps({"email": USER}).encode()).decode()
        return Response(self._refresh(form) | {"id_token": f"e30.{claims.rstrip('=')}.c2ln"})

    def _refresh(self, form: dict[str, str]) -> Json:
        if form.get("grant_type") != "refresh_token":
            raise oauth_error("unsupported_grant_type", "no such grant")
        if form.get("refresh_token") != self.refresh_token:
            raise oauth_error("invalid_grant", "the login was revoked")
        return self._issue(USER)

    def _verified(self, assertion: str) -> Json:
        header, claims, signature = map(decode, assertion.split("."))
        header, claims = json.loads(header), json.loads(claims)
        key = self.keys.get(claims["iss"])
        message = assertion.rpartition(".")[0].encode()
        if header["alg"] != "RS256" or not key or not key.signed(message, signature):
            raise oauth_error("invalid_grant", "the signature is not that account's")
        if claims["aud"] not in (f"{self.url}/token", "https://oauth2.googleapis.com/token"):
            raise oauth_error("invalid_grant", "wrong audience")
        if not claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3900:
            raise oauth_error("invalid_grant", "the assertion must be short-lived")
        return claims

    def _workforce(self, request: Request) -> Response:
        login = base64.b64encode(f"gcloud:{self.client_secret}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}":
            raise oauth_error("invalid_client", "no such client", 401)
        return Response(self._refresh(request.form))

    def _exchange(self, request: Request) -> Response:
        form = request.form
        expected = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": f"{TOKEN_TYPE}access_token",
            "audience": AUDIENCE,
        }
        if not expected.items() <= form.items() or not form.get("scope"):
            raise oauth_error("invalid_request", "a field is missing or wrong")
        given = (form.get("subject_token_type"), form.get("subject_token", "").strip())
        if given[0] == AWS_TOKEN_TYPE:
            subject = self._aws_caller(json.loads(unquote(given[1])))
        elif given == (f"{TOKEN_TYPE}jwt", self.subject_token):
            subject = "workload"
        else:
            raise oauth_error("invalid_grant", f"the provider did not issue {given[1]}")
        issued = self._issue(subject, form["scope"])
        return Response(issued | {"issued_token_type": expected["requested_token_type"]})

    def _aws_caller(self, signed: Json) -> str:
        """Google sends the signed request on to AWS."""
        headers = Message()
        for header in signed["headers"]:
            headers[header["key"]] = header["value"]
        url = urlsplit(signed["url"])
        request = Request(signed["method"], f"{url.path}?{url.query}", headers)
        is_for_us = headers["x-goog-cloud-target-resource"] == AUDIENCE
        is_for_sts = headers["host"] == url.netloc and "Action=GetCallerIdentity" in url.query
        if not (self.aws and is_for_us and is_for_sts):
            raise oauth_error("invalid_grant", "not a GetCallerIdentity for this pool")
        return self.aws.signer(request, "sts").name

    def _provider(self, request: Request) -> Response:
        """Somebody else's identity provider."""
        if request.headers["Metadata"] != "True":
            return Response("a header is missing", 400)
        return Response({"value": self.subject_token})

    def _impersonate(self, request: Request) -> Response:
        name = unquote(request.path).removeprefix("/v1/").removesuffix(":generateAccessToken")
        caller = self._valid(request.bearer, CLOUD_PLATFORM, "https://www.googleapis.com/auth/iam")
        body, account = request.json, caller.account
        if not body.get("scope") or not re.fullmatch(r"\d+s", body.get("lifetime", "3600s")):
            raise api_error(400, "INVALID_ARGUMENT", "bad scope or lifetime")
        for link in [*(body.get("delegates") or []), name]:
            if not link.startswith(ACCOUNTS):
                raise api_error(400, "INVALID_ARGUMENT", f"not a resource name: {link}")
            if self.trusts.get(link.removeprefix(ACCOUNTS)) != account:
                raise api_error(403, "PERMISSION_DENIED", "getAccessToken is denied")
            account = link.removeprefix(ACCOUNTS)
        text = self._issue(account, " ".join(body["scope"]))["access_token"]
        return Response({"accessToken": text, "expireTime": timestamp(time.time() + self.life)})

    def _metadata(self, request: Request) -> Response:
        flavor = {"Metadata-Flavor": "Google"}
        if request.headers["Metadata-Flavor"] != "Google":
            return Response("the Metadata-Flavor header is missing", 403, flavor)
        path = request.path.removeprefix("/computeMetadata/v1")
        if path == "/instance/service-accounts/default/token":
            return Response(self._issue(email("metadata")), 200, flavor)
        values: Json = {
            "/": "computeMetadata/\n",
            "/project/project-id": "acme-prod",
            "/instance/service-accounts/default/": {"email": email("metadata")},
            "/instance/service-accounts/default/email": email("metadata"),
        }
        return Response(values.get(path, ""), 200 if path in values else 404, flavor)
