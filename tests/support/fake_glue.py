"""AWS Glue. A place is a job's definition, and each run of it is a job."""

import secrets
from typing import ClassVar

from support.fake_aws_protocols import JsonApi
from support.fake_service import Call, Job, Json, Refusal, Route, present


class Glue(JsonApi):
    name = "glue"
    target = "AWSGlue"
    states: ClassVar = {"stopping": "STOPPING", "cancelled": "STOPPED"}
    not_found = (400, "EntityNotFoundException")
    largest_page = 200
    max_retries = 0
    max_concurrent_runs: int | None = None

    def routes(self) -> list[Route]:
        return [
            ("StartJobRun", "submit", self.start_run),
            ("GetJobRun", "poll", lambda call: {"JobRun": self.run(self.job(call))}),
            ("GetJobRuns", "find", self.list_runs),
            ("BatchStopJobRun", "cancel", self.stop_runs),
            ("GetJob", "definition", lambda call: {"Job": self.definition(call.place)}),
            ("ListJobs|GetJobs", "places", self.list_definitions),
        ]

    def classify(self, call: Call) -> None:
        call.place = call.body.get("JobName", "")
        call.job_id = call.body.get("RunId") or ",".join(call.body.get("JobRunIds", []))

    def new_id(self, name: str) -> str:
        return f"jr_{secrets.token_hex(32)}"

    def retry(self, failed: Job) -> Job:
        """Starts Glue's own next try. The test says when, as the real gap is Glue's to choose."""
        attempt = failed.extra.get("Attempt", 0) + 1
        assert failed.state == "failed" and attempt <= self.max_retries
        run_id = f"{failed.id.partition('_attempt_')[0]}_attempt_{attempt}"
        with self.fake.lock:
            # A retry need not show the arguments, so only its id ties it to our key.
            job = self.add(failed.place, failed.name, {}, id=run_id)
            job.extra = {"Attempt": attempt, "PreviousRunId": failed.id}
        return job

    def start_run(self, call: Call) -> Json:
        if self.max_concurrent_runs is not None:
            running = sum(job.state == "running" for job in self.places[call.place])
            if running >= self.max_concurrent_runs:
                raise Refusal(400, "ConcurrentRunsExceededException", "Concurrent runs exceeded")
        return {"JobRunId": self.start(call, call.place).id}

    def run(self, job: Job) -> Json:
        return {
            "Id": job.id,
            "JobName": job.place,
            "Attempt": 0,
            "JobRunState": job.status,
            "StartedOn": job.created,
            "ExecutionTime": 90 if job.ended else 0,
            "MaxCapacity": 2.0,
            "LogGroupName": "/aws-glue/jobs",
            **present(
                Arguments=job.request.get("Arguments"),
                ErrorMessage=job.error,
                CompletedOn=job.ended and job.created + job.ended - job.started,
            ),
            **job.extra,
        }

    def list_runs(self, call: Call) -> Json:
        jobs, token = self.page_of_jobs(
            call.place, call.body.get("NextToken"), call.body.get("MaxResults")
        )
        return {"JobRuns": [self.run(job) for job in jobs]} | present(NextToken=token)

    def stop_runs(self, call: Call) -> Json:
        stopped, errors = [], []
        for run_id in call.body["JobRunIds"]:
            job = self.known(call.place, run_id)
            entry: Json = {"JobName": call.place, "JobRunId": run_id}
            if job and self.stop(job):
                stopped.append(entry)
            else:
                code = "JobRunCannotBeStoppedException" if job else "EntityNotFoundException"
                errors.append(entry | {"ErrorDetail": {"ErrorCode": code, "ErrorMessage": code}})
        return {"SuccessfulSubmissions": stopped, "Errors": errors}

    def definition(self, name: str) -> Json:
        return {
            "Name": name,
            "MaxRetries": self.max_retries,
            "ExecutionProperty": {"MaxConcurrentRuns": self.max_concurrent_runs or 1000},
        }

    def list_definitions(self, call: Call) -> Json:
        names, token = self.page_of(
            list(self.places), call.body.get("NextToken"), call.body.get("MaxResults")
        )
        if call.operation == "ListJobs":
            return {"JobNames": names} | present(NextToken=token)
        return {"Jobs": [self.definition(name) for name in names]} | present(NextToken=token)
