"""An API server, with the Job controller and a kubelet played by each job's state.

A Job has one pod. `cancelled` means that the pod has gone: because the Job was suspended, or else
because someone is deleting it.
"""

import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.fake_service import (
    Api,
    Call,
    FakeService,
    Job,
    Json,
    Refusal,
    Reply,
    Route,
    from_iso,
    present,
    to_iso,
)


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        merged[name] = merge_patch(merged.get(name), value)
        if value is None:
            del merged[name]
    return merged


def selects(selector: str, values: Json) -> bool:
    def holds(term: str) -> bool:
        if parts := re.fullmatch(r"(\S+) +in +\((.*)\)", term):
            return values.get(parts[1]) in re.split(", *", parts[2])
        parts = re.fullmatch(r"(!?)([\w./-]+)(?:(!=|==?)([\w./-]*))?", term)
        if not parts:
            raise ValueError(f"not a selector: {term}")
        if not parts[3]:
            return (parts[2] in values) != bool(parts[1])
        return (values.get(parts[2]) == parts[4]) != (parts[3] == "!=")

    return all(holds(term) for term in re.findall(r"(?:[^,(]|\(.*?\))+", selector))


def whole_seconds(seconds: float) -> str:
    return f"{to_iso(seconds)[:19]}Z"


@dataclass
class Pod:
    # What keeps the pod from running, as a reason and a message.
    unscheduled: tuple[str, str] | None = None
    waiting: tuple[str, str] | None = None
    # Why the controller cannot create it.
    forbidden: str = ""
    # It runs on, though its Job has failed.
    lingers: bool = False
    termination_message: str = ""
    log: list[tuple[float, str]] = field(default_factory=list)

    def print(self, *lines: str) -> None:
        self.log += [(time.time(), line) for line in lines]


class Jobs(Api):
    name = "kubernetes"
    largest_page = 500

    def __init__(self, fake: FakeService) -> None:
        super().__init__(fake)
        self.pods: dict[Job, Pod] = {}
        self.manifests: dict[Job, Json] = {}

    def routes(self) -> list[Route]:
        jobs = "/apis/batch/v1/namespaces/(?P<place>[^/]+)/jobs"
        core = "/api/v1/namespaces/(?P<place>[^/]+)"
        return [
            (f"POST {jobs}", "submit", self.create),
            (f"GET {jobs}/(?P<id>[^/]+)", "poll", lambda call: self.full(self.job(call))),
            (f"GET {jobs}", "find", self.list_jobs),
            ("GET /apis/batch/v1/jobs", "find", self.list_jobs),
            (f"PATCH {jobs}/(?P<id>[^/]+)", "patch", self.patch),
            (f"DELETE {jobs}/(?P<id>[^/]+)", "delete", self.delete),
            (f"GET {core}/pods", "pods", self.list_pods),
            (f"DELETE {core}/pods", "delete_pods", self.delete_pods),
            (f"GET {core}/pods/(?P<id>[^/]+)-x7k2p/log", "log", self.log),
            (f"GET {core}/events", "events", self.list_events),
        ]

    def classify(self, call: Call) -> None:
        spec = call.body.get("spec", {})
        if call.verb == "patch" and spec.get("suspend"):
            call.verb = "cancel"
        elif call.verb == "submit":
            call.job_id = call.body["metadata"]["name"]
            if spec.get("suspend") or 0 in (spec.get("parallelism"), spec.get("completions")):
                call.verb = "tombstone"

    def encode(self, reply: Reply) -> Reply:
        if not reply.error or isinstance(reply.body, str):
            return reply
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
        return Reply(
            status | reply.body | {"reason": reply.error, "code": reply.status}, reply.status
        )

    def new_id(self, name: str) -> str:
        return name

    def record(self, place: str, name: str, request: Json, token: str = "", id: str = "") -> Job:
        job = super().record(place, name, request, token, id)
        self.pods[job], self.manifests[job] = Pod(), request
        return job

    def create(self, call: Call) -> Reply:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", call.job_id):
            raise Refusal(422, "Invalid", f"metadata.name: Invalid value: {call.job_id}")
        for value in call.body["metadata"].get("labels", {}).values():
            if not re.fullmatch(r"(?a)([^\W_]([\w.-]{0,61}[^\W_])?)?", value):
                raise Refusal(422, "Invalid", f"metadata.labels: Invalid value: {value}")
        if self.known(call.place, call.job_id):
            raise Refusal(409, "AlreadyExists", f'jobs.batch "{call.job_id}" already exists')
        if call.verb == "submit":
            return Reply(self.full(self.start(call, call.job_id)), 201)
        tombstone = self.record(call.place, call.job_id, call.body)
        tombstone.asked_to_stop = True
        tombstone.finish("cancelled")
        return Reply(self.full(tombstone), 201)

    def uid(self, job: Job) -> str:
        return f"00000000-0000-4000-8000-{id(job) % 16**12:012x}"

    def has_pod(self, job: Job) -> bool:
        return job.state != "cancelled" and not self.pods[job].forbidden

    def status(self, job: Job) -> Json:
        def condition(kind: str, **details: str) -> Json:
            return {"type": kind, "status": "True"} | details

        status: Json = {"startTime": whole_seconds(job.created)}
        conditions = []
        if job.state == "succeeded":
            status["succeeded"] = 1
            conditions = [condition("SuccessCriteriaMet"), condition("Complete")]
        elif job.state == "failed":
            status["failed"] = 1
            details = {"reason": "BackoffLimitExceeded", "message": "The backoff limit was reached"}
            conditions = [condition("FailureTarget", **details), condition("Failed", **details)]
        elif self.manifests[job].get("spec", {}).get("suspend"):
            status["terminating"] = int(self.has_pod(job))
            conditions = [condition("Suspended", reason="JobSuspended")]
        elif self.has_pod(job):
            pod = self.pods[job]
            status |= {"active": 1, "ready": int(not (pod.unscheduled or pod.waiting))}
            conditions = [] if job.state == "running" else [condition(job.status)]
        return status | present(conditions=conditions)

    def full(self, job: Job) -> Json:
        metadata = {
            "name": job.id,
            "namespace": job.place,
            "uid": self.uid(job),
            "resourceVersion": "1",
            "creationTimestamp": whole_seconds(job.created),
        }
        if job.state == "cancelled" and not job.asked_to_stop:
            metadata["deletionTimestamp"] = whole_seconds(job.created)
        selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": self.uid(job)}}
        served = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
        served |= {"spec": {"selector": selector}, "status": self.status(job)}
        return dict(merge_patch(merge_patch(self.manifests[job], served), job.extra))

    def listing(self, kind: str, items: list[Json], token: str = "") -> Json:
        metadata = {"resourceVersion": "1"} | ({"continue": token} if token else {})
        return {"kind": kind, "metadata": metadata, "items": items}

    def list_jobs(self, call: Call) -> Json:
        def is_wanted(job: Job) -> bool:
            labels = job.request.get("metadata", {}).get("labels", {})
            fields = {
                "metadata.name": job.id,
                "status.successful": str(int(job.state == "succeeded")),
            }
            return selects(call.parameter("labelSelector"), labels) and selects(
                call.parameter("fieldSelector"), fields
            )

        jobs, token = self.page_of_jobs(
            call.place or None, call.parameter("continue"), call.parameter("limit"), is_wanted
        )
        return self.listing("JobList", [self.full(job) for job in jobs], token)

    def patch(self, call: Call) -> Json:
        if call.headers["content-type"] != "application/merge-patch+json":
            raise Refusal(415, "UnsupportedMediaType")
        job = self.job(call)
        if call.body.get("metadata", {}).get("uid") not in (None, self.uid(job)):
            raise Refusal(409, "Conflict", "the uid has changed")
        self.manifests[job] = merge_patch(self.manifests[job], call.body)
        if call.verb == "cancel":
            self.stop(job)
        return self.full(job)

    def delete(self, call: Call) -> Json:
        job = self.job(call)
        if call.body.get("preconditions", {}).get("uid") not in (None, self.uid(job)):
            raise Refusal(409, "Conflict", "the uid has changed")
        job.forgotten = True
        policy = call.body.get("propagationPolicy") or call.parameter("propagationPolicy")
        if policy in ("Foreground", "Background"):
            self.stop(job)
        return {"kind": "Status", "status": "Success"}

    def pod_labels(self, job: Job) -> Json:
        template = job.request.get("spec", {}).get("template", {})
        own = {"job-name": job.id, "controller-uid": self.uid(job)}
        prefixed = {f"batch.kubernetes.io/{name}": value for name, value in own.items()}
        return own | prefixed | dict(template.get("metadata", {}).get("labels", {}))

    def pod_status(self, job: Job, container: str) -> Json:
        pod = self.pods[job]
        if pod.unscheduled:
            reason, message = pod.unscheduled
            condition = {"type": "PodScheduled", "status": "False"}
            condition |= {"reason": reason, "message": message}
            return {"phase": "Pending", "conditions": [condition]}
        state: Json
        if pod.waiting:
            phase = "Pending"
            state = {"waiting": {"reason": pod.waiting[0], "message": pod.waiting[1]}}
        elif not job.ended or pod.lingers:
            phase, state = "Running", {"running": {"startedAt": whole_seconds(job.created)}}
        else:
            is_success = job.state == "succeeded"
            phase = "Succeeded" if is_success else "Failed"
            state = {
                "terminated": {"exitCode": 0 if is_success else 3}
                | {"reason": "Completed" if is_success else "Error"}
                | present(message=job.error or pod.termination_message)
            }
        statuses = [{"name": container, "state": state, "restartCount": 0}]
        return {"phase": phase, "containerStatuses": statuses}

    def pod(self, job: Job) -> Json:
        spec = job.request.get("spec", {}).get("template", {}).get("spec", {})
        container = spec.get("containers", [{}])[0].get("name", "main")
        metadata = present(
            name=f"{job.id}-x7k2p",
            namespace=job.place,
            uid=self.uid(job).replace("0", "1", 1),
            labels=self.pod_labels(job),
            creationTimestamp=whole_seconds(job.created),
            deletionTimestamp=job.asked_to_stop and whole_seconds(job.created),
        )
        return {"metadata": metadata, "spec": spec, "status": self.pod_status(job, container)}

    def selected_pods(self, call: Call) -> list[Job]:
        """A pod outlives a Job that is forgotten while it runs."""
        return [
            job
            for job in self.places.get(call.place, [])
            if self.has_pod(job)
            and not (job.forgotten and job.ended)
            and selects(call.parameter("labelSelector"), self.pod_labels(job))
        ]

    def list_pods(self, call: Call) -> Json:
        pods = [self.pod(job) for job in self.selected_pods(call)]
        page, token = self.page_of(
            pods,
            call.parameter("continue"),
            call.parameter("limit"),
            lambda pod: selects(
                call.parameter("fieldSelector"), {"status.phase": pod["status"]["phase"]}
            ),
        )
        return self.listing("PodList", page, token)

    def delete_pods(self, call: Call) -> Json:
        jobs = self.selected_pods(call)
        deleted = self.listing("PodList", [self.pod(job) for job in jobs])
        for job in jobs:
            self.stop(job)
        return deleted

    def log(self, call: Call) -> Reply:
        job = self.by_id[call.place, call.job_id]
        pod = self.pods[job]
        if not self.has_pod(job):
            raise Refusal(404, "NotFound", "the pod was not found")
        if pod.waiting or pod.unscheduled:
            raise Refusal(400, "BadRequest", "the container is waiting to start")
        # The real server drops the fraction too, so it repeats lines.
        since = int(from_iso(call.parameter("sinceTime"))) if call.parameter("sinceTime") else 0
        is_stamped = call.parameter("timestamps") == "true"
        lines = [
            f"{to_iso(at)[:-1]}000Z {line}\n" if is_stamped else f"{line}\n"
            for at, line in pod.log
            if at >= since
        ]
        text = "".join(lines[-int(call.parameter("tailLines") or 0) :])
        limit = int(call.parameter("limitBytes") or len(text))
        return Reply(text[:limit], headers={"Content-Type": "text/plain"})

    def list_events(self, call: Call) -> Json:
        events = []
        for job in self.places.get(call.place, []):
            subject = {"kind": "Job", "name": job.id, "uid": self.uid(job)}
            event = {"type": "Warning", "reason": "FailedCreate"}
            fields = event | {f"involvedObject.{name}": value for name, value in subject.items()}
            if self.pods[job].forbidden and selects(call.parameter("fieldSelector"), fields):
                details = {"involvedObject": subject, "lastTimestamp": whole_seconds(job.created)}
                events.append(event | details | {"message": self.pods[job].forbidden})
        return self.listing("EventList", events)


class FakeKubernetes(FakeService):
    def __init__(self) -> None:
        super().__init__()
        self.api = Jobs(self)
        self.offer(self.api)

    def environment(self, folder: Path) -> dict[str, str]:
        """Leaves a kubeconfig in the folder."""
        context = {"cluster": "fake", "user": "etl", "namespace": "data"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "fake",
            "contexts": [{"name": "fake", "context": context}],
            "clusters": [{"name": "fake", "cluster": {"server": self.url}}],
            "users": [{"name": "etl", "user": {"token": "not-a-real-token"}}],
        }
        path = folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return {"KUBECONFIG": str(path)}

    def sign_in(self, call: Call) -> Reply | None:
        if call.path.endswith("/selfsubjectreviews"):
            return Reply({"status": {"userInfo": {"username": "etl"}}}, 201)
        return None

    def pod_of(self, job: Job) -> Pod:
        return self.api.pods[job]
