"""Stands before the Kubernetes API server, records what passes, and can lose some of it."""

from urllib.parse import urlsplit

from real.certificates import server_context
from real.loopback import LoopbackServer


class ApiRelay(LoopbackServer):
    def __init__(self, api):
        super().__init__(server_context(*api.serving))
        self._api = api
        self.calls = []
        # Each takes one creation, as a function that delivers it, and gives the reply or None.
        self.creation_faults = []
        self.is_down = False

    def answer(self, request):
        def deliver():
            status, kind, body = self._api.exchange(
                request.command, request.path, request.body, dict(request.headers)
            )
            self.calls.append((request.command, urlsplit(request.path).path, status))
            return status, {"Content-Type": kind}, body

        if self.is_down:
            return None
        if request.command == "POST" and "/jobs" in request.path and self.creation_faults:
            return self.creation_faults.pop(0)(deliver)
        return deliver()

    def count(self, method, ending=""):
        return sum(call[0] == method and call[1].endswith(ending) for call in self.calls)
