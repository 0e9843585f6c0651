"""Dataproc's jobs, which run on a cluster, and its serverless batches."""

import re
import uuid
from typing import ClassVar

from support.fake_google_protocol import PROJECT, GoogleApi
from support.fake_service import Call, Job, Json, Refusal, Route, present, to_iso


def passes(expression: str, fields: Json) -> bool:
    """Evaluates a listing's filter, in which OR binds more tightly than AND."""

    def holds(term: str) -> bool:
        parts = re.fullmatch(r'[\s(]*([\w.-]+)\s*(!=|=|:)\s*"?([^")]*?)"?[\s)]*', term)
        if not parts or not (parts[1] in fields or parts[1].startswith("labels.")):
            raise ValueError(f"not a filter: {term}")
        value = fields.get(parts[1])
        matches = value is not None and parts[3] in ("*", value)
        return matches != (parts[2] == "!=")

    return not expression or all(
        any(holds(term) for term in re.split(r"(?i) OR ", clause))
        for clause in re.split(r"(?i) AND ", expression)
    )


def label_fields(resource: Json) -> Json:
    return {f"labels.{name}": value for name, value in resource.get("labels", {}).items()}


class Dataproc(GoogleApi):
    def new_id(self, name: str) -> str:
        return name

    def create(self, call: Call, request_id: str) -> Job:
        if not re.fullmatch(r"[\w-]{0,40}", request_id):
            raise Refusal(400, "INVALID_ARGUMENT", "the request id is not valid")
        if job := self.by_token.get(request_id):
            return job
        if (call.place, call.job_id) in self.by_id:
            raise Refusal(409, "ALREADY_EXISTS", f"{call.job_id} already exists")
        return self.start(call, call.job_id, request_id)

    def cancel(self, call: Call) -> Job:
        job = self.job(call)
        if not self.stop(job):
            raise Refusal(400, "FAILED_PRECONDITION", f"cannot cancel in the state {job.status}")
        return job


class DataprocJobs(Dataproc):
    name = "dataproc"
    states: ClassVar = {"stopping": "CANCEL_PENDING", "succeeded": "DONE", "failed": "ERROR"}

    def routes(self) -> list[Route]:
        jobs = f"/v1/projects/{PROJECT}/regions/(?P<place>[^/]+)/jobs"
        one = f"{jobs}/(?P<id>[^/:]+)"
        return [
            (f"POST {jobs}:submit", "submit", self.submit),
            (f"GET {one}", "poll", lambda call: self.full(self.job(call))),
            (f"GET {jobs}", "find", self.list_jobs),
            (f"POST {one}:cancel", "cancel", lambda call: self.full(self.cancel(call))),
        ]

    def submit(self, call: Call) -> Json:
        call.job_id = call.body["job"]["reference"]["jobId"]
        return self.full(self.create(call, call.body.get("requestId", "")))

    def full(self, job: Job) -> Json:
        return {
            **job.request.get("job", {}),
            "reference": {"projectId": PROJECT, "jobId": job.id},
            "jobUuid": str(uuid.uuid5(uuid.NAMESPACE_URL, job.id)),
            "status": present(
                state=job.status, details=job.error, stateStartTime=to_iso(job.created)
            ),
            "driverOutputResourceUri": f"gs://staging/jobs/{job.id}/driveroutput",
            **present(done=job.ended is not None),
        }

    def list_jobs(self, call: Call) -> Json:
        def is_wanted(job: Job) -> bool:
            state = "NON_ACTIVE" if job.ended else "ACTIVE"
            if expression := call.parameter("filter"):
                labels = label_fields(job.request.get("job", {}))
                return passes(expression, labels | {"status.state": state})
            return call.parameter("jobStateMatcher") in ("", "ALL", state)

        jobs, token = self.page_of_jobs(
            call.place, call.parameter("pageToken"), call.parameter("pageSize"), is_wanted
        )
        return present(jobs=[self.full(job) for job in jobs], nextPageToken=token)


class DataprocBatches(Dataproc):
    name = "dataproc-batch"
    states: ClassVar = {"stopping": "CANCELLING"}

    def routes(self) -> list[Route]:
        batches = f"/v1/projects/{PROJECT}/locations/(?P<place>[^/]+)/batches"
        operation = f"/v1/projects/{PROJECT}/regions/(?P<place>[^/]+)/operations/op-(?P<id>[^/:]+)"
        return [
            (f"POST {batches}", "submit", self.submit),
            (f"GET {batches}/(?P<id>[^/:]+)", "poll", lambda call: self.full(self.job(call))),
            (f"GET {batches}", "find", self.list_batches),
            (f"POST {operation}:cancel", "cancel", self.cancel_operation),
        ]

    def submit(self, call: Call) -> Json:
        call.job_id = call.parameter("batchId")
        if not re.fullmatch(r"[a-z0-9-]{4,63}", call.job_id):
            raise Refusal(400, "INVALID_ARGUMENT", "the batch id is not valid")
        batch = self.full(self.create(call, call.parameter("requestId")))
        metadata = {
            "@type": "type.googleapis.com/google.cloud.dataproc.v1.BatchOperationMetadata",
            "batch": batch["name"],
            "batchUuid": batch["uuid"],
            "operationType": "BATCH",
        }
        return {"name": batch["operation"], "metadata": metadata}

    def full(self, job: Job) -> Json:
        usage = {"milliDcuSeconds": "720000", "shuffleStorageGbSeconds": "72000"}
        return {
            **job.request,
            "name": f"projects/{PROJECT}/locations/{job.place}/batches/{job.id}",
            "uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, job.id)),
            "operation": f"projects/{PROJECT}/regions/{job.place}/operations/op-{job.id}",
            "createTime": to_iso(job.created),
            "state": job.status,
            "runtimeInfo": present(
                outputUri=f"gs://staging/batches/{job.id}/driveroutput",
                approximateUsage=job.ended and usage,
            ),
            # Why a batch was cancelled shows only in its history.
            **present(
                stateMessage=job.state == "failed" and job.error,
                stateHistory=job.state == "cancelled"
                and [present(state="CANCELLING", stateMessage=job.error)],
            ),
        }

    def list_batches(self, call: Call) -> Json:
        jobs, token = self.page_of_jobs(
            call.place,
            call.parameter("pageToken"),
            call.parameter("pageSize"),
            lambda job: passes(
                call.parameter("filter"),
                label_fields(job.request) | {"state": job.status, "batch_id": job.id},
            ),
        )
        return present(batches=[self.full(job) for job in jobs], nextPageToken=token)

    def cancel_operation(self, call: Call) -> Json:
        self.cancel(call)
        return {}
