"""etcd, kube-apiserver, and the Job, TTL and garbage controllers, on loopback."""

import http.client
import json
import ssl
import sys
from contextlib import closing
from pathlib import Path

from real.certificates import Authority
from real.steps import free_port
from support.product import Background, eventually

ADMIN_TOKEN = "token-of-the-admin"
TOKEN = "token-of-moorage"
SERVER_NAME = "api.cluster.test"


def kubeconfig(cluster, user, namespace="default"):
    context = {"cluster": "test", "user": "test", "namespace": namespace}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": context}],
    }
    return json.dumps(document, default=str)


class ControlPlane:
    def __init__(self, folder):
        self._folder = folder
        self._programs = []
        self.port = free_port()
        self.authority = Authority(folder, "authority")
        self.serving = self.authority.issue("apiserver", f"IP:127.0.0.1,DNS:{SERVER_NAME}")
        self.cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": self.authority.certificate,
        }
        self._trust = ssl.create_default_context(cafile=self.authority.certificate)

    def start(self):
        self._start_api_server(self._start_etcd())
        self._start_controllers()

    def close(self):
        for program in reversed(self._programs):
            program.crash()

    def exchange(self, method, path, body, headers):
        """The status, content type and body of the reply."""
        with closing(
            http.client.HTTPSConnection("127.0.0.1", self.port, context=self._trust)
        ) as server:
            server.request(method, path, body, headers)
            reply = server.getresponse()
            return reply.status, reply.getheader("Content-Type", ""), reply.read()

    def __call__(self, method, path, body=None):
        """Calls the API as its administrator. None if there is no such object."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": kind}
        status, _, reply = self.exchange(method, path, body and json.dumps(body), headers)
        assert status < 300 or status == 404, f"{method} {path}: {reply}"
        return None if status == 404 else json.loads(reply)

    def _start(self, name, options):
        command = [Path(sys.executable).with_name(name)]
        command += [f"--{option}={value}" for option, value in options.items()]
        self._programs.append(Background(command, self._folder / f"{name}.log", cwd=self._folder))

    def _await(self, condition):
        def holds():
            for program in self._programs:
                assert program.is_running(), program.output[-2000:]
            try:
                return condition()
            except OSError:
                return False

        eventually(holds)

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        options = {
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        self._start("etcd", options)
        return clients

    def _start_api_server(self, etcd):
        (self._folder / "tokens.csv").write_text(
            f"{ADMIN_TOKEN},admin,1,system:masters\n{TOKEN},moorage,2\n"
        )
        certificate, key = self.serving
        options = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "client-ca-file": self.authority.certificate,
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "disable-admission-plugins": "ServiceAccount",
            "kubelet-preferred-address-types": "InternalIP",
        }
        self._start("kube-apiserver", options)
        admin = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self._await(lambda: self.exchange("GET", "/readyz", None, admin)[0] == 200)

    def _start_controllers(self):
        (self._folder / "admin.json").write_text(kubeconfig(self.cluster, {"token": ADMIN_TOKEN}))
        options = {
            "kubeconfig": "admin.json",
            "controllers": "job,ttl-after-finished,garbagecollector",
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 500,
            "kube-api-burst": 500,
        }
        self._start("kube-controller-manager", options)
        # They are at work once an empty Job has been completed, and then deleted for its age.
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "none"}]}
        spec = {"completions": 0, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}}
        jobs = "/apis/batch/v1/namespaces/kube-system/jobs"
        self._await(lambda: self("POST", jobs, {"metadata": {"name": "probe"}, "spec": spec}))
        self._await(lambda: not self("GET", f"{jobs}/probe"))
