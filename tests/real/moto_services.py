"""For each AWS driver: a place in moto, a request to run there, and the calls that moto lacks."""

import json

ROLE = "arn:aws:iam::123456789012:role/spark"
SPARK = {"entryPoint": "s3://jobs/é.py", "entryPointArguments": ["--rows", 5]}
SETTINGS = [{"classification": "spark-defaults", "properties": {"spark.executor.cores": 2}}]


def set_progress(moto, model, progression):
    """With `manual`, a job never leaves its first state."""
    transition = {"progression": progression, "times": 1_000_000}
    body = json.dumps({"model_name": model, "transition": transition})
    moto.control("state-manager/set-transition", body, "application/json")


def redshift(moto):
    def list_statements(exchange):
        cancelled = {each.parameters["Id"] for each in moto.sent("CancelStatement")}
        statements = [
            {
                "Id": each.reply["Id"],
                "StatementName": each.parameters["StatementName"],
                "Status": "ABORTED" if each.reply["Id"] in cancelled else "STARTED",
            }
            for each in moto.sent("ExecuteStatement")
        ]
        wanted = exchange.parameters["Status"]
        return 200, {"Statements": [s for s in statements if wanted in ("ALL", s["Status"])]}

    moto.rewrites["ListStatements"] = list_statements
    return {
        "ClusterIdentifier": "main",
        "Database": "dev",
        "DbUser": "etl",
        "StatementName": "nightly",
        "Sql": "SELECT :town",
        "Parameters": [{"name": "town", "value": "Zürich"}],
    }


def emr_serverless(moto):
    def is_cancelled(run_id):
        return any(each.parameters["jobRunId"] == run_id for each in moto.sent("CancelJobRun"))

    def get_run(exchange):
        run = exchange.reply["jobRun"]
        return 200, {
            "jobRun": run | ({} if is_cancelled(run["jobRunId"]) else {"state": "RUNNING"})
        }

    def list_runs(exchange):
        runs = [
            {"id": each.reply["jobRunId"], "name": each.parameters["name"], "state": "RUNNING"}
            for each in moto.sent("StartJobRun")
            if not is_cancelled(each.reply["jobRunId"])
        ]
        return second_page(exchange, "jobRuns", runs)

    # moto's runs are born finished, and dated from midnight, where a time filter hides them.
    moto.rewrites |= {"GetJobRun": get_run, "ListJobRuns": list_runs}
    application = moto.client("emr-serverless").create_application(
        name="a", releaseLabel="emr-7.0.0", type="SPARK"
    )
    return {
        "applicationId": application["applicationId"],
        "executionRoleArn": ROLE,
        "tags": {"team": "data", "year": 2027},
        "retryPolicy": {"maxAttempts": 2},
        "jobDriver": {"sparkSubmit": SPARK},
        "configurationOverrides": {
            "applicationConfiguration": SETTINGS,
            "monitoringConfiguration": {"cloudWatchLoggingConfiguration": {"enabled": True}},
        },
    }


def second_page(exchange, field, items):
    """moto has one page only. This token needs encoding, which a signature must get right."""
    if "nextToken" in exchange.parameters:
        return 200, {field: items}
    return 200, {field: [], "nextToken": "AbC_-09=="}


def emr_eks(moto):
    def list_runs(exchange):
        cancelled = {each.parameters["id"] for each in moto.sent("CancelJobRun")}
        runs = [
            each.reply | {"clientToken": each.parameters["clientToken"], "state": "RUNNING"}
            for each in moto.sent("StartJobRun")
            if each.reply["id"] not in cancelled
        ]
        return second_page(exchange, "jobRuns", runs)

    # These too are dated from midnight.
    moto.rewrites["ListJobRuns"] = list_runs
    provider = {"type": "EKS", "id": "eks", "info": {"eksInfo": {"namespace": "spark"}}}
    cluster = moto.client("emr-containers").create_virtual_cluster(
        name="a", containerProvider=provider
    )
    return {
        "virtualClusterId": cluster["id"],
        "executionRoleArn": ROLE,
        "releaseLabel": "emr-7.5.0-latest",
        "tags": {"year": 2027},
        "jobDriver": {"sparkSubmitJobDriver": SPARK},
        "configurationOverrides": {"applicationConfiguration": SETTINGS},
    }


def emr_step(moto):
    def cancel(exchange):
        steps = [{"StepId": id, "Status": "SUBMITTED"} for id in exchange.parameters["StepIds"]]
        return 200, {"CancelStepsInfoList": steps}

    def as_cancelled(step):
        asked = [id for each in moto.sent("CancelSteps") for id in each.parameters["StepIds"]]
        return step | ({"Status": {"State": "CANCELLED"}} if step["Id"] in asked else {})

    moto.rewrites |= {
        "CancelSteps": cancel,
        "DescribeStep": lambda exchange: (200, {"Step": as_cancelled(exchange.reply["Step"])}),
        "ListSteps": lambda each: (200, {"Steps": list(map(as_cancelled, each.reply["Steps"]))}),
    }
    instances = {"InstanceCount": 1, "MasterInstanceType": "m5.xlarge"}
    cluster = moto.client("emr").run_job_flow(
        Name="a",
        ReleaseLabel="emr-7.5.0",
        Instances=instances | {"KeepJobFlowAliveWhenNoSteps": True},
        JobFlowRole="instance",
        ServiceRole="service",
    )
    step = {"Jar": "command-runner.jar", "Args": ["spark-submit", "s3://jobs/é.py", 5]}
    return {"JobFlowId": cluster["JobFlowId"], "Steps": [{"HadoopJarStep": step, "Name": "model"}]}


def glue(moto):
    def stop(exchange):
        runs = [{"JobName": "convert", "JobRunId": id} for id in exchange.parameters["JobRunIds"]]
        return 200, {"SuccessfulSubmissions": runs, "Errors": []}

    def as_stopped(run):
        asked = [id for each in moto.sent("BatchStopJobRun") for id in each.parameters["JobRunIds"]]
        return run | ({"JobRunState": "STOPPED"} if run["Id"] in asked else {})

    moto.rewrites |= {
        "BatchStopJobRun": stop,
        "GetJobRun": lambda exchange: (200, {"JobRun": as_stopped(exchange.reply["JobRun"])}),
        "GetJobRuns": lambda each: (200, {"JobRuns": list(map(as_stopped, each.reply["JobRuns"]))}),
    }
    set_progress(moto, "glue::job_run", "manual")
    moto.client("glue").create_job(
        Name="convert",
        Role=ROLE,
        Command={"Name": "glueetl"},
        ExecutionProperty={"MaxConcurrentRuns": 20},
    )
    return {
        "JobName": "convert",
        "Arguments": {"--town": "Zürich", "--rows": 5},
        "WorkerType": "G.1X",
        "NumberOfWorkers": 2,
    }


def athena(moto):
    def get_batch(exchange):
        stopped = {each.parameters["QueryExecutionId"] for each in moto.sent("StopQueryExecution")}
        queries = [
            {
                "QueryExecutionId": id,
                "Query": each.parameters["QueryString"],
                "WorkGroup": "analytics",
                "Status": {"State": "CANCELLED" if id in stopped else "RUNNING"},
            }
            for each in moto.sent("StartQueryExecution")
            if (id := each.reply["QueryExecutionId"]) in exchange.parameters["QueryExecutionIds"]
        ]
        return 200, {"QueryExecutions": queries}

    moto.rewrites["BatchGetQueryExecution"] = get_batch
    set_progress(moto, "athena::execution", "manual")
    moto.client("athena").create_work_group(Name="analytics")
    return {
        "WorkGroup": "analytics",
        "QueryExecutionContext": {"Database": "sales"},
        "ResultConfiguration": {"OutputLocation": "s3://results/"},
        "QueryString": "SELECT count(*) AS n FROM orders WHERE year = ?",
        "ExecutionParameters": [2027],
    }


# The operation that submits, and the function that prepares moto and gives the request.
DRIVERS = {
    "aws/redshift": ("ExecuteStatement", redshift),
    "aws/emr-serverless": ("StartJobRun", emr_serverless),
    "aws/emr-eks": ("StartJobRun", emr_eks),
    "aws/emr-step": ("AddJobFlowSteps", emr_step),
    "aws/glue": ("StartJobRun", glue),
    "aws/athena": ("StartQueryExecution", athena),
}
