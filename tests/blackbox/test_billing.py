"""What `moorage jobs` says is costing money now, and what each job cost."""

import pytest

from support.subjects import REGION

AWS, GOOGLE = "console.aws.amazon.com/", "https://console.cloud.google.com/"


@pytest.mark.parametrize(
    ("service", "parts"),
    [
        ("redshift", [AWS, "eu-west-1"]),
        ("emr", [AWS, "eu-west-1"]),
        ("emr-eks", [AWS, "eu-west-1"]),
        ("emr-step", [AWS, "eu-west-1", "j-2AGAPLF"]),
        ("glue", [AWS, "eu-west-1", "/job/convert/run/{id}"]),
        ("athena", [AWS, "eu-west-1", "{id}"]),
        ("bigquery", [GOOGLE, "project=acme-prod", REGION, "{id}"]),
        ("dataproc", [GOOGLE, "project=acme-prod", REGION, "/jobs/{id}"]),
        ("dataproc-batch", [GOOGLE, "project=acme-prod", f"/batches/{REGION}/{{id}}"]),
        ("dataflow", [GOOGLE, "project=acme-prod", f"/jobs/{REGION}/{{id}}"]),
    ],
    indirect=["service"],
)
def test_a_live_job_has_a_console_link(moorage, service, parts):
    service.start_active()
    (job,) = moorage.json("jobs")
    assert [
        part for part in parts if part.format(id=service.jobs[0].id) not in job["console"]
    ] == []
    assert job["console"] in moorage("jobs")


@pytest.mark.parametrize("service", ["http", "plugin"], indirect=True)
def test_a_custom_job_has_the_link_that_its_task_gives(moorage, service):
    service.task = getattr(service.fake, service.name)(console="https://ui.example/${{ job.id }}")
    service.start_active()
    assert f"https://ui.example/{service.jobs[0].id}" in moorage("jobs")


@pytest.mark.parametrize(
    ("service", "name", "amount"),
    [("emr", "vcpu_hours", "0.5"), ("glue", "dpu_seconds", "180"), ("bigquery", "slot_ms", "1200")],
    indirect=["service"],
)
def test_a_killed_job_keeps_its_usage(moorage, service, name, amount):
    service.start_active()
    moorage("kill", "r")
    assert moorage.json("jobs") == []
    assert str(moorage.json("jobs", "--all")[0]["usage"][name]) == amount
    assert name in moorage("jobs", "--all")
