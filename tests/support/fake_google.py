"""The Google Cloud services that moorage drives, on loopback, with a token endpoint."""

import json
from pathlib import Path

from support.fake_bigquery import BigQuery
from support.fake_dataflow import Dataflow
from support.fake_dataproc import DataprocBatches, DataprocJobs
from support.fake_google_protocol import PROJECT
from support.fake_service import Call, FakeService, Reply, error_reply

ACCESS_TOKEN = "not-a-real-access-token"


class FakeGoogle(FakeService):
    def __init__(self) -> None:
        super().__init__()
        self.bigquery, self.dataflow = BigQuery(self), Dataflow(self)
        self.offer(self.bigquery, DataprocJobs(self), DataprocBatches(self), self.dataflow)

    def environment(self, folder: Path) -> dict[str, str]:
        """Leaves a user's login in the folder."""
        login = {
            "type": "authorized_user",
            "client_id": "tests",
            "client_secret": "not-a-real-secret",
            "refresh_token": "not-a-real-refresh-token",
            "token_uri": f"{self.url}/token",
        }
        credentials = folder / "google.json"
        credentials.write_text(json.dumps(login))
        return {
            "GOOGLE_APPLICATION_CREDENTIALS": str(credentials),
            "GOOGLE_CLOUD_PROJECT": PROJECT,
            "NO_GCE_CHECK": "true",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_BIGQUERY": self.url,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_DATAPROC": self.url,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_DATAFLOW": self.url,
            # A call that ignored the overrides would end here, where nothing listens.
            "https_proxy": "http://127.0.0.1:1",
            "no_proxy": "127.0.0.1",
        }

    def sign_in(self, call: Call) -> Reply | None:
        if call.path == "/token":
            return Reply({"access_token": ACCESS_TOKEN, "expires_in": 3600, "token_type": "Bearer"})
        return Reply({"email": "etl@example.com"}) if call.path == "/tokeninfo" else None

    def reject(self, call: Call) -> Reply | None:
        if call.headers.get("authorization") == f"Bearer {ACCESS_TOKEN}":
            return None
        return error_reply(401, "UNAUTHENTICATED", "the request has no valid token")
