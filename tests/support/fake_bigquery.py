"""BigQuery's jobs. An id is taken in one location only, and is not found without it."""

from support.fake_google_protocol import PROJECT, GoogleApi
from support.fake_service import Call, Job, Json, Refusal, Route, error_reply, present


class BigQuery(GoogleApi):
    name = "bigquery"
    throttle = error_reply(403, "rateLimitExceeded", "Exceeded rate limits")
    not_found = (404, "notFound")
    # Where the data is, and so where a job runs that names no location.
    data_location = "europe-west2"
    unreachable: tuple[str, ...] = ()

    def routes(self) -> list[Route]:
        project = f"/bigquery/v2/projects/{PROJECT}"
        return [
            (f"POST {project}/jobs", "submit", self.insert),
            (f"GET {project}/jobs/(?P<id>[^/]+)", "poll", lambda call: self.full(self.job(call))),
            (f"GET {project}/jobs", "find", self.list_jobs),
            (f"POST {project}/jobs/(?P<id>[^/]+)/cancel", "cancel", self.cancel),
            (f"GET {project}/queries/(?P<id>[^/]+)", "result", self.results),
        ]

    def classify(self, call: Call) -> None:
        if call.verb == "submit":
            call.place = call.body["jobReference"].get("location", self.data_location)
            call.job_id = call.body["jobReference"]["jobId"]
            if "moorage-tombstone" in str(call.body["configuration"].get("labels")):
                call.verb = "tombstone"
        else:
            call.place = call.parameter("location") or "US"

    def new_id(self, name: str) -> str:
        return name

    def insert(self, call: Call) -> Json:
        if (call.place, call.job_id) in self.by_id:
            raise Refusal(409, "duplicate", f"Already Exists: Job {PROJECT}:{call.job_id}")
        if call.verb == "submit":
            return self.full(self.start(call, call.job_id))
        tombstone = self.record(call.place, call.job_id, call.body)
        tombstone.finish()
        return self.full(tombstone)

    def status(self, job: Job) -> Json:
        if job.state in ("failed", "cancelled"):
            reason = "stopped" if job.state == "cancelled" else "invalidQuery"
            result = {"reason": reason, "message": job.error or "Job execution was cancelled"}
            return {"state": "DONE", "errorResult": result, "errors": [result]}
        return {"state": "DONE" if job.state == "succeeded" else job.status}

    def statistics(self, job: Job) -> Json:
        statistics: Json = {"creationTime": str(int(job.created * 1000))}
        sql = job.request.get("configuration", {}).get("query", {}).get("query")
        if job.ended:
            statistics["totalSlotMs"] = "1200"
        if job.ended and sql:
            kind = "SCRIPT" if ";" in sql else sql.split()[0].upper()
            statistics["totalBytesProcessed"] = "4096"
            statistics["query"] = present(
                statementType=kind,
                totalBytesProcessed="4096",
                totalBytesBilled="10485760",
                numDmlAffectedRows=kind in ("INSERT", "UPDATE", "DELETE", "MERGE") and "7",
            )
        return statistics

    def full(self, job: Job) -> Json:
        return {
            "kind": "bigquery#job",
            "id": f"{PROJECT}:{job.place}.{job.id}",
            "jobReference": {"projectId": PROJECT, "jobId": job.id, "location": job.place},
            "configuration": job.request.get("configuration", {}),
            "status": self.status(job),
            "statistics": self.statistics(job),
        } | job.extra

    def list_jobs(self, call: Call) -> Json:
        states = call.query.get("stateFilter")
        since = int(call.parameter("minCreationTime") or 0) / 1000
        jobs, token = self.page_of_jobs(
            None,
            call.parameter("pageToken"),
            call.parameter("maxResults"),
            lambda job: (
                job.created >= since
                and job.place not in self.unreachable
                and (not states or self.status(job)["state"].lower() in states)
            ),
        )
        items = [self.full(job) for job in jobs]
        for item in items:
            item |= present(
                state=item["status"]["state"], errorResult=item["status"].get("errorResult")
            )
            if call.parameter("projection") != "full":
                del item["configuration"]
        listing = present(jobs=items, nextPageToken=token, unreachable=self.unreachable)
        return {"kind": "bigquery#jobList"} | listing

    def cancel(self, call: Call) -> Json:
        job = self.job(call)
        before = self.full(job)
        self.stop(job)
        return {"kind": "bigquery#jobCancelResponse", "job": before}

    def results(self, call: Call) -> Json:
        self.job(call)
        row = self.fake.first_row or {}
        values = [{"v": None if value is None else str(value)} for value in row.values()]
        return {
            "jobComplete": True,
            "schema": {"fields": [{"name": name, "type": "STRING"} for name in row]},
            "totalRows": "1" if row else "0",
        } | present(rows=row and [{"f": values}])
