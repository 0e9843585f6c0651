"""What `check` catches in each driver's request, before any service can ignore it."""

import re

import pytest

OUTSIDE = "'${{ params.text }}'"
HTTP = "url: 'http://127.0.0.1:1', submit: {path: /runs}"


def check(moorage, driver, fields, exits=2):
    moorage.flow(
        f"params: {{text: {{type: string}}}}\ntasks: {{a: {{uses: {driver}, with: {{{fields}}}}}}}"
    )
    return moorage("check", "flow.yaml", exits=exits)


@pytest.mark.parametrize(
    ("driver", "fields", "meant"),
    [
        ("aws/redshift", "WorkgroupName: w, Sql: x, Databse: d", "Database"),
        ("aws/emr-serverless", "applicationID: a", "applicationId"),
        ("aws/emr-eks", "virtualClusterId: v, releaseLable: r", "releaseLabel"),
        (
            "aws/emr-step",
            "JobFlowId: j, Steps: [{Name: n, HadoopJarStep: {Jar: j, Arg: []}}]",
            "Args",
        ),
        ("aws/glue", "JobName: j, Argumnets: {}", "Arguments"),
        ("aws/athena", "QueryString: q, Workgroup: w", "WorkGroup"),
        ("gcp/bigquery", "sql: q, locaton: EU", "location"),
        ("gcp/bigquery", "configuration: {query: {query: q, useLegacySQL: true}}", "useLegacySql"),
        ("gcp/dataproc", "job: {placement: {clusterName: c}, pySparkJob: {}}", "pysparkJob"),
        ("gcp/dataproc-batch", "batch: {pysparkBatch: {}, runtimeConfg: {}}", "runtimeConfig"),
        ("gcp/dataflow", "gcsPath: p, launchParameters: {paramters: {}}", "parameters"),
        ("kubernetes", "image: i, comand: [c]", "command"),
        ("postgres", "sql: q, isolaton: serializable", "isolation"),
        ("http", f"{HTTP}, poll: {{path: /, state: /s, suceeded: [x]}}", "succeeded"),
        ("plugin", "command: [p], requst: {}", "request"),
    ],
)
def test_a_misspelt_field(moorage, driver, fields, meant):
    assert f"did you mean `{meant}`?" in check(moorage, driver, fields)


@pytest.mark.parametrize(
    ("driver", "fields", "missing"),
    [
        ("aws/redshift", "WorkgroupName: w", "Sql"),
        ("aws/emr-serverless", "executionRoleArn: r", "applicationId"),
        ("aws/emr-eks", "jobTemplateId: t", "virtualClusterId"),
        ("aws/emr-step", "JobFlowId: j", "Steps"),
        ("aws/emr-step", "JobFlowId: j, Steps: [{Name: n, HadoopJarStep: {Args: [a]}}]", "Jar"),
        ("aws/glue", "Timeout: 5", "JobName"),
        ("aws/athena", "WorkGroup: w", "QueryString"),
        ("gcp/bigquery", "location: EU", "sql"),
        ("gcp/dataproc", "region: r", "job"),
        ("gcp/dataproc-batch", "region: r", "batch"),
        ("gcp/dataflow", "location: l", "gcsPath"),
        ("kubernetes", "command: [c]", "image"),
        ("postgres", "transaction: false", "sql"),
        ("http", "url: 'http://127.0.0.1:1'", "submit"),
        ("http", f"{HTTP}, poll: {{path: /, succeeded: [x]}}", "state"),
        ("plugin", "request: {}", "command"),
    ],
)
def test_a_missing_field(moorage, driver, fields, missing):
    assert re.search(rf"error: .*\b{missing}\b", check(moorage, driver, fields))


@pytest.mark.parametrize(
    ("driver", "fields"),
    [
        ("aws/athena", f"QueryString: {OUTSIDE}"),
        ("aws/athena", f"QueryString: q, ExecutionParameters: [{OUTSIDE}]"),
        (
            "aws/emr-serverless",
            f"applicationId: a, executionRoleArn: r, jobDriver: {{hive: {{query: {OUTSIDE}}}}}",
        ),
        ("gcp/bigquery", f"sql: {OUTSIDE}"),
        ("gcp/bigquery", f"configuration: {{query: {{query: {OUTSIDE}}}}}"),
        (
            "gcp/dataproc",
            f"job: {{placement: {{clusterName: c}}, hiveJob: {{queryList: {{queries: [{OUTSIDE}]}}}}}}",
        ),
        ("kubernetes", f"image: i, command: [sh, -c, {OUTSIDE}]"),
        ("kubernetes", f"image: i, command: [sh, -c], args: [{OUTSIDE}]"),
        ("postgres", f"sql: {OUTSIDE}"),
        ("http", f"url: {OUTSIDE}, submit: {{path: /runs}}"),
        ("http", f"url: 'http://127.0.0.1:1', submit: {{path: {OUTSIDE}}}"),
        ("plugin", f"command: [{OUTSIDE}]"),
    ],
)
def test_outside_text_in_code(moorage, driver, fields):
    assert "`params.text` is outside text" in check(moorage, driver, fields)


@pytest.mark.parametrize(
    ("driver", "fields"),
    [
        ("aws/glue", f"JobName: j, Arguments: {{--town: {OUTSIDE}}}"),
        ("gcp/bigquery", f"sql: q, parameters: {{town: {OUTSIDE}}}"),
        ("kubernetes", f"image: i, command: [dbt, {OUTSIDE}], env: {{TOWN: {OUTSIDE}}}"),
        (
            "http",
            f"url: 'http://127.0.0.1:1', submit: {{query: {{q: {OUTSIDE}}}, body: [{OUTSIDE}]}}",
        ),
        ("plugin", f"command: [p], request: {{town: {OUTSIDE}}}"),
    ],
)
def test_outside_text_as_data_is_fine(moorage, driver, fields):
    assert check(moorage, driver, fields, exits=0) == "flow.yaml: ok\n"


def test_a_field_that_is_nothing_like_ours_is_sent_with_a_warning(moorage, aws):
    assert "warning" in check(moorage, "aws/glue", "JobName: j, Frobnicate: 1", exits=0)
    aws.job_seconds = 0
    moorage.run("-p", "text=unused")
    assert aws.jobs[0].request["Frobnicate"] == 1


@pytest.mark.parametrize(
    ("driver", "request_"),
    [
        ("gcp/bigquery", "{sql: DELETE FROM t, dryRun: true}"),
        ("gcp/dataflow", "{gcsPath: 'gs://t', parameters: {a: b}}"),
        ("kubernetes", "{image: i, metadata: {namespace: prod}}"),
        ("postgres", "{sql: SELECT 1, autocommit: true}"),
        ("http", "{url: 'http://127.0.0.1:1', submit: {json: {}}}"),
    ],
)
def test_a_field_that_would_be_dropped_is_an_error(moorage, driver, request_):
    moorage.flow(f"tasks: {{a: {{uses: {driver}, with: {request_}}}}}")
    assert "error: unknown field" in moorage("check", "flow.yaml", exits=2)
