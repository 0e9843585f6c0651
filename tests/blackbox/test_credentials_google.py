import json
import time

import pytest

from support.fake_service import lose_request
from support.identity import (
    NOWHERE,
    await_status,
    complaint,
    connect,
    isolate,
    leaks,
    one_task,
    unset,
    who,
)
from support.identity_aws import INSTANCE_ROLES, AwsIdentity
from support.identity_google import (
    ACCOUNTS,
    AUDIENCE,
    AWS_TOKEN_TYPE,
    TOKEN_TYPE,
    USER,
    GoogleIdentity,
    email,
)
from support.identity_keys import RsaKey
from support.product import eventually

VENDOR = "gcp"
QUERY = "uses: gcp/bigquery, with: {location: EU, sql: CALL load()}"
GCLOUD_FILE = "application_default_credentials.json"


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return RsaKey(tmp_path_factory.mktemp("key"))


@pytest.fixture
def identity(moorage, google):
    isolate(moorage)
    with GoogleIdentity(google.url) as server:
        moorage.env |= server.environment()
        yield server


@pytest.fixture
def files(moorage, identity, key):
    return Files(moorage, identity, key)


class Files:
    """Each kind of credentials file."""

    def __init__(self, moorage, identity, key):
        self.moorage, self.identity, self.key = moorage, identity, key

    def use(self, kind, **changes):
        path = self.save("google.json", getattr(self, kind)() | changes)
        self.moorage.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
        return path

    def save(self, name, content):
        return self.moorage.write(name, json.dumps(content, indent=2))

    def service_account(self, name="robot"):
        self.identity.keys[email(name)] = self.key
        return {
            "type": "service_account",
            "project_id": "acme-prod",
            "private_key_id": "0123abcd",
            "private_key": self.key.private,
            "client_email": email(name),
            "token_uri": f"{self.identity.url}/token",
        }

    def user(self):
        return self.identity.login()

    def workforce(self):
        login = self.user() | {"type": "external_account_authorized_user", "audience": AUDIENCE}
        del login["token_uri"]
        return login | {"token_url": f"{self.identity.url}/v1/oauthtoken"}

    def impersonated(self):
        self.identity.trusts |= {email("middle"): USER, email("etl"): email("middle")}
        return {
            "type": "impersonated_service_account",
            "source_credentials": self.user(),
            "delegates": [ACCOUNTS + email("middle")],
            "service_account_impersonation_url": self.identity.impersonation_url(email("etl")),
        }

    def external(self, **source):
        return {
            "type": "external_account",
            "audience": AUDIENCE,
            "subject_token_type": f"{TOKEN_TYPE}jwt",
            "token_url": f"{self.identity.url}/v1/token",
            "credential_source": source,
        }

    def text_file(self):
        return self.external(file=str(self.moorage.write("oidc", self.identity.subject_token)))

    def json_file(self):
        path = self.save("oidc", {"id": self.identity.subject_token})
        return self.external(
            file=str(path), format={"type": "json", "subject_token_field_name": "id"}
        )

    def url(self):
        return self.external(
            url=f"{self.identity.url}/provider?audience=ci",
            headers={"Metadata": "True"},
            format={"type": "json", "subject_token_field_name": "value"},
        )

    def program(self):
        self.program_says(
            success=True,
            token_type=f"{TOKEN_TYPE}id_token",
            id_token=self.identity.subject_token,
            expiration_time=int(time.time()) + 3600,
        )
        folder = self.moorage.folder
        script = f'#!/bin/sh\ncd {folder}\nenv > asked\ntest "$1" = --quiet && cat said.json'
        self.moorage.env["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
        command = f"{self.moorage.write('provider', script, 0o755)} --quiet"
        return self.external(executable={"command": command, "timeout_millis": 60000})

    def program_says(self, **fields):
        self.save("said.json", {"version": 1} | fields)

    def federated_robot(self):
        self.identity.trusts[email("etl")] = "workload"
        url = self.identity.impersonation_url(email("etl"))
        return self.text_file() | {"service_account_impersonation_url": url}


def offer_metadata(moorage, identity):
    moorage.env["GCE_METADATA_HOST"] = identity.host
    unset(moorage, "NO_GCE_CHECK")


def give(files, kind):
    if kind == "metadata":
        offer_metadata(files.moorage, files.identity)
    else:
        files.use(kind)


def run_query(moorage, google, task=QUERY):
    google.job_seconds = 0
    one_task(moorage, task)
    return moorage.run()


def start_job(moorage):
    one_task(moorage, QUERY)
    run = moorage.start_run()
    moorage.await_job("a")
    return run


def assert_ends_unharmed(moorage, google, run):
    google.jobs[0].finish()
    assert (run.wait(), len(google.jobs), moorage.task("a")["attempt"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("kind", "account"),
    [
        ("service_account", email("robot")),
        ("user", USER),
        ("workforce", USER),
        ("impersonated", email("etl")),
        ("text_file", "workload"),
        ("json_file", "workload"),
        ("url", "workload"),
        ("program", "workload"),
        ("federated_robot", email("etl")),
        ("metadata", email("metadata")),
    ],
)
def test_each_source_runs_a_job_and_leaks_nothing(moorage, google, identity, files, kind, account):
    give(files, kind)
    said = run_query(moorage, google) + moorage("connections", "test")
    assert {token.account for token in identity.callers} == {account}
    assert leaks(moorage, identity.secrets(), said) == []


@pytest.mark.parametrize(
    ("kind", "account"),
    [("user", USER), ("impersonated", email("etl")), ("federated_robot", email("etl"))],
)
def test_connections_test_names_the_account(moorage, files, kind, account):
    files.use(kind)
    assert account in who(moorage, VENDOR)


ORDER = ["connection", "variable", "moved", "gcloud", "metadata"]


@pytest.mark.parametrize("first", ORDER)
def test_the_order_of_sources(moorage, identity, files, first):
    def saved(name, path):
        is_given = ORDER.index(name) >= ORDER.index(first)
        return is_given and files.save(path, files.service_account(name))

    offer_metadata(moorage, identity)
    saved("gcloud", f".config/gcloud/{GCLOUD_FILE}")
    if path := saved("moved", f"sdk/{GCLOUD_FILE}"):
        moorage.env["CLOUDSDK_CONFIG"] = str(path.parent)
    if path := saved("variable", "variable.json"):
        moorage.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
    path = saved("connection", "connection.json")
    connect(moorage, c={"project": "acme-prod"} | ({"credentials": str(path)} if path else {}))
    assert email(first) in who(moorage, VENDOR, "c")


def test_no_gce_check_keeps_moorage_from_the_metadata_server(moorage, identity):
    moorage.env["GCE_METADATA_HOST"] = identity.host
    one_task(moorage, QUERY)
    assert "no Google credentials" in moorage.run(exits=1)
    assert identity.requests == []


@pytest.mark.parametrize("kind", ["service_account", "user", "text_file", "metadata"])
def test_a_connection_can_impersonate_from_any_source(moorage, google, identity, files, kind):
    give(files, kind)
    source = {"service_account": email("robot"), "user": USER, "text_file": "workload"}
    identity.trusts[email("etl")] = source.get(kind, email("metadata"))
    connect(moorage, lake={"impersonate": email("etl")})
    run_query(moorage, google, f"{QUERY}, connection: lake")
    assert {token.account for token in identity.callers} == {email("etl")}


def test_a_refused_impersonation_does_not_fall_back_to_the_source(moorage, google, files):
    files.use("user")
    connect(moorage, lake={"impersonate": email("etl")})
    one_task(moorage, f"{QUERY}, connection: lake")
    assert "getAccessToken is denied" in moorage.run(exits=1)
    assert google.calls == []


@pytest.mark.parametrize("source", ["exported", "instance"])
def test_an_aws_role_can_be_exchanged_for_a_token(moorage, google, identity, files, source):
    with AwsIdentity(NOWHERE) as aws:
        identity.aws = aws
        moorage.env |= aws.environment()
        if source == "exported":
            moorage.env |= aws.session("exported").environment()
        else:
            moorage.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = aws.url
            unset(moorage, "AWS_EC2_METADATA_DISABLED")
        from_aws = {
            "environment_id": "aws1",
            "region_url": f"{aws.url}/latest/meta-data/placement/availability-zone",
            "url": aws.url + INSTANCE_ROLES.rstrip("/"),
            "imdsv2_session_token_url": f"{aws.url}/latest/api/token",
            # It is signed, and never called.
            "regional_cred_verification_url": (
                "https://sts.{region}.localhost?Action=GetCallerIdentity&Version=2011-06-15"
            ),
        }
        files.use("external", subject_token_type=AWS_TOKEN_TYPE, credential_source=from_aws)
        run_query(moorage, google)
    assert {token.account for token in identity.callers} == {source}
    assert "sts.eu-west-1.localhost" in identity.asked("/v1/token")[0].form["subject_token"]
    assert leaks(moorage, aws.secrets()) == []


def test_a_program_runs_only_when_allowed_and_is_told_the_audience(moorage, files):
    files.use("program")
    allow = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
    unset(moorage, allow)
    assert allow in complaint(moorage, VENDOR)
    assert moorage.lines("asked") == []

    moorage.env[allow] = "1"
    who(moorage, VENDOR)
    told = {"AUDIENCE": AUDIENCE, "TOKEN_TYPE": f"{TOKEN_TYPE}jwt", "INTERACTIVE": "0"}
    expected = {f"GOOGLE_EXTERNAL_ACCOUNT_{name}={value}" for name, value in told.items()}
    assert expected - set(moorage.lines("asked")) == set()


def test_a_programs_refusal_is_passed_on(moorage, files):
    files.use("program")
    files.program_says(success=False, code="401", message="touch your security key")
    assert "touch your security key" in complaint(moorage, VENDOR)


PROJECTS = ["task", "connection", "variable", "gcloud", "project_id", "quota_project_id"]


@pytest.mark.parametrize("first", PROJECTS)
def test_the_order_of_projects(moorage, google, files, first):
    later = PROJECTS[PROJECTS.index(first) :]
    value = dict.fromkeys(later, "wrong") | {first: "acme-prod"}

    def given(**places):
        return {name: value[place] for name, place in places.items() if place in value}

    unset(moorage, "GOOGLE_CLOUD_PROJECT")
    moorage.env |= given(GOOGLE_CLOUD_PROJECT="variable", CLOUDSDK_CORE_PROJECT="gcloud")
    files.use("user", **given(project_id="project_id", quota_project_id="quota_project_id"))
    connect(moorage, c={"region": "EU"} | given(project="connection"))
    request = json.dumps({"sql": "CALL load()"} | given(projectId="task"))
    run_query(moorage, google, f"uses: gcp/bigquery, connection: c, with: {request}")
    assert (google.calls[0].path, google.jobs[0].place) == (
        "/bigquery/v2/projects/acme-prod/jobs",
        "EU",
    )


def test_a_missing_project_fails_the_task_and_sends_nothing(moorage, google, files):
    files.use("user")
    unset(moorage, "GOOGLE_CLOUD_PROJECT")
    one_task(moorage, QUERY)
    assert "project" in moorage.run(exits=1)
    assert google.calls == []


@pytest.mark.parametrize(
    ("in_file", "variable", "sent"), [("", "", None), ("a", "", "a"), ("a", "b", "b")]
)
def test_the_quota_project(moorage, google, files, in_file, variable, sent):
    files.use("user", **({"quota_project_id": in_file} if in_file else {}))
    moorage.env["GOOGLE_CLOUD_QUOTA_PROJECT"] = variable
    run_query(moorage, google)
    assert {call.headers.get("x-goog-user-project") for call in google.calls} == {sent}


def test_a_connections_endpoint_wins_over_the_variables(moorage, google, identity, files):
    files.use("user")
    moorage.env["CLOUDSDK_API_ENDPOINT_OVERRIDES_BIGQUERY"] = NOWHERE
    connect(moorage, c={"endpoint": identity.url})
    run_query(moorage, google, f"{QUERY}, connection: c")
    assert len(google.jobs) == 1


@pytest.mark.parametrize("has_file", [False, True])
def test_the_emulator_gets_credentials_only_from_a_file(moorage, google, identity, files, has_file):
    unset(moorage, "CLOUDSDK_API_ENDPOINT_OVERRIDES_BIGQUERY")
    moorage.env["BIGQUERY_EMULATOR_HOST"] = identity.url
    offer_metadata(moorage, identity)
    if has_file:
        files.use("user")
    one_task(moorage, QUERY)
    moorage.start_run()
    submit = eventually(lambda: identity.asked("/bigquery/"))[0]
    assert ("Authorization" in submit.headers) == has_file


def test_a_file_saved_on_windows_and_named_from_the_home_folder(moorage, files):
    content = files.service_account()
    content["private_key"] = content["private_key"].replace("\n", "\r\n")
    moorage.write(
        "clés/my key.json", "\ufeff" + json.dumps(content, indent=2).replace("\n", "\r\n")
    )
    connect(moorage, c={"credentials": "~/clés/my key.json"})
    assert email("robot") in who(moorage, VENDOR, "c")


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("user", {"type": "api_key"}, "api_key"),
        ("user", {"refresh_token": None}, "refresh_token"),
        ("user", {"refresh_token": "swordfish"}, "the login was revoked"),
        ("service_account", {"private_key": "swordfish"}, "private_key"),
        ("service_account", {"private_key": ["swordfish"]}, "private_key"),
        ("service_account", {"client_email": email("gone")}, "not that account's"),
        ("impersonated", {"source_credentials": None}, "source_credentials"),
        ("external", {}, "credential_source"),
        ("external", {"credential_source": {"file": "no-such-token"}}, "no-such-token"),
    ],
)
def test_a_broken_file_is_explained_without_its_secrets(moorage, files, kind, changes, words):
    files.use(kind, **changes)
    error = complaint(moorage, VENDOR)
    assert words in error
    assert "swordfish" not in error


@pytest.mark.parametrize(
    "text", [None, "", "[]", '{"type": "authorized_user", "refresh_token": "swordfish']
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_stands_in(moorage, identity, files, text):
    offer_metadata(moorage, identity)
    path = files.use("user")
    if text is None:
        path.unlink()
    else:
        path.write_text(text)
    error = complaint(moorage, VENDOR)
    assert "google.json" in error
    assert "swordfish" not in error
    assert identity.tokens == []


def test_a_subject_token_that_google_quotes_back_is_masked(moorage, files):
    files.use("text_file")
    moorage.write("oidc", "header.swordfish.signature")
    error = complaint(moorage, VENDOR)
    assert "did not issue" in error
    assert "swordfish" not in error


def test_a_token_with_long_to_live_is_fetched_once(moorage, google, identity, files):
    files.use("service_account")
    run = start_job(moorage)
    eventually(lambda: google.count("poll") >= 4)
    assert_ends_unharmed(moorage, google, run)
    assert len(identity.tokens) == 1


@pytest.mark.parametrize("kind", ["user", "federated_robot"])
def test_a_token_is_renewed_before_it_expires(moorage, google, identity, files, kind):
    identity.life = 6
    files.use(kind)
    run = start_job(moorage)
    first = identity.callers[0]
    eventually(lambda: identity.callers[-1] is not first)
    assert 1 < identity.callers[-1].issued - first.issued < first.life
    assert_ends_unharmed(moorage, google, run)


@pytest.mark.parametrize("kind", ["impersonated", "text_file"])
def test_a_rejected_token_is_renewed_from_files_read_afresh(moorage, google, identity, files, kind):
    give(files, kind)
    run = start_job(moorage)
    identity.subject_token = identity.refresh_token = "rotated"
    give(files, kind)
    identity.expire_tokens()
    assert_ends_unharmed(moorage, google, run)
    assert leaks(moorage, identity.secrets()) == []


def test_polls_wait_out_a_token_server_that_is_down(moorage, google, identity, files):
    files.use("service_account")
    run = start_job(moorage)
    identity.is_down = True
    identity.expire_tokens()
    await_status(moorage, "503")
    assert (moorage.states(), moorage.job_states("a")) == ({"a": "running"}, ["active"])
    assert leaks(moorage, identity.secrets()) == []
    identity.is_down = False
    assert_ends_unharmed(moorage, google, run)


@pytest.mark.parametrize("kind", ["user", "metadata"])
def test_a_first_submit_waits_out_a_token_server(moorage, google, identity, files, kind):
    give(files, kind)
    identity.is_down = True
    one_task(moorage, QUERY)
    run = moorage.start_run()
    await_status(moorage, "503")
    identity.is_down = False
    moorage.await_job("a")
    assert_ends_unharmed(moorage, google, run)


def test_a_revoked_login_waits_for_a_resume_with_better_credentials(
    moorage, google, identity, files
):
    files.use("user")
    start_job(moorage)
    identity.refresh_token = "another"
    identity.expire_tokens()
    await_status(moorage, "the login was revoked")
    better = files.save("robot.json", files.service_account())
    moorage.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(better)
    assert_ends_unharmed(moorage, google, moorage.start("resume", "r"))


@pytest.mark.parametrize(("name", "state"), [("robot", "abandoned"), ("other", "unknown")])
def test_only_the_account_that_sent_a_request_can_say_it_never_came(
    moorage, google, files, impatient, name, state
):
    files.use("service_account")
    google.always("submit", lose_request)
    # With no location, BigQuery can be searched only for the caller's own jobs.
    one_task(moorage, f"uses: gcp/bigquery, with: {{sql: CALL load()}}, {impatient}")
    run = moorage.start_run()
    eventually(lambda: google.count("submit"))
    run.crash()
    files.use("service_account", **files.service_account(name) | {"private_key_id": "rotated"})
    moorage("kill", "r", exits=4 if state == "unknown" else 0)
    assert moorage.job_states("a") == [state]
