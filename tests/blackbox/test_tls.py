"""Certificates and proxies."""

import json

import pytest

from support.fake_service import lose_request
from support.identity import NOWHERE, await_status, complaint, isolate, one_task, unset, who
from support.identity_aws import AwsIdentity
from support.identity_google import GoogleIdentity
from support.identity_keys import Authority
from support.identity_kubernetes import KubernetesIdentity
from support.identity_proxy import Proxy
from support.product import REDSHIFT

QUERY = "uses: gcp/bigquery, with: {location: EU, sql: CALL load()}"
BUNDLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def proxy():
    with Proxy() as server:
        yield server


@pytest.fixture
def aws_front(moorage, aws, authority):
    isolate(moorage)
    with AwsIdentity(aws.url, authority.server()) as front:
        moorage.env |= front.environment() | front.user("ann").environment()
        yield front


@pytest.fixture
def gcp_front(moorage, google, authority):
    isolate(moorage)
    with GoogleIdentity(google.url, authority.server()) as front:
        login = moorage.write("google.json", json.dumps(front.login()))
        moorage.env |= front.environment() | {"GOOGLE_APPLICATION_CREDENTIALS": str(login)}
        yield front


@pytest.fixture
def kubernetes_front(moorage, authority):
    isolate(moorage)
    with KubernetesIdentity(NOWHERE, authority.server()) as front:
        moorage.write(
            ".kube/config",
            f"""
            current-context: prod
            contexts: [{{name: prod, context: {{cluster: c, user: u}}}}]
            clusters: [{{name: c, cluster: {{server: "{front.url}"}}}}]
            users: [{{name: u, user: {{token: "{front.token("ann")}"}}}}]
            """,
        )
        yield front


@pytest.fixture(params=["aws", "gcp", "kubernetes"])
def vendor(request):
    return request.param


@pytest.fixture
def front(request, vendor):
    return request.getfixturevalue(f"{vendor}_front")


def trust(moorage, authority):
    moorage.env["SSL_CERT_FILE"] = str(authority.certificate)


def use_proxies(moorage, **variables):
    unset(moorage, "https_proxy", "no_proxy")
    moorage.env |= variables


def test_a_server_that_nobody_vouches_for_is_sent_nothing(moorage, vendor, front):
    assert "certificate" in complaint(moorage, vendor)
    assert front.requests == []


def test_a_certificate_for_another_name_is_refused(moorage, vendor, front, authority):
    front.tls = authority.server("other.localhost")
    trust(moorage, authority)
    assert "certificate" in complaint(moorage, vendor)
    assert front.requests == []


@pytest.mark.parametrize("first", BUNDLES)
def test_only_the_first_bundle_counts(moorage, vendor, front, authority, stranger, first):
    later = BUNDLES[BUNDLES.index(first) :]
    moorage.env |= dict.fromkeys(later, str(authority.certificate))
    moorage.env[first] = str(stranger.certificate)
    assert "certificate" in complaint(moorage, vendor)
    moorage.env |= dict.fromkeys(later, str(stranger.certificate))
    moorage.env[first] = str(authority.certificate)
    assert "ann" in who(moorage, vendor)


def test_an_empty_variable_does_not_turn_verification_off(moorage, aws_front):
    moorage.env |= dict.fromkeys([*BUNDLES, "AWS_CA_BUNDLE"], "")
    assert "certificate" in complaint(moorage, "aws")
    assert aws_front.requests == []


def test_awss_own_settings_come_before_the_common_ones(moorage, aws_front, authority, stranger):
    moorage.env["REQUESTS_CA_BUNDLE"] = str(stranger.certificate)
    moorage.write(".aws/config", f"[default]\nca_bundle = {authority.certificate}")
    assert "ann" in who(moorage, "aws")
    moorage.write(".aws/config", f"[default]\nca_bundle = {stranger.certificate}")
    moorage.env["AWS_CA_BUNDLE"] = str(authority.certificate)
    assert "ann" in who(moorage, "aws")


def test_a_bundle_may_have_comments_and_several_certificates(
    moorage, aws_front, authority, stranger
):
    text = "".join(f"# Issuer\n{each.certificate.read_text()}\n" for each in (stranger, authority))
    moorage.env["AWS_CA_BUNDLE"] = str(moorage.write("my bundle.pem", text.replace("\n", "\r\n")))
    assert "ann" in who(moorage, "aws")


@pytest.mark.parametrize("text", [None, "not a certificate"])
def test_a_broken_bundle_is_named_and_no_other_stands_in(moorage, aws_front, authority, text):
    trust(moorage, authority)
    if text:
        moorage.write("corporate.pem", text)
    moorage.env["REQUESTS_CA_BUNDLE"] = str(moorage.folder / "corporate.pem")
    assert "corporate.pem" in complaint(moorage, "aws")
    assert aws_front.requests == []


def test_a_job_waits_out_a_certificate_that_goes_wrong(
    moorage, aws, aws_front, authority, stranger
):
    trust(moorage, authority)
    one_task(moorage, REDSHIFT)
    run = moorage.start_run()
    moorage.await_job("a")
    aws_front.tls = stranger.server()
    # Hanging up makes moorage shake hands again.
    aws.always("poll", lose_request)
    await_status(moorage, "certificate")
    aws_front.tls = authority.server()
    aws.heal()
    aws.jobs[0].finish()
    assert (run.wait(), len(aws.jobs), moorage.task("a")["attempt"]) == (0, 1, 1)


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "all_proxy"])
def test_calls_go_through_the_proxy(moorage, vendor, front, authority, proxy, variable):
    trust(moorage, authority)
    use_proxies(moorage, http_proxy=NOWHERE, **{variable: proxy.url})
    assert "ann" in who(moorage, vendor)
    assert set(proxy.tunnels) == {front.host}


def test_a_proxy_changes_nothing_about_verification(moorage, aws_front, proxy):
    use_proxies(moorage, https_proxy=proxy.url)
    assert "certificate" in complaint(moorage, "aws")
    assert proxy.tunnels
    assert aws_front.requests == []


@pytest.mark.parametrize("hosts", ["127.0.0.1", "*", ".localhost, 127.0.0.1"])
def test_no_proxy_goes_round_it(moorage, aws_front, authority, proxy, hosts):
    trust(moorage, authority)
    use_proxies(moorage, https_proxy=proxy.url, no_proxy=hosts)
    assert "ann" in who(moorage, "aws")
    assert proxy.tunnels == []


def test_a_proxys_password_is_sent_to_it_alone_and_never_shown(
    moorage, aws_front, authority, proxy
):
    trust(moorage, authority)
    use_proxies(moorage, https_proxy=f"http://ann:swordfish%40@{proxy.host}")
    proxy.login = "ann:another"
    error = complaint(moorage, "aws")
    assert "407" in error
    assert "swordfish" not in error
    proxy.login = "ann:swordfish@"
    assert "ann" in who(moorage, "aws")
    assert "Proxy-Authorization" not in aws_front.requests[0].headers


def test_a_submit_waits_for_a_proxy_and_is_never_in_doubt(
    moorage, aws, aws_front, authority, proxy
):
    trust(moorage, authority)
    use_proxies(moorage, https_proxy=proxy.url)
    proxy.is_down = True
    one_task(moorage, REDSHIFT)
    run = moorage.start_run()
    await_status(moorage, "503")
    # A doubt would hold the kill up until `settle` had passed, and a search had got through.
    moorage("kill", "r")
    assert (run.wait(), aws.calls) == (3, [])


@pytest.mark.parametrize("source", ["container", "instance"])
def test_aws_metadata_is_not_asked_for_through_a_proxy(moorage, aws, proxy, source):
    isolate(moorage)
    use_proxies(moorage, http_proxy=proxy.url, all_proxy=proxy.url)
    aws.job_seconds = 0
    with AwsIdentity(aws.url) as identity:
        moorage.env |= identity.environment()
        if source == "container":
            moorage.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{identity.url}/v1/credentials"
            moorage.env["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = identity.container_token
        else:
            moorage.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = identity.url
            unset(moorage, "AWS_EC2_METADATA_DISABLED")
        one_task(moorage, REDSHIFT)
        moorage.run()
    assert {request.path for request in proxy.requests} == {"/"}


def test_googles_metadata_is_not_asked_for_through_a_proxy(moorage, google, proxy):
    isolate(moorage)
    use_proxies(moorage, http_proxy=proxy.url, all_proxy=proxy.url)
    google.job_seconds = 0
    with GoogleIdentity(google.url) as identity:
        moorage.env |= identity.environment() | {"GCE_METADATA_HOST": identity.host}
        unset(moorage, "NO_GCE_CHECK")
        one_task(moorage, QUERY)
        moorage.run()
    assert {request.path.split("/")[1] for request in proxy.requests} == {"bigquery"}
