import hashlib
import json
import time

import pytest

from support.fake_aws import lose_request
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
from support.identity_aws import ACCOUNT, AwsIdentity, role_arn
from support.identity_server import timestamp
from support.product import EMR, REDSHIFT, eventually, gate

START_URL = "https://acme.localhost/start"


@pytest.fixture
def identity(moorage, aws):
    isolate(moorage)
    with AwsIdentity(aws.url) as server:
        moorage.env |= server.environment()
        yield server


@pytest.fixture
def give(moorage, identity):
    return Sources(moorage, identity)


class Sources:
    """Each of ORDER sets up credentials for a user or role that has the method's name."""

    ORDER = ("exported", "role", "web", "sso", "keys", "process", "login", "container", "instance")

    def __init__(self, moorage, identity):
        self.moorage, self.identity = moorage, identity
        self.sections = {}

    def __call__(self, *sources):
        for source in sources:
            getattr(self, source)()

    def section(self, title, **settings):
        self.sections.setdefault(title, {}).update(settings)
        lines = []
        for name, section in self.sections.items():
            lines += [f"[{name}]", *(f"{key} = {value}" for key, value in section.items())]
        self.moorage.write(".aws/config", "\n".join(lines))

    def profile(self, name="default", **settings):
        self.section(name if name == "default" else f"profile {name}", **settings)

    def process_output(self, keys):
        # Renamed into place, as moorage may run the process at any moment.
        draft = self.moorage.write(
            "draft", json.dumps({"Version": 1} | keys.document("SessionToken"))
        )
        return draft.rename(self.moorage.folder / f"{keys.name}.json")

    def sso_cache(self, key="acme", **changes):
        token = {
            "startUrl": START_URL,
            "region": "us-east-1",
            "accessToken": self.identity.sso_token,
            "expiresAt": timestamp(time.time() + 3600),
            "refreshToken": self.identity.sso_refresh_token,
            "registrationExpiresAt": timestamp(time.time() + 86400),
        }
        name = f".aws/sso/cache/{hashlib.sha1(key.encode()).hexdigest()}.json"
        text = json.dumps(token | self.identity.sso_client | changes)
        return self.moorage.write(name, text, 0o600)

    def exported(self):
        self.moorage.env |= self.identity.user("exported").environment()

    def role(self):
        self.identity.trusts["role"] = "base"
        self.profile("base", **self.identity.user("base").settings())
        self.profile(role_arn=role_arn("role"), source_profile="base")

    def web(self):
        self.identity.trusts["web"] = "web"
        path = self.moorage.write("web-token", self.identity.web_token)
        self.moorage.env["AWS_WEB_IDENTITY_TOKEN_FILE"] = str(path)
        self.moorage.env["AWS_ROLE_ARN"] = role_arn("web")

    def sso(self):
        self.section("sso-session acme", sso_start_url=START_URL, sso_region="us-east-1")
        self.profile(sso_session="acme", sso_account_id=ACCOUNT, sso_role_name="sso")
        self.sso_cache()

    def keys(self):
        settings = self.identity.user("keys").settings()
        lines = ["[default]", *(f"{name}={value}" for name, value in settings.items())]
        self.moorage.write(".aws/credentials", "\n".join(lines))

    def process(self):
        output = self.process_output(self.identity.session("process"))
        self.profile(credential_process=f"cat {output}")

    def login(self):
        output = self.process_output(self.identity.session("login"))
        script = f'#!/bin/sh\ntest "$1 $2" = "configure export-credentials" && cat {output}\n'
        command = self.moorage.write("bin/aws", script, 0o755)
        self.moorage.env["PATH"] = f"{command.parent}:{self.moorage.env['PATH']}"
        self.profile(login_session=f"arn:aws:iam::{ACCOUNT}:user/login")

    def container(self):
        path = self.moorage.write("pod-token", self.identity.container_token)
        self.moorage.env |= {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.identity.url}/v1/credentials",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(path),
        }

    def instance(self):
        self.moorage.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"{self.identity.url}/"
        unset(self.moorage, "AWS_EC2_METADATA_DISABLED")


def start_job(moorage):
    one_task(moorage, REDSHIFT)
    run = moorage.start_run()
    moorage.await_job("a")
    return run


def assert_ends_unharmed(moorage, aws, run):
    aws.jobs[0].finish()
    assert (run.wait(), len(aws.jobs), moorage.task("a")["attempt"]) == (0, 1, 1)


def leave_in_doubt(moorage, aws, impatient):
    aws.always("submit", lose_request)
    one_task(moorage, f"{REDSHIFT}, {impatient}")
    run = moorage.start_run()
    eventually(lambda: aws.count("submit"))
    run.crash()


@pytest.mark.parametrize("source", Sources.ORDER)
def test_each_source_wins_over_later_ones_and_leaks_nothing(moorage, aws, identity, give, source):
    give(*Sources.ORDER[Sources.ORDER.index(source) :])
    aws.job_seconds = 0
    one_task(moorage, EMR)
    said = moorage.run() + who(moorage, "aws")
    assert {keys.name for keys in identity.callers} == {source}
    assert f"/{source}" in said
    assert leaks(moorage, identity.secrets(), said) == []


def test_a_connections_profile_skips_the_environment(moorage, identity, give):
    give("exported", "web")
    give.profile("prod", region="eu-west-3", **identity.user("prod").settings())
    connect(moorage, warehouse={"profile": "prod"})
    assert "user/prod, from the profile prod" in who(moorage, "aws", "warehouse")
    assert "/eu-west-3/sts/" in identity.requests[0].headers["Authorization"]


def test_variables_choose_the_profile_and_its_files(moorage, identity, give):
    give("keys")
    keys = identity.user("chosen")
    moorage.write("etc/config", f"[profile p]\nendpoint_url = {identity.url}\nregion = eu-west-3")
    moorage.write(
        "etc/keys", f"[p]\naws_access_key_id={keys.id}\naws_secret_access_key={keys.secret}"
    )
    unset(moorage, "AWS_ENDPOINT_URL", "AWS_REGION")
    moorage.env |= {
        "AWS_PROFILE": "p",
        "AWS_CONFIG_FILE": "~/etc/config",
        "AWS_SHARED_CREDENTIALS_FILE": "etc/keys",
    }
    assert keys.arn in who(moorage, "aws")


def test_empty_variables_count_as_unset(moorage, give):
    give("keys")
    names = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "CA_BUNDLE")
    moorage.env |= {f"AWS_{name}": "" for name in names}
    assert "user/keys" in who(moorage, "aws")


@pytest.mark.parametrize("first", range(4))
def test_the_order_of_regions(moorage, identity, give, first):
    regions = ["eu-west-3", "eu-north-1", "us-east-2", "ap-south-1"]
    given = [None] * first + regions[first:]
    give("keys")
    give.profile(region=given[3])
    unset(moorage, "AWS_REGION")
    variables = {"AWS_REGION": given[1], "AWS_DEFAULT_REGION": given[2]}
    moorage.env |= {name: value for name, value in variables.items() if value}
    connect(moorage, c={"endpoint": identity.url} | ({"region": given[0]} if given[0] else {}))
    who(moorage, "aws", "c")
    assert f"/{regions[first]}/sts/" in identity.requests[0].headers["Authorization"]


@pytest.mark.parametrize("first", range(4))
def test_the_order_of_endpoints_holds_for_sts_and_sso(moorage, identity, give, first):
    urls = [None] * first + [identity.url] + [NOWHERE] * (3 - first)
    give("sso")
    give.sso_cache(expiresAt=timestamp(0))
    unset(moorage, "AWS_ENDPOINT_URL")
    services = ("sts", "sso", "sso_oidc")
    if urls[0]:
        moorage.env |= {f"AWS_ENDPOINT_URL_{name.upper()}": urls[0] for name in services}
    if urls[1]:
        moorage.env["AWS_ENDPOINT_URL"] = urls[1]
    if urls[2]:
        give.section("services local", **dict.fromkeys(services, f"\n  endpoint_url = {urls[2]}"))
        give.profile(services="local")
    give.profile(endpoint_url=urls[3])
    assert "assumed-role/sso/" in who(moorage, "aws")


def test_files_as_people_save_them(moorage, identity):
    identity.trusts["etl"] = "base"
    keys, stale = identity.user("base"), identity.user("stale")
    config = f"""\ufeff# Zürich's account
[profile other]
role_arn = {role_arn("other")}

[profile "my team"]   ; as the wizard wrote it
s3 =
    role_arn = nested
; role_arn = {role_arn("old")}
Role_Arn\t=\t{role_arn("etl")}\t
source_profile=base
[profile base]
aws_access_key_id = {stale.id}
aws_secret_access_key = {stale.secret}"""
    moorage.write(".aws/config", config.replace("\n", "\r\n"))
    moorage.write(
        ".aws/credentials",
        f"\ufeff[base]\r\n\r\naws_access_key_id = {keys.id}\r\naws_secret_access_key = {keys.secret}",
    )
    connect(moorage, c={"profile": "my team"})
    assert "assumed-role/etl/" in who(moorage, "aws", "c")


def test_a_chain_of_roles_sends_each_links_own_settings(moorage, identity, give):
    give("role")
    identity.trusts["team/far"] = "role"
    give.profile(duration_seconds=7200)
    far = {"external_id": "a+b=c/d:e", "role_session_name": "ann@acme", "duration_seconds": 900}
    give.profile("far", role_arn=role_arn("team/far"), source_profile="default", **far)
    moorage.env["AWS_PROFILE"] = "far"
    assert "assumed-role/far/ann@acme" in who(moorage, "aws")
    sent = [(call.get("ExternalId"), call["DurationSeconds"]) for call in identity.assumed]
    assert sent == [(None, "7200"), ("a+b=c/d:e", "900")]


@pytest.mark.parametrize("source", ["sso", "process"])
def test_any_profile_can_be_the_source_of_a_role(moorage, identity, give, source):
    give(source)
    identity.trusts["etl"] = source
    give.profile("etl", role_arn=role_arn("etl"), source_profile="default")
    moorage.env["AWS_PROFILE"] = "etl"
    assert "assumed-role/etl/" in who(moorage, "aws")


def test_a_profile_with_keys_can_be_its_own_source(moorage, identity, give):
    give("keys")
    identity.trusts["etl"] = "keys"
    give.profile(role_arn=role_arn("etl"), source_profile="default")
    assert "assumed-role/etl/" in who(moorage, "aws")


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Environment", "exported"),
        ("EcsContainer", "container"),
        ("Ec2InstanceMetadata", "instance"),
    ],
)
def test_credential_source_picks_one_source_among_several(moorage, identity, give, name, source):
    give("exported", "container", "instance")
    identity.trusts["etl"] = source
    give.profile("etl", role_arn=role_arn("etl"), credential_source=name)
    connect(moorage, c={"profile": "etl"})
    assert "assumed-role/etl/" in who(moorage, "aws", "c")


def test_a_profile_can_name_a_web_identity_token(moorage, identity, give):
    identity.trusts["ci"] = "web"
    path = moorage.write("token", f"{identity.web_token}\n")
    give.profile(role_arn=role_arn("ci"), web_identity_token_file=path, role_session_name="build")
    assert "assumed-role/ci/build" in who(moorage, "aws")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"source_profile": "loop"}, ["loop", "broken"]),
        ({"source_profile": "broken"}, ["broken"]),
        ({"source_profile": "absent"}, ["absent"]),
        ({}, ["source_profile"]),
        ({"credential_source": "Keychain"}, ["credential_source", "EcsContainer"]),
        ({"source_profile": "base", "mfa_serial": "phone"}, ["mfa_serial", "export"]),
        ({"source_profile": "base", "duration_seconds": "1h"}, ["DurationSeconds"]),
        ({"source_profile": "base"}, ["AccessDenied", "base may not assume 'etl' & knows it"]),
        ({"web_identity_token_file": "no-such-token"}, ["no-such-token"]),
    ],
    ids=lambda value: "-".join(value.values()) if isinstance(value, dict) else "",
)
def test_a_broken_role_is_explained_and_nothing_stands_in(moorage, identity, give, settings, words):
    give("instance")
    give.profile("base", **identity.user("base").settings())
    give.profile("loop", role_arn=role_arn("loop"), source_profile="broken")
    give.profile("broken", role_arn=role_arn("etl"), **settings)
    moorage.env["AWS_PROFILE"] = "broken"
    error = complaint(moorage, "aws")
    assert all(word in error for word in words), error
    assert not identity.asked("/latest/")


def test_a_misspelt_profile_does_not_fall_back_to_the_instances_role(moorage, give):
    give("keys", "instance")
    connect(moorage, c={"profile": "prdo"})
    assert "prdo" in complaint(moorage, "aws", "c")


def test_half_a_key_pair_does_not_fall_back_to_another_principal(moorage, give):
    give("exported", "keys")
    unset(moorage, "AWS_SECRET_ACCESS_KEY")
    assert "AWS_SECRET_ACCESS_KEY" in complaint(moorage, "aws")


def test_sso_settings_of_the_older_kind(moorage, give):
    give.profile(
        sso_start_url=START_URL, sso_region="us-east-1", sso_account_id=ACCOUNT, sso_role_name="A+B"
    )
    # The first version of the aws command ended its times this way.
    give.sso_cache(START_URL, expiresAt=timestamp(time.time() + 3600).replace("Z", "UTC"))
    assert "assumed-role/A+B/" in who(moorage, "aws")


def test_a_refreshed_sso_token_is_saved_for_the_next_command(moorage, identity, give):
    give("sso")
    cache = give.sso_cache(accessToken="old", expiresAt=timestamp(time.time() - 60))
    for _ in range(2):
        assert "assumed-role/sso/" in who(moorage, "aws")
    assert len(identity.asked("/token")) == 1
    saved = json.loads(cache.read_text())
    assert (saved["refreshToken"], saved["clientId"]) == (identity.sso_refresh_token, "cli")
    assert cache.stat().st_mode & 0o077 == 0


def test_an_sso_token_that_cannot_be_refreshed_is_used_to_its_end(moorage, give):
    give("sso")
    give.sso_cache(refreshToken="revoked", expiresAt=timestamp(time.time() + 240))
    assert "assumed-role/sso/" in who(moorage, "aws")


@pytest.mark.parametrize("trouble", ["missing", "truncated", "ended", "signed out"])
def test_a_lapsed_sso_login_says_how_to_log_in(moorage, give, trouble):
    give("sso")
    if trouble == "missing":
        give.sso_cache().unlink()
    elif trouble == "truncated":
        give.sso_cache().write_text('{"accessToken": "swordfish')
    elif trouble == "ended":
        give.sso_cache(expiresAt=timestamp(0), refreshToken="swordfish")
    else:
        give.sso_cache(accessToken="swordfish", refreshToken="swordfish")
    error = complaint(moorage, "aws")
    assert "aws sso login" in error
    assert "swordfish" not in error


def test_a_credential_process_is_split_into_words_and_may_chatter(moorage, identity, give):
    keys = identity.user("vault")
    script = (
        f'#!/bin/sh\necho unlocking >&2\ntest "$1" = "two words" && cat {give.process_output(keys)}'
    )
    path = moorage.write("my tools/vault", script, 0o755)
    give.profile(credential_process=f"\"{path}\" 'two words'")
    assert keys.arn in who(moorage, "aws")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo swordfish; echo the vault is sealed >&2; exit 3", "the vault is sealed"),
        ("""echo '{"Version": 1, "SecretAccessKey": "swordfish'""", "JSON"),
        ("""echo '{"Version": 1, "SecretAccessKey": "swordfish"}'""", "access key id"),
        (
            """echo '{"Version": 2, "AccessKeyId": "A", "SecretAccessKey": "swordfish"}'""",
            "Version",
        ),
    ],
    ids=["fails", "truncated", "no key", "later version"],
)
def test_a_broken_credential_process_is_explained_without_its_output(moorage, give, script, words):
    give.profile(credential_process=moorage.write("vault", f"#!/bin/sh\n{script}", 0o755))
    error = complaint(moorage, "aws")
    assert words in error
    assert "swordfish" not in error


def test_a_missing_credential_process_is_named(moorage, give):
    give.profile(credential_process="no-such-vault export")
    assert "no-such-vault" in complaint(moorage, "aws")


def test_a_slow_credential_process_holds_up_only_its_own_tasks(moorage, aws, identity, give):
    aws.job_seconds = 0
    give("exported")
    output = give.process_output(identity.session("slow"))
    script = f"#!/bin/sh\ncd {moorage.folder}\necho >> asked\n{gate()}\ncat {output}"
    give.profile("slow", credential_process=moorage.write("vault", script, 0o755))
    connect(moorage, slow={"profile": "slow"})
    moorage.flow(f"""
        tasks:
          a: {{{REDSHIFT}, connection: slow}}
          b: {{{EMR}, connection: slow}}
          local: {{run: '{gate("asked")}'}}
          other: {{{REDSHIFT}, needs: local}}
    """)
    run = moorage.start_run()
    moorage.await_task("other", "succeeded")
    assert len(aws.jobs) == 1
    moorage.open_gate()
    assert (run.wait(), len(aws.jobs), len(moorage.lines("asked"))) == (0, 3, 1)


def test_a_kill_does_not_wait_for_credentials_when_nothing_was_sent(moorage, aws, give):
    script = f"#!/bin/sh\ncd {moorage.folder}\necho > asked\n{gate()}"
    give.profile(credential_process=moorage.write("vault", script, 0o755))
    one_task(moorage, REDSHIFT)
    run = moorage.start_run()
    try:
        eventually(lambda: moorage.lines("asked"))
        moorage("kill", "r")
        assert (run.wait(), aws.calls) == (3, [])
    finally:
        moorage.open_gate()


def test_the_containers_token_can_be_in_a_variable(moorage, identity, give):
    give("container")
    unset(moorage, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
    moorage.env["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = identity.container_token
    assert "assumed-role/container/" in who(moorage, "aws")


@pytest.mark.parametrize("trouble", ["disabled", "no role"])
def test_an_instance_that_gives_no_keys_fails_the_task(moorage, aws, identity, give, trouble):
    give("instance")
    if trouble == "disabled":
        moorage.env["AWS_EC2_METADATA_DISABLED"] = "true"
    else:
        identity.instance_role = ""
    one_task(moorage, REDSHIFT)
    assert "no AWS credentials" in moorage.run(exits=1)
    assert (aws.calls, bool(identity.requests)) == ([], trouble == "no role")


def test_keys_with_long_to_live_are_fetched_once(moorage, aws, identity, give):
    give("role")
    run = start_job(moorage)
    eventually(lambda: aws.count("poll") >= 4)
    assert_ends_unharmed(moorage, aws, run)
    assert len(identity.assumed) == 1


@pytest.mark.parametrize("source", ["role", "sso"])
def test_keys_are_renewed_before_they_expire(moorage, aws, identity, give, source):
    identity.life = 6
    give(source)
    run = start_job(moorage)
    first = identity.callers[0]
    eventually(lambda: identity.callers[-1] is not first)
    assert first.issued + 1 < identity.callers[-1].issued < first.expires
    assert_ends_unharmed(moorage, aws, run)


@pytest.mark.parametrize("source", ["web", "sso", "container"])
def test_rejected_keys_are_renewed_from_files_read_afresh(moorage, aws, identity, give, source):
    give(source)
    run = start_job(moorage)
    identity.web_token = identity.container_token = identity.sso_token = "rotated"
    identity.expire_sessions()
    give(source)
    assert_ends_unharmed(moorage, aws, run)
    assert leaks(moorage, identity.secrets()) == []


def test_keys_that_another_tool_rewrites_are_picked_up(moorage, aws, identity, give):
    give.profile(**identity.session("etl").settings())
    run = start_job(moorage)
    identity.expire_sessions()
    await_status(moorage, "expired")
    give.profile(**identity.session("etl").settings())
    assert_ends_unharmed(moorage, aws, run)


def test_polls_wait_out_an_identity_service_that_is_down(moorage, aws, identity, give):
    give("role")
    run = start_job(moorage)
    identity.is_down = True
    identity.expire_sessions()
    await_status(moorage, "503")
    assert (moorage.states(), moorage.job_states("a")) == ({"a": "running"}, ["active"])
    identity.is_down = False
    assert_ends_unharmed(moorage, aws, run)


def test_keys_are_used_to_their_end_while_renewal_fails(moorage, aws, identity, give):
    identity.life = 7
    give("role")
    run = start_job(moorage)
    identity.is_down = True
    eventually(lambda: sum(b"AssumeRole" in request.body for request in identity.requests) > 1)
    assert_ends_unharmed(moorage, aws, run)


@pytest.mark.parametrize("source", ["role", "instance"])
def test_a_first_submit_waits_out_an_identity_service(moorage, aws, identity, give, source):
    give(source)
    identity.is_down = True
    one_task(moorage, REDSHIFT)
    run = moorage.start_run()
    await_status(moorage, "503")
    identity.is_down = False
    moorage.await_job("a")
    assert_ends_unharmed(moorage, aws, run)


def test_a_role_that_has_never_worked_fails_the_submit(moorage, aws, identity, give):
    give("role")
    identity.trusts.clear()
    one_task(moorage, REDSHIFT)
    assert "may not assume" in moorage.run(exits=1)
    assert aws.calls == []


def test_a_role_that_has_worked_makes_the_next_submit_wait(moorage, aws, identity, give):
    aws.job_seconds = 0
    give("role")
    moorage.flow(f"""
        tasks:
          a: {{{REDSHIFT}}}
          pause: {{needs: a, run: '{gate()}'}}
          b: {{needs: pause, {REDSHIFT}}}
    """)
    run = moorage.start_run()
    moorage.await_task("a", "succeeded")
    identity.trusts.clear()
    identity.expire_sessions()
    moorage.open_gate()
    await_status(moorage, "may not assume")
    identity.trusts["role"] = "base"
    assert (run.wait(), len(aws.jobs), moorage.task("b")["attempt"]) == (0, 2, 1)


def test_resume_with_fresh_keys_takes_the_run_over(moorage, aws, identity):
    moorage.env |= identity.session("etl").environment()
    start_job(moorage)
    identity.expire_sessions()
    await_status(moorage, "expired")
    moorage.env |= identity.session("etl").environment()
    assert_ends_unharmed(moorage, aws, moorage.start("resume", "r"))


@pytest.mark.parametrize("source", ["role", "sso", "process", "instance"])
def test_a_later_session_of_the_role_settles_a_doubt(
    moorage, aws, identity, give, impatient, source
):
    give(source)
    leave_in_doubt(moorage, aws, impatient)
    identity.expire_sessions()
    give(source)
    moorage("kill", "r")
    assert moorage.job_states("a") == ["abandoned"]


@pytest.mark.parametrize(("role", "state"), [("etl", "abandoned"), ("admin", "unknown")])
def test_exported_sessions_are_told_apart_by_role(moorage, aws, identity, impatient, role, state):
    moorage.env |= identity.session("etl").environment()
    leave_in_doubt(moorage, aws, impatient)
    moorage.env |= identity.session(role).environment()
    moorage("kill", "r", exits=4 if state == "unknown" else 0)
    assert moorage.job_states("a") == [state]


def test_a_profile_that_now_names_another_role_settles_nothing(
    moorage, aws, identity, give, impatient
):
    give("role")
    leave_in_doubt(moorage, aws, impatient)
    identity.trusts["other"] = "base"
    give.profile(role_arn=role_arn("other"))
    moorage("kill", "r", exits=4)
    assert moorage.job_states("a") == ["unknown"]


def test_a_token_that_sts_quotes_back_is_masked(moorage, identity, give):
    keys = identity.session("base")
    give.profile("base", **keys.settings() | {"aws_secret_access_key": "mistyped"})
    give.profile(role_arn=role_arn("etl"), source_profile="base")
    moorage.env["AWS_PROFILE"] = "base"
    said = complaint(moorage, "aws")
    unset(moorage, "AWS_PROFILE")
    one_task(moorage, REDSHIFT)
    said += moorage.run(exits=1)
    assert "SignatureDoesNotMatch" in said
    assert leaks(moorage, [keys.token], said) == []


def test_connections_test_reports_every_entry_even_after_one_fails(moorage, identity, give):
    give("exported")
    keys = identity.user("prod")
    give.profile("prod", **keys.settings())
    connect(moorage, broken={"profile": "absent"}, warehouse={"profile": "prod"})

    table = moorage("connections", "test", exits=1)
    rows = [line.split(maxsplit=2) for line in table.splitlines()]
    assert rows[0] == ["CONNECTION", "VENDOR", "WHO"]
    assert ["warehouse", "aws", f"{keys.arn}, from the profile prod"] in rows
    assert "user/exported" in table
    assert "absent" in table

    listed = json.loads(moorage("connections", "test", "--json", exits=1))
    assert [set(entry) for entry in listed] == [{"connection", "vendor", "who", "error"}] * 3
    assert [entry["connection"] for entry in listed if entry["error"]] == ["broken"]
    assert len(moorage.json("connections", "test", "warehouse")) == 1


def test_connections_test_refuses_a_name_that_is_not_there(moorage, identity):
    connect(moorage, warehouse={"profile": "prod"})
    assert "warehose" in moorage("connections", "test", "warehose", exits=2)
    assert identity.requests == []


def test_connections_test_does_not_wait_for_a_service_that_is_down(moorage, identity, give):
    give("role")
    identity.is_down = True
    assert "503" in complaint(moorage, "aws")
