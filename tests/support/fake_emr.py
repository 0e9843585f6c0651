"""EMR's three kinds of job: Serverless runs, runs on EKS, and steps of a cluster."""

import re
import uuid
from typing import ClassVar

from support.fake_aws_protocols import JsonApi, RestApi
from support.fake_service import (
    Call,
    Job,
    Json,
    Refusal,
    Route,
    error_reply,
    from_iso,
    present,
    to_iso,
)


def is_wanted(job: Job, states: list[str] | None, created_after: str = "") -> bool:
    return (not states or job.status in states) and (
        not created_after or job.created >= from_iso(created_after)
    )


class EmrServerless(RestApi):
    name = "emr"
    states: ClassVar = {"stopping": "CANCELLING", "succeeded": "SUCCESS"}
    not_found = (404, "ResourceNotFoundException")
    application_state = "STARTED"

    def routes(self) -> list[Route]:
        application = r"/applications/(?P<place>\w+)"
        return [
            (f"POST {application}/jobruns", "submit", self.start_run),
            (rf"GET {application}/jobruns/(?P<id>\w+)", "poll", self.get_run),
            (f"GET {application}/jobruns", "find", self.list_runs),
            (rf"DELETE {application}/jobruns/(?P<id>\w+)", "cancel", self.cancel_run),
            (f"GET {application}", "application", self.get_application),
            (f"POST {application}/start", "start", self.start_application),
            ("GET /applications", "places", self.list_applications),
        ]

    def start_run(self, call: Call) -> Json:
        if self.application_state != "STARTED":
            raise Refusal(400, "ValidationException", f"Application is {self.application_state}")
        job = self.start(call, call.body["name"], call.body["clientToken"])
        return {"applicationId": job.place, "jobRunId": job.id}

    def summary(self, job: Job) -> Json:
        return {
            "applicationId": job.place,
            "name": job.name,
            "state": job.status,
            "stateDetails": job.error,
            "createdAt": job.created,
        }

    def get_run(self, call: Call) -> Json:
        job = self.job(call)
        usage = {"vCPUHour": 0.5, "memoryGBHour": 2.0} if job.ended else {}
        details = present(
            billedResourceUtilization=usage,
            configurationOverrides=job.request.get("configurationOverrides"),
        )
        return {"jobRun": self.summary(job) | {"jobRunId": job.id} | details | job.extra}

    def list_runs(self, call: Call) -> Json:
        states = call.query.get("states", [])
        if len(states) > 8:
            raise Refusal(400, "ValidationException", "at most 8 states")
        jobs, token = self.page_of_jobs(
            call.place,
            call.parameter("nextToken"),
            call.parameter("maxResults"),
            lambda job: is_wanted(job, states, call.parameter("createdAtAfter")),
        )
        runs = [self.summary(job) | {"id": job.id} for job in jobs]
        return {"jobRuns": runs} | present(nextToken=token)

    def cancel_run(self, call: Call) -> Json:
        if not self.stop(self.job(call)):
            raise Refusal(400, "ValidationException", "the run has ended")
        return {"applicationId": call.place, "jobRunId": call.job_id}

    def get_application(self, _call: Call) -> Json:
        state = self.application_state
        if state == "STARTING":
            self.application_state = "STARTED"
        return {"application": {"state": state, "autoStartConfiguration": {"enabled": False}}}

    def start_application(self, _call: Call) -> Json:
        self.application_state = "STARTING"
        return {}

    def list_applications(self, call: Call) -> Json:
        states = call.query.get("states", [self.application_state])
        ids, token = self.page_of(
            list(self.places) if self.application_state in states else [],
            call.parameter("nextToken"),
            call.parameter("maxResults"),
        )
        applications = [{"id": id, "state": self.application_state} for id in ids]
        return {"applications": applications} | present(nextToken=token)


class EmrOnEks(RestApi):
    name = "emr-eks"
    states: ClassVar = {"stopping": "CANCEL_PENDING", "succeeded": "COMPLETED"}
    not_found = (400, "ResourceNotFoundException")
    throttle = error_reply(400, "RequestThrottledException", "Rate exceeded")

    def routes(self) -> list[Route]:
        runs = r"/virtualclusters/(?P<place>\w+)/jobruns"
        return [
            (f"POST {runs}", "submit", self.start_run),
            (rf"GET {runs}/(?P<id>\w+)", "poll", lambda call: {"jobRun": self.run(self.job(call))}),
            (f"GET {runs}", "find", self.list_runs),
            (rf"DELETE {runs}/(?P<id>\w+)", "cancel", self.cancel_run),
            ("GET /virtualclusters", "places", self.list_clusters),
        ]

    def start_run(self, call: Call) -> Json:
        if not re.fullmatch(r"[A-Za-z0-9._/#-]{1,64}", call.body["name"]):
            raise Refusal(400, "ValidationException", "the name is not valid")
        job = self.start(call, call.body["name"], call.body["clientToken"])
        return {"id": job.id, "name": job.name, "virtualClusterId": job.place}

    def run(self, job: Job) -> Json:
        return present(
            id=job.id,
            name=job.name,
            virtualClusterId=job.place,
            state=job.status,
            clientToken=job.token,
            createdAt=to_iso(job.created),
            stateDetails=job.error,
            failureReason=job.state == "failed" and "USER_ERROR",
            configurationOverrides=job.request.get("configurationOverrides"),
        )

    def list_runs(self, call: Call) -> Json:
        jobs, token = self.page_of_jobs(
            call.place,
            call.parameter("nextToken"),
            call.parameter("maxResults"),
            lambda job: (
                call.parameter("name") in ("", job.name)
                and is_wanted(job, call.query.get("states"), call.parameter("createdAfter"))
            ),
        )
        return {"jobRuns": [self.run(job) for job in jobs]} | present(nextToken=token)

    def cancel_run(self, call: Call) -> Json:
        job = self.job(call)
        was_stopping = job.asked_to_stop
        if not self.stop(job) or was_stopping:
            raise Refusal(400, "ValidationException", "the run is not in a cancellable state")
        return {"id": job.id, "virtualClusterId": job.place}

    def list_clusters(self, call: Call) -> Json:
        ids, token = self.page_of(
            list(self.places) if "RUNNING" in call.query.get("states", ["RUNNING"]) else [],
            call.parameter("nextToken"),
            call.parameter("maxResults"),
        )
        clusters = [{"id": id, "state": "RUNNING"} for id in ids]
        return {"virtualClusters": clusters} | present(nextToken=token)


class EmrSteps(JsonApi):
    name = "emr-step"
    target = "ElasticMapReduce"
    states: ClassVar = {"stopping": "CANCEL_PENDING", "succeeded": "COMPLETED"}
    not_found = (400, "InvalidRequestException")

    def routes(self) -> list[Route]:
        return [
            ("AddJobFlowSteps", "submit", self.add_steps),
            ("DescribeStep", "poll", self.describe_step),
            ("ListSteps", "find", self.list_steps),
            ("CancelSteps", "cancel", self.cancel_steps),
            ("ListClusters", "places", self.list_clusters),
        ]

    def classify(self, call: Call) -> None:
        call.place = call.body.get("JobFlowId") or call.body.get("ClusterId", "")
        call.job_id = call.body.get("StepId") or ",".join(call.body.get("StepIds", []))

    def new_id(self, name: str) -> str:
        return f"s-{uuid.uuid4().hex[:13].upper()}"

    def add_steps(self, call: Call) -> Json:
        return {"StepIds": [self.start(call, step["Name"]).id for step in call.body["Steps"]]}

    def step(self, job: Job) -> Json:
        status: Json = {"State": job.status, "Timeline": {"CreationDateTime": job.created}}
        if job.state == "failed":
            log = f"s3://logs/{job.place}/steps/{job.id}/"
            status["FailureDetails"] = {"Reason": "Error", "Message": job.error, "LogFile": log}
        return {"Id": job.id, "Name": job.name, "Status": status}

    def describe_step(self, call: Call) -> Json:
        if job := self.known(call.place, call.job_id):
            return {"Step": self.step(job)}
        raise Refusal(*self.not_found, f"Step id '{call.job_id}' is not valid.")

    def list_steps(self, call: Call) -> Json:
        ids, states = call.body.get("StepIds", []), call.body.get("StepStates")
        if len(ids) > 10:
            raise Refusal(400, "ValidationException", "at most 10 step ids")
        jobs, token = self.page_of_jobs(
            call.place,
            call.body.get("Marker"),
            wanted=lambda job: (not ids or job.id in ids) and is_wanted(job, states),
        )
        return {"Steps": [self.step(job) for job in jobs]} | present(Marker=token)

    def cancel_steps(self, call: Call) -> Json:
        def cancel(step_id: str) -> Json:
            job = self.known(call.place, step_id)
            if job and self.stop(job):
                return {"StepId": step_id, "Status": "SUBMITTED"}
            return {"StepId": step_id, "Status": "FAILED", "Reason": "The step is not active."}

        return {"CancelStepsInfoList": [cancel(step_id) for step_id in call.body["StepIds"]]}

    def list_clusters(self, call: Call) -> Json:
        ids, token = self.page_of(
            list(self.places) if "RUNNING" in call.body.get("ClusterStates", ["RUNNING"]) else [],
            call.body.get("Marker"),
        )
        clusters = [{"Id": id, "Status": {"State": "RUNNING"}} for id in ids]
        return {"Clusters": clusters} | present(Marker=token)
