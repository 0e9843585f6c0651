"""Dataflow's template launches. A name is taken only while its job is active."""

import re
import secrets
from typing import ClassVar

from support.fake_google_protocol import PROJECT, GoogleApi
from support.fake_service import Call, Job, Json, Refusal, Route, present, to_iso


class Dataflow(GoogleApi):
    name = "dataflow"
    states: ClassVar = {"stopping": "CANCELLING", "succeeded": "DONE"}
    job_type = "JOB_TYPE_BATCH"
    failed_locations: tuple[str, ...] = ()

    def routes(self) -> list[Route]:
        location = f"/v1b3/projects/{PROJECT}/locations/(?P<place>[^/]+)"
        job = f"{location}/jobs/(?P<id>[^/]+)"
        return [
            (f"POST {location}/(templates|flexTemplates):launch", "submit", self.launch),
            (f"GET {job}", "poll", lambda call: self.summary(self.job(call))),
            (f"GET {location}/jobs", "find", self.list_jobs),
            (f"GET /v1b3/projects/{PROJECT}/jobs:aggregated", "find", self.list_jobs),
            (f"PUT {job}", "cancel", self.update),
            (f"GET {job}/messages", "messages", self.messages),
            (f"GET {job}/metrics", "metrics", self.metrics),
        ]

    def new_id(self, name: str) -> str:
        return f"2027-01-31_02_00_00-{secrets.randbelow(10**19)}"

    def replace(self, old: Job) -> Job:
        """What someone's update of a streaming job does."""
        with self.fake.lock:
            new = self.add(old.place, old.name, old.request)
            new.extra["replaceJobId"], old.extra["replacedByJobId"] = old.id, new.id
            old.finish("updated")
        return new

    def launch(self, call: Call) -> Json:
        name = call.body.get("launchParameter", call.body)["jobName"]
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,1022}[a-z0-9])?", name):
            raise Refusal(400, "INVALID_ARGUMENT", f"{name} is not a valid name")
        if any(job.name == name and not job.ended for job in self.places[call.place]):
            raise Refusal(409, "ALREADY_EXISTS", f"there is already an active job named {name}")
        job = self.summary(self.start(call, name))
        del job["currentState"]
        return {"job": job}

    def summary(self, job: Job) -> Json:
        is_draining = not job.ended and job.extra.get("requestedState") == "JOB_STATE_DRAINED"
        return {
            "id": job.id,
            "projectId": PROJECT,
            "location": job.place,
            "name": job.name,
            "type": self.job_type,
            "createTime": to_iso(job.created),
            "currentState": f"JOB_STATE_{'DRAINING' if is_draining else job.status}",
            "currentStateTime": to_iso(job.created),
        } | job.extra

    def list_jobs(self, call: Call) -> Json:
        if call.parameter("name") and not call.place:
            raise Refusal(400, "INVALID_ARGUMENT", "an aggregated list takes no name")
        jobs, token = self.page_of_jobs(
            call.place or None,
            call.parameter("pageToken"),
            call.parameter("pageSize"),
            lambda job: (
                call.parameter("name") in ("", job.name)
                and call.parameter("filter") in ("", "ALL", "TERMINATED" if job.ended else "ACTIVE")
                and job.place not in self.failed_locations
            ),
        )
        return present(
            jobs=[self.summary(job) for job in jobs],
            nextPageToken=token,
            failedLocation=[{"name": name} for name in self.failed_locations],
        )

    def update(self, call: Call) -> Json:
        job, wanted = self.job(call), call.body["requestedState"]
        if job.ended:
            raise Refusal(400, "FAILED_PRECONDITION", "the job has ended")
        if wanted == "JOB_STATE_CANCELLED":
            self.stop(job)
        elif wanted != "JOB_STATE_DRAINED" or self.job_type != "JOB_TYPE_STREAMING":
            raise Refusal(400, "INVALID_ARGUMENT", f"this job cannot go to {wanted}")
        job.extra["requestedState"] = wanted
        return {"type": self.job_type}

    def messages(self, call: Call) -> Json:
        job = self.job(call)
        log = [("JOB_MESSAGE_BASIC", "Workers have started")]
        if job.error:
            log += [("JOB_MESSAGE_ERROR", "An earlier error"), ("JOB_MESSAGE_ERROR", job.error)]
        only_errors = call.parameter("minimumImportance") == "JOB_MESSAGE_ERROR"
        # Unlike listings, these come oldest first.
        page, token = self.page_of(
            log[::-1],
            call.parameter("pageToken"),
            call.parameter("pageSize"),
            lambda entry: not only_errors or entry[0] == "JOB_MESSAGE_ERROR",
        )
        messages = [
            {"messageImportance": importance, "messageText": text, "time": to_iso(job.created)}
            for importance, text in page
        ]
        return present(jobMessages=messages, nextPageToken=token)

    def metrics(self, call: Call) -> Json:
        self.job(call)
        totals = {"ElementCount": 9, "TotalVcpuTime": 480, "TotalMemoryUsage": 1966080}
        metrics = [
            {"name": {"origin": "dataflow/v1b3", "name": name, "context": context}, "scalar": value}
            for context in ({}, {"tentative": "true"})
            for name, value in totals.items()
        ]
        return {"metrics": metrics}
