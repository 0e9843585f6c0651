"""The AWS services that moorage drives, on loopback."""

from urllib.parse import parse_qs

from support.fake_athena import Athena
from support.fake_emr import EmrOnEks, EmrServerless, EmrSteps
from support.fake_glue import Glue
from support.fake_redshift import Redshift
from support.fake_service import (
    Call,
    FakeService,
    Hold,
    Reply,
    error,
    error_reply,
    lose_reply,
    lose_request,
)

__all__ = ["FakeAws", "Hold", "Reply", "error", "error_reply", "lose_reply", "lose_request"]

IDENTITY = """<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
  <GetCallerIdentityResult>
    <Arn>arn:aws:sts::123456789012:assumed-role/etl/tests</Arn>
    <UserId>AROAEXAMPLE:tests</UserId>
    <Account>123456789012</Account>
  </GetCallerIdentityResult>
</GetCallerIdentityResponse>"""


class FakeAws(FakeService):
    def __init__(self) -> None:
        super().__init__()
        self.rejected_keys: dict[str, Reply] = {}
        self.emr, self.glue = EmrServerless(self), Glue(self)
        self.offer(
            Redshift(self), self.emr, EmrOnEks(self), EmrSteps(self), self.glue, Athena(self)
        )

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
            "AWS_SECRET_ACCESS_KEY": "not-a-real-key",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def sign_in(self, call: Call) -> Reply | None:
        is_form = call.headers.get("content-type", "").startswith("application/x-www-form")
        if is_form and parse_qs(call.raw.decode()).get("Action") == ["GetCallerIdentity"]:
            return Reply(IDENTITY, headers={"Content-Type": "text/xml"})
        return None

    def reject(self, call: Call) -> Reply | None:
        for key, rejection in self.rejected_keys.items():
            if f"Credential={key}/" in call.headers["authorization"]:
                return rejection
        return None
