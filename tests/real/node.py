"""A node with no containers. The test says what becomes of each pod, and what it logs."""

from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from real.certificates import server_context
from real.loopback import LoopbackServer


def path_of(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Node(LoopbackServer):
    def __init__(self, api):
        super().__init__(server_context(*api.authority.issue("kubelet")))
        self._api = api
        self._logs = defaultdict(list)
        api("POST", "/api/v1/nodes", {"metadata": {"name": "node"}})
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server_port}},
        }
        api("PATCH", "/api/v1/nodes/node/status", {"status": status})

    def bind(self, pod):
        """From now on the pod outlives its deletion, until `remove`."""
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node"}}
        self._api("POST", f"{path_of(pod)}/binding", binding)

    def start(self, pod):
        self.bind(pod)
        self._report(pod, "Running", {"running": {"startedAt": now()}})

    def keep_waiting(self, pod, reason, message):
        self.bind(pod)
        self._report(pod, "Pending", {"waiting": {"reason": reason, "message": message}})

    def end(self, pod, exit_code=0, **more):
        reason = "Error" if exit_code else "Completed"
        state = {"exitCode": exit_code, "reason": reason, "finishedAt": now()} | more
        self._report(pod, "Failed" if exit_code else "Succeeded", {"terminated": state})

    def remove(self, pod, exit_code=143):
        self.end(pod, exit_code)
        self._api("DELETE", path_of(pod), {"gracePeriodSeconds": 0})

    def log(self, pod, *lines):
        container = pod["spec"]["containers"][0]["name"]
        for line in lines:
            self._logs[pod["metadata"]["name"], container].append((datetime.now(UTC), line))

    def answer(self, request):
        """The one call that the API server makes of a kubelet here: a container's log."""
        url = urlsplit(request.path)
        options = dict(parse_qsl(url.query))
        *_, pod, container = url.path.split("/")
        since = datetime.fromisoformat(options.get("sinceTime", "2000-01-01T00:00:00Z"))
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if options.get("timestamps") == "true" else ""
        lines = [
            f"{time.strftime(stamp)}{line}\n"
            for time, line in self._logs[pod, container]
            if time >= since
        ]
        text = "".join(lines[-int(options.get("tailLines", 0)) :]).encode()
        return 200, {}, text[: int(options.get("limitBytes", len(text)))]

    def _report(self, pod, phase, state):
        statuses = [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": phase == "Running",
                "restartCount": 0,
                "state": state,
            }
            for container in pod["spec"]["containers"]
        ]
        status = {"phase": phase, "containerStatuses": statuses}
        self._api("PATCH", f"{path_of(pod)}/status", {"status": status})
