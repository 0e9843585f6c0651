"""Athena. A place is a workgroup, but a query is known by its id alone."""

import re
import uuid

from support.fake_aws_protocols import JsonApi
from support.fake_service import Call, Job, Json, Refusal, Route, present


class Athena(JsonApi):
    name = "athena"
    target = "AmazonAthena"

    def routes(self) -> list[Route]:
        return [
            ("StartQueryExecution", "submit", self.start_query),
            ("GetQueryExecution", "poll", self.get_query),
            ("BatchGetQueryExecution", "poll", self.get_queries),
            ("ListQueryExecutions", "find", self.list_queries),
            ("StopQueryExecution", "cancel", self.stop_query),
            ("GetQueryResults", "result", self.results),
            ("ListWorkGroups", "places", self.list_workgroups),
        ]

    def classify(self, call: Call) -> None:
        call.place = call.body.get("WorkGroup", "primary")
        call.job_id = call.body.get("QueryExecutionId", "")

    def new_id(self, name: str) -> str:
        return str(uuid.uuid4())

    def anywhere(self, query_id: str) -> Job | None:
        return next(filter(None, (self.known(place, query_id) for place in self.places)), None)

    def job(self, call: Call) -> Job:
        if job := self.anywhere(call.job_id):
            return job
        raise Refusal(400, "InvalidRequestException", f"QueryExecution {call.job_id} was not found")

    def start_query(self, call: Call) -> Json:
        token = call.body["ClientRequestToken"]
        if not 32 <= len(token) <= 128:
            raise Refusal(400, "InvalidRequestException", "the token has 32 to 128 characters")
        return {"QueryExecutionId": self.start(call, call.body["QueryString"], token).id}

    def execution(self, job: Job) -> Json:
        first_word = re.sub(r"--.*|/\*.*?\*/", "", job.name).split()[0].upper()
        statistics = {
            "DataScannedInBytes": 4096,
            "EngineExecutionTimeInMillis": 1500,
            "TotalExecutionTimeInMillis": 1500,
        }
        return {
            "QueryExecutionId": job.id,
            "Query": job.name,
            "StatementType": "DML",
            "SubstatementType": first_word,
            "WorkGroup": job.place,
            "ResultConfiguration": {"OutputLocation": f"s3://results/{job.id}.csv"},
            "Statistics": statistics if job.ended else {},
            "Status": present(
                State=job.status,
                StateChangeReason=job.error,
                SubmissionDateTime=job.created,
                AthenaError=job.state == "failed" and {"ErrorMessage": job.error},
            ),
        }

    def get_query(self, call: Call) -> Json:
        return {"QueryExecution": self.execution(self.job(call))}

    def get_queries(self, call: Call) -> Json:
        jobs = {query_id: self.anywhere(query_id) for query_id in call.body["QueryExecutionIds"]}
        if not 1 <= len(jobs) <= 50:
            raise Refusal(400, "InvalidRequestException", "a batch has 1 to 50 ids")
        return {
            "QueryExecutions": [self.execution(job) for job in jobs.values() if job],
            "UnprocessedQueryExecutionIds": [
                {
                    "QueryExecutionId": query_id,
                    "ErrorCode": "INVALID_INPUT",
                    "ErrorMessage": f"QueryExecution {query_id} was not found",
                }
                for query_id, job in jobs.items()
                if not job
            ],
        }

    def list_queries(self, call: Call) -> Json:
        jobs, token = self.page_of_jobs(
            call.place, call.body.get("NextToken"), call.body.get("MaxResults")
        )
        return {"QueryExecutionIds": [job.id for job in jobs]} | present(NextToken=token)

    def stop_query(self, call: Call) -> Json:
        self.stop(self.job(call))
        return {}

    def results(self, call: Call) -> Json:
        row = self.fake.first_row or {}
        # The column names come first, as a row of their own.
        rows = [
            {"Data": [{} if value is None else {"VarCharValue": str(value)} for value in values]}
            for values in (list(row), list(row.values()))
            if row
        ]
        return {
            "ResultSet": {
                "Rows": rows[: call.body.get("MaxResults", 1000)],
                "ResultSetMetadata": {
                    "ColumnInfo": [{"Name": name, "Type": "varchar"} for name in row]
                },
            }
        }

    def list_workgroups(self, call: Call) -> Json:
        names, token = self.page_of(
            list(dict.fromkeys(["primary", *self.places])),
            call.body.get("NextToken"),
            call.body.get("MaxResults"),
        )
        groups = [{"Name": name, "State": "ENABLED"} for name in names]
        return {"WorkGroups": groups} | present(NextToken=token)
