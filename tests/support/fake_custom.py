"""A job service that moorage has no driver for, as `http` and as `plugin` would reach it."""

import json
import sys
from pathlib import Path
from typing import ClassVar

from support.fake_service import Api, Call, FakeService, Job, Json, Refusal, Reply, Route, present


class Rest(Api):
    """The API of the manual's example."""

    name = "http"
    states: ClassVar = {"succeeded": "DONE", "failed": "ERROR", "cancelled": "STOPPED"}
    # What a repeated name does: `marker`, `token` or `own_id`.
    guard = "marker"

    def routes(self) -> list[Route]:
        return [
            ("(POST|PUT) /v1/runs", "submit", self.create),
            ("GET /v1/runs/(?P<id>[^/]+)", "poll", lambda call: self.full(self.job(call))),
            ("GET /v1/runs", "find", self.list_runs),
            ("POST /v1/runs/(?P<id>[^/]+)/stop", "cancel", self.stop_run),
        ]

    def new_id(self, name: str) -> str:
        return name if self.guard == "own_id" else super().new_id(name)

    def create(self, call: Call) -> Reply:
        name = call.body["name"]
        if self.guard == "own_id" and self.known("", name):
            raise Refusal(409, "Conflict", "that name is taken")
        return Reply(self.full(self.start(call, name, name if self.guard == "token" else "")), 201)

    def full(self, job: Job) -> Json:
        result = job.state == "succeeded" and {"rows": 12, "seconds": 1.5}
        run = {"id": job.id, "name": job.name, "status": job.status, "log": f"logs/{job.id}.txt"}
        return run | present(message=job.error, result=result) | job.extra

    def list_runs(self, call: Call) -> Json:
        jobs, token = self.page_of_jobs(
            "", call.parameter("page"), wanted=lambda job: call.parameter("name") in job.name
        )
        return {"runs": [self.full(job) for job in jobs]} | present(next=token)

    def stop_run(self, call: Call) -> Reply:
        self.stop(self.job(call))
        return Reply("", 204)


class Plugin(Api):
    """Speaks the plugin protocol itself, to a plugin that only relays."""

    name = "plugin"
    states: ClassVar = {"running": "active"} | {
        state: state for state in ("succeeded", "failed", "cancelled")
    }

    def routes(self) -> list[Route]:
        return [
            ("POST /plugin/submit", "submit", self.submit),
            ("POST /plugin/poll", "poll", self.poll),
            ("POST /plugin/find", "find", self.find),
            ("POST /plugin/cancel", "cancel", self.cancel),
        ]

    def classify(self, call: Call) -> None:
        call.job_id = call.body["id"] or ""

    def encode(self, reply: Reply) -> Reply:
        if not reply.error or isinstance(reply.body, str) or reply.status >= 500:
            return reply
        kind = {404: "not_found", 429: "try_later"}.get(reply.status, "refused")
        return Reply(reply.body | {"error": kind})

    def submit(self, call: Call) -> Json:
        return {"id": self.start(call, call.body["key"]).id}

    def poll(self, call: Call) -> Json:
        job = self.job(call)
        return {"state": job.status} | present(detail=job.error) | job.extra

    def find(self, call: Call) -> Json:
        # Pages are cut before they are sifted, so some come back empty.
        jobs, token = self.page_of_jobs("", call.body["page"])
        ours = [{"id": job.id} for job in jobs if job.name == call.body["key"]]
        return {"jobs": ours} | present(next_page=token)

    def cancel(self, call: Call) -> Json:
        self.stop(self.job(call))
        return {}


class FakeCustom(FakeService):
    def __init__(self) -> None:
        super().__init__()
        self.rest = Rest(self)
        self.offer(self.rest, Plugin(self))

    def http(self, **changes: Json | str | None) -> str:
        """A task's `uses` and `with`. A change of None leaves that field out."""
        fields: Json = {
            "url": f"{self.url}/v1",
            "submit": {
                "path": "/runs",
                "body": {"name": "${{ job.key }}", "script": "train.py"},
                "id": "/id",
            },
            "find": {
                "path": "/runs",
                "items": "/runs",
                "key": "/name",
                "id": "/id",
                "next_page": "/next",
                "page_parameter": "page",
            },
            "poll": {
                "path": "/runs/${{ job.id }}",
                "state": "/status",
                "succeeded": ["DONE"],
                "failed": ["ERROR", "TIMED_OUT"],
                "cancelled": ["STOPPED"],
                "detail": "/message",
            },
            "cancel": {"path": "/runs/${{ job.id }}/stop"},
        }
        return f"uses: http, with: {json.dumps(present(**fields | changes))}"

    def plugin(self, **changes: Json | str) -> str:
        relay = Path(__file__).with_name("fake_plugin.py")
        port = self.url.rpartition(":")[2]
        fields = {
            "command": [sys.executable, "-IS", str(relay), port],
            "request": {"script": "train.py"},
        }
        return f"uses: plugin, with: {json.dumps(fields | changes)}"
