"""The Redshift Data API. Statements belong to the caller, so there is one place."""

import uuid
from typing import ClassVar

from support.fake_aws_protocols import JsonApi
from support.fake_service import Call, Job, Json, Route, present

FIELD_KINDS = {str: "stringValue", int: "longValue", float: "doubleValue", bool: "booleanValue"}


class Redshift(JsonApi):
    name = "redshift"
    target = "RedshiftData"
    states: ClassVar = {"running": "STARTED", "succeeded": "FINISHED", "cancelled": "ABORTED"}
    not_found = (404, "ResourceNotFoundException")
    largest_page = 100

    def routes(self) -> list[Route]:
        return [
            ("(Batch)?ExecuteStatement", "submit", self.execute),
            ("DescribeStatement", "poll", self.describe),
            ("ListStatements", "find", self.list_statements),
            ("CancelStatement", "cancel", lambda call: {"Status": self.stop(self.job(call))}),
            ("GetStatementResult", "result", self.result),
        ]

    def classify(self, call: Call) -> None:
        call.job_id = call.body.get("Id", "")

    def new_id(self, name: str) -> str:
        return str(uuid.uuid4())

    def execute(self, call: Call) -> Json:
        return {"Id": self.start(call, call.body["StatementName"], call.body["ClientToken"]).id}

    def summary(self, job: Job) -> Json:
        return {"Id": job.id, "Status": job.status, "CreatedAt": job.created}

    def describe(self, call: Call) -> Json:
        job, has_rows = self.job(call), self.fake.first_row is not None
        parts = [
            {"Id": f"{job.id}:{number}", "HasResultSet": has_rows and sql.startswith("SELECT")}
            for number, sql in enumerate(job.request.get("Sqls", []), 1)
        ]
        return {
            **self.summary(job),
            **present(Error=job.error, SubStatements=parts),
            "HasResultSet": has_rows,
            "Duration": 1_500_000_000 if job.ended else -1,
            "ResultRows": 1 if has_rows else -1,
        }

    def list_statements(self, call: Call) -> Json:
        status, prefix = call.body.get("Status", "FINISHED"), call.body.get("StatementName", "")
        jobs, token = self.page_of_jobs(
            "",
            call.body.get("NextToken"),
            call.body.get("MaxResults"),
            lambda job: job.name.startswith(prefix) and status in ("ALL", job.status),
        )
        items = [self.summary(job) | {"StatementName": job.name} for job in jobs]
        return {"Statements": items} | present(NextToken=token)

    def result(self, _call: Call) -> Json:
        row = self.fake.first_row or {}
        fields = [
            {"isNull": True} if value is None else {FIELD_KINDS[type(value)]: value}
            for value in row.values()
        ]
        return {"ColumnMetadata": [{"name": name} for name in row], "Records": [fields]}
