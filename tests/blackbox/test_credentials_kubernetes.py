import base64
import json
import subprocess
import textwrap
import time

import pytest

from support.identity import await_status, complaint, connect, isolate, leaks, one_task, unset, who
from support.identity_keys import Authority
from support.identity_kubernetes import KubernetesIdentity
from support.identity_proxy import Proxy
from support.identity_server import timestamp
from support.product import BINARY, PATIENCE, eventually, gate

VENDOR = "kubernetes"
JOB = "uses: kubernetes, with: {image: busybox}"
EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def server(moorage, kubernetes, authority):
    isolate(moorage)
    with KubernetesIdentity(kubernetes.url, authority.server()) as front:
        yield front


@pytest.fixture
def config(moorage, server, authority):
    return Kubeconfig(moorage, server, authority)


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


class Kubeconfig:
    """Each method after `save` gives a kind of user, who has the method's name."""

    def __init__(self, moorage, server, authority):
        self.moorage, self.server, self.authority = moorage, server, authority
        self.cluster = {
            "server": server.url,
            "certificate-authority-data": encoded(authority.certificate),
        }

    def whole(self, user, **context):
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "prod",
            "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"} | context}],
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "u", "user": user}],
        }

    def replace(self, name, text, mode=0o644):
        # Renamed into place, as moorage may read it at any moment.
        path = self.moorage.folder / name
        return self.moorage.write(f"{name}.draft", text, mode).rename(path)

    def save(self, user, name=".kube/config", **context):
        return self.replace(name, json.dumps(self.whole(user, **context)))

    def token(self, name="token"):
        return {"token": self.server.token(name)}

    def token_file(self):
        return {"tokenFile": str(self.replace("token", self.server.token("token_file") + "\n"))}

    def certificate(self):
        pair = self.authority.issue("certificate")
        return {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}

    def certificate_data(self):
        pair = self.authority.issue("certificate_data")
        return {
            "client-certificate-data": encoded(pair.certificate),
            "client-key-data": encoded(pair.key),
        }

    def plugin(self, first="", **status):
        credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential"}
        status = status or {"token": self.server.token("plugin")}
        self.replace("credential.json", json.dumps(credential | {"status": status}))
        script = f"#!/bin/sh\ncd {self.moorage.folder}\necho >> asked\n{first}\ncat credential.json"
        command = self.moorage.folder / "login"
        if not command.exists():
            self.moorage.write("login", script, 0o755)
        plugin = {"apiVersion": EXEC_VERSION, "command": str(command), "interactiveMode": "Never"}
        return {"exec": plugin}

    def plugin_certificate(self):
        pair = self.authority.issue("plugin_certificate")
        return self.plugin(
            clientCertificateData=pair.certificate.read_text(), clientKeyData=pair.key.read_text()
        )


def run_job(moorage, kubernetes, task=JOB):
    kubernetes.job_seconds = 0
    one_task(moorage, task)
    return moorage.run()


def start_job(moorage):
    one_task(moorage, JOB)
    run = moorage.start_run()
    moorage.await_job("a")
    return run


def assert_ends_unharmed(moorage, kubernetes, run):
    kubernetes.jobs[0].finish()
    assert (run.wait(), len(kubernetes.jobs), moorage.task("a")["attempt"]) == (0, 1, 1)


@pytest.mark.parametrize(
    "kind",
    ["token", "token_file", "certificate", "certificate_data", "plugin", "plugin_certificate"],
)
def test_each_kind_of_user_runs_a_job_and_leaks_nothing(moorage, kubernetes, server, config, kind):
    config.save(getattr(config, kind)())
    said = run_job(moorage, kubernetes) + who(moorage, VENDOR)
    assert set(server.callers) == {kind}
    assert kind in said
    secrets = server.tokens
    if "certificate" in kind:
        key = config.authority.issue(kind).key
        secrets = [key.read_text().splitlines()[2], encoded(key)]
    assert leaks(moorage, secrets, said) == []


@pytest.mark.parametrize("first", ["connection", "variable", "home"])
def test_the_order_of_kubeconfigs(moorage, config, first):
    config.save(config.token("from-home"))
    entry = {"context": "prod"}
    if first != "home":
        moorage.env["KUBECONFIG"] = str(config.save(config.token("from-variable"), "variable"))
    if first == "connection":
        config.save(config.token("from-connection"), "own")
        entry["kubeconfig"] = "~/own"
    connect(moorage, c=entry)
    assert f"from-{first}" in who(moorage, VENDOR, "c")


def test_several_files_are_merged_and_the_first_to_say_a_thing_wins(moorage, config, authority):
    # Each path is relative to the file that has it.
    moorage.write("b/token", config.server.token("first"))
    moorage.write("c/ca.crt", authority.certificate.read_text())
    config.cluster = {"server": config.server.url, "certificate-authority": "ca.crt"}
    last = config.whole(config.token("second")) | {"current-context": "absent"}
    last["users"][0]["user"]["as"] = "second"
    parts = {
        "a/config": {"current-context": "", "clusters": None, "users": []},
        "b/config": {
            "current-context": "prod",
            "users": [{"name": "u", "user": {"tokenFile": "token"}}],
        },
        "c/config": last,
    }
    for name, part in parts.items():
        moorage.write(name, json.dumps(part))
    moorage.write("empty", "")
    moorage.env["KUBECONFIG"] = ":".join(["missing", "", "empty", *parts, ""])
    assert "first" in who(moorage, VENDOR)


def test_a_file_as_people_save_it(moorage, server, authority):
    pair = authority.issue("ann")
    for path, name in [(authority.certificate, "ca"), (pair.certificate, "me"), (pair.key, "key")]:
        moorage.write(f".kube/my certs/{name}.pem", path.read_text().replace("\n", "\r\n"))
    text = textwrap.dedent(f"""\
        # Zürich
        ---
        apiVersion: v1
        clusters:
        - cluster:
            certificate-authority: my certs/ca.pem   # beside this file
            insecure-skip-tls-verify: false
            server: {server.url}/
            extensions:
            - extension: {{last-update: 2027-01-01}}
              name: cluster_info
          name: arn:aws:eks:eu-west-1:123456789012:cluster/prod
        contexts:
        - context:
            cluster: arn:aws:eks:eu-west-1:123456789012:cluster/prod
            user: "007"
          name: ann@prod
        current-context: ann@prod
        kind: Config
        preferences: {{}}
        users:
        - name: unused
          user:
            auth-provider: {{name: gcp, config: null}}
        - name: "007"
          user:
            client-certificate: ./my certs/me.pem
            client-key: '../.kube/my certs/key.pem'
            exec: null
    """)
    moorage.write(".kube/config", "\ufeff" + text.replace("\n", "\r\n"))
    assert "ann" in who(moorage, VENDOR)


def test_a_connection_chooses_the_context(moorage, config):
    whole = config.whole(config.token("usual"))
    whole["users"].append({"name": "v", "user": config.token("chosen")})
    whole["contexts"].append({"name": "other", "context": {"cluster": "c", "user": "v"}})
    moorage.write(".kube/config", json.dumps(whole))
    connect(moorage, c={"context": "other"})
    assert "chosen" in who(moorage, VENDOR, "c")


@pytest.mark.parametrize("first", range(4))
def test_the_order_of_namespaces(moorage, kubernetes, config, first):
    names = ["task", "connection", "context", "default"]
    given = [{"namespace": name} if name in names[first:] else {} for name in names]
    config.save(config.token(), **given[2])
    connect(moorage, c={"context": "prod"} | given[1])
    request = json.dumps({"image": "busybox"} | given[0])
    run_job(moorage, kubernetes, f"uses: kubernetes, connection: c, with: {request}")
    assert kubernetes.jobs[0].place == names[first]


def test_a_user_can_act_as_another_with_several_groups(moorage, kubernetes, server, config):
    config.save(config.token() | {"as": "etl", "as-groups": ["data", "on call"]})
    run_job(moorage, kubernetes)
    assert set(server.callers) == {"etl"}
    assert server.requests[0].headers.get_all("Impersonate-Group") == ["data", "on call"]


def test_a_plugin_gets_its_arguments_environment_and_cluster(moorage, config):
    told = 'printf "%s\\n" "$@" "$TEAM" "$INHERITED" "$KUBERNETES_EXEC_INFO" > told; echo hello >&2'
    user = config.plugin(told)
    user["exec"] |= {
        "command": "../login",
        "args": ["get token", "$HOME"],
        "env": [{"name": "TEAM", "value": "data"}],
        "provideClusterInfo": True,
    }
    moorage.env |= {"TEAM": "overridden", "INHERITED": "yes"}
    config.save(user)
    assert "plugin" in who(moorage, VENDOR)
    *words, info = moorage.lines("told")
    assert words == ["get token", "$HOME", "data", "yes"]
    info = json.loads(info)
    assert (info["apiVersion"], info["kind"]) == (EXEC_VERSION, "ExecCredential")
    assert info["spec"]["interactive"] is False
    assert config.cluster.items() <= info["spec"]["cluster"].items()


def test_a_plugin_as_eks_writes_it_is_found_on_the_path(moorage, config):
    config.plugin()
    moorage.env["PATH"] = f"{moorage.folder}:{moorage.env['PATH']}"
    beta = f"{EXEC_VERSION}beta1"
    credential = moorage.folder / "credential.json"
    credential.write_text(credential.read_text().replace(EXEC_VERSION, beta))
    plugin = {"apiVersion": beta, "command": "login", "args": None, "env": None}
    config.save({"exec": plugin | {"interactiveMode": "IfAvailable"}})
    assert "plugin" in who(moorage, VENDOR)


@pytest.mark.parametrize(
    ("script", "changes", "words"),
    [
        ("echo swordfish; echo log in first >&2; exit 1", {}, "log in first"),
        ("""echo '{"status": {"token": "swordfish'; exit""", {}, "JSON"),
        (f"""echo '{{"apiVersion": "{EXEC_VERSION}", "status": {{}}}}'; exit""", {}, "token"),
        ("", {"command": "no-such-plugin", "installHint": "ask the data team"}, "no-such-plugin"),
    ],
    ids=["fails", "truncated", "empty", "missing"],
)
def test_a_broken_plugin_is_explained_without_its_output(moorage, config, script, changes, words):
    config.save({"exec": config.plugin(script)["exec"] | changes})
    error = complaint(moorage, VENDOR)
    assert words in error
    assert "swordfish" not in error


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"current-context": "gone"}, "gone"),
        ({"current-context": ""}, "context"),
        ({"clusters": []}, "cluster"),
        ({"users": []}, "user"),
        ({"users": "swordfish"}, "user"),
        ({"clusters": [{"name": "c", "cluster": {}}]}, "server"),
    ],
    ids=["no such context", "no context", "no cluster", "no user", "not a list", "no server"],
)
def test_a_kubeconfig_with_a_part_missing_is_explained(moorage, server, config, changes, words):
    path = moorage.write("own", json.dumps(config.whole({"token": "swordfish"}) | changes))
    connect(moorage, c={"kubeconfig": str(path)})
    error = complaint(moorage, VENDOR, "c")
    assert words in error.replace(str(path), "")
    assert "swordfish" not in error
    assert server.requests == []


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"token": "swordfish"}, "Unauthorized"),
        ({"tokenFile": "no-such-token"}, "no-such-token"),
        ({"client-certificate": "no-such.crt", "client-key": "no-such.key"}, "no-such."),
        ({"client-certificate-data": "swordfish!", "client-key-data": "swordfish!"}, "client-"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "swordfish"}}}, "auth-provider"),
    ],
    ids=["unknown token", "no token file", "no certificate", "not base64", "auth-provider"],
)
def test_a_broken_user_is_explained_without_its_secrets(moorage, config, user, words):
    config.save(user)
    error = complaint(moorage, VENDOR)
    assert words in error
    assert "swordfish" not in error


@pytest.mark.parametrize("text", [None, 'users:\n- user: {token: "swordfish\n'])
def test_a_file_that_cannot_be_read_is_named_and_no_other_stands_in(moorage, server, config, text):
    config.save(config.token())
    if text:
        moorage.write("own.yaml", text)
    connect(moorage, c={"kubeconfig": str(moorage.folder / "own.yaml")})
    error = complaint(moorage, VENDOR, "c")
    assert "own.yaml" in error
    assert "swordfish" not in error
    assert server.requests == []


def test_the_clusters_own_authority_is_the_only_one_trusted(moorage, server, config, stranger):
    moorage.env["SSL_CERT_FILE"] = str(config.authority.certificate)
    config.cluster["certificate-authority-data"] = encoded(stranger.certificate)
    config.save(config.token())
    assert "certificate" in complaint(moorage, VENDOR)
    assert server.requests == []


def test_verification_is_skipped_only_when_the_cluster_says_so(moorage, server, config):
    config.cluster = {"server": server.url}
    config.save(config.token("ann"))
    assert "certificate" in complaint(moorage, VENDOR)
    config.cluster["insecure-skip-tls-verify"] = True
    config.save(config.token("ann"))
    assert "ann" in who(moorage, VENDOR)


def test_tls_server_name_is_the_name_that_is_verified(moorage, server, config, authority):
    server.tls = authority.server("cluster.localhost")
    for wrong in [{}, {"tls-server-name": "other.localhost"}]:
        config.cluster |= wrong
        config.save(config.token("ann"))
        assert "certificate" in complaint(moorage, VENDOR)
    config.cluster["tls-server-name"] = "cluster.localhost"
    config.save(config.token("ann"))
    assert "ann" in who(moorage, VENDOR)


@pytest.mark.parametrize("no_proxy", [False, True])
def test_proxy_url_wins_over_the_variables(moorage, server, config, no_proxy):
    if not no_proxy:
        unset(moorage, "no_proxy")
    with Proxy() as proxy:
        config.cluster["proxy-url"] = proxy.url
        config.save(config.token("ann"))
        assert "ann" in who(moorage, VENDOR)
    assert proxy.tunnels == [server.host]


def test_a_plugin_runs_once_while_its_token_lasts(moorage, kubernetes, config):
    config.save(config.plugin())
    run = start_job(moorage)
    eventually(lambda: kubernetes.count("poll") >= 4)
    assert_ends_unharmed(moorage, kubernetes, run)
    assert len(moorage.lines("asked")) == 1


def test_a_plugins_token_is_renewed_before_it_expires(moorage, kubernetes, server, config):
    expires = int(time.time()) + 7
    config.save(config.plugin(token=server.token("old"), expirationTimestamp=timestamp(expires)))
    run = start_job(moorage)
    config.plugin()
    eventually(lambda: "plugin" in server.callers)
    assert time.time() < expires
    assert_ends_unharmed(moorage, kubernetes, run)


@pytest.mark.parametrize("kind", ["token", "token_file"])
def test_polls_wait_for_a_rejected_token_to_be_replaced(moorage, kubernetes, server, config, kind):
    config.save(getattr(config, kind)())
    run = start_job(moorage)
    server.expire_tokens()
    await_status(moorage, "Unauthorized")
    assert (moorage.states(), moorage.job_states("a")) == ({"a": "running"}, ["active"])
    config.save(getattr(config, kind)())
    assert_ends_unharmed(moorage, kubernetes, run)
    assert leaks(moorage, server.tokens) == []


def test_polls_wait_out_a_plugin_that_fails(moorage, kubernetes, server, config):
    config.save(config.plugin("test -e down && echo no route to the vault >&2 && exit 1"))
    run = start_job(moorage)
    down = moorage.write("down", "")
    server.expire_tokens()
    await_status(moorage, "no route to the vault")
    config.plugin()
    down.unlink()
    assert_ends_unharmed(moorage, kubernetes, run)


def test_a_slow_plugin_holds_up_only_its_own_tasks(moorage, kubernetes, config):
    kubernetes.job_seconds = 0
    config.save(config.token())
    connect(moorage, slow={"kubeconfig": str(config.save(config.plugin(gate()), "slow"))})
    moorage.flow(f"""
        tasks:
          a: {{{JOB}, connection: slow}}
          local: {{run: '{gate("asked")}'}}
          other: {{{JOB}, needs: local}}
    """)
    run = moorage.start_run()
    moorage.await_task("other", "succeeded")
    assert len(kubernetes.jobs) == 1
    moorage.open_gate()
    assert (run.wait(), len(kubernetes.jobs)) == (0, 2)


def test_a_job_keeps_its_context_when_the_current_one_changes(moorage, kubernetes, config):
    whole = config.whole(config.token())
    moorage.write(".kube/config", json.dumps(whole))
    start_job(moorage).crash()
    whole["contexts"].append({"name": "dev", "context": {"cluster": "absent", "user": "absent"}})
    moorage.write(".kube/config", json.dumps(whole | {"current-context": "dev"}))
    moorage("kill", "r")
    assert kubernetes.live() == []


def test_jobs_wait_while_their_context_names_another_server(moorage, kubernetes, server, config):
    config.save(config.token())
    start_job(moorage).crash()
    with KubernetesIdentity(kubernetes.url, server.tls) as other:
        config.cluster["server"] = other.url
        config.save({"token": other.token("elsewhere")})
        run = moorage.start("resume", "r")
        await_status(moorage, other.host)
        assert (moorage.job_states("a"), other.requests) == (["active"], [])
    config.cluster["server"] = server.url
    config.save(config.token())
    assert_ends_unharmed(moorage, kubernetes, run)
    assert not {request.bearer for request in server.requests} & set(other.tokens)


@pytest.fixture
def in_pod(moorage, server, authority):
    """Runs moorage in a mount namespace of its own, where it has a pod's service account."""
    moorage.write("run/secrets/kubernetes.io/serviceaccount/token", server.token("pod-account"))
    moorage.write("run/secrets/kubernetes.io/serviceaccount/namespace", "own")
    moorage.write(
        "run/secrets/kubernetes.io/serviceaccount/ca.crt", authority.certificate.read_text()
    )
    address = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(server.server_port),
    }

    def enter(*command):
        return subprocess.run(
            [
                "unshare",
                "-rm",
                "sh",
                "-c",
                'mount -n --bind run /var/run && exec "$@"',
                "-",
                *command,
            ],
            cwd=moorage.folder,
            env=moorage.env | address,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    if enter("true").returncode:
        pytest.skip("mount namespaces are not permitted here")
    return lambda *arguments: enter(BINARY, *arguments)


def test_a_pod_uses_its_own_account_and_namespace(moorage, kubernetes, server, in_pod):
    kubernetes.job_seconds = 0
    one_task(moorage, JOB)
    done = in_pod("run", "flow.yaml", "--id", "r")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (set(server.callers), kubernetes.jobs[0].place) == ({"pod-account"}, "own")
    assert leaks(moorage, server.tokens) == []


def test_a_kubeconfig_wins_over_the_pods_account(config, in_pod):
    assert "pod-account" in in_pod("connections", "test").stdout
    config.save(config.token("from-home"))
    assert "from-home" in in_pod("connections", "test").stdout
