import pytest

from support.fake_service import Reply, answer, error, error_reply, garble
from support.product import eventually


@pytest.fixture
def glue(service_named):
    return service_named("glue")


def fail_first_try(moorage, glue, settle="1m"):
    """The run, once moorage has seen the failure that Glue has yet to retry."""
    glue.api.max_retries = 2
    glue.connect(settle=settle)
    run = glue.start_active()
    glue.jobs[0].finish("failed", "first failure")
    eventually(lambda: "retr" in moorage.task("a")["waiting_for"])
    return run


def test_the_key_is_an_argument_and_the_usage_an_output(moorage, aws):
    aws.job_seconds = 0
    moorage.flow("""
        tasks:
          a:
            uses: aws/glue
            timeout: 90s
            with: {JobName: convert, Arguments: {--bucket: acme, --rows: 100}, NumberOfWorkers: 2}
    """)
    moorage.run()
    key = moorage.last_job()["key"]
    assert aws.jobs[0].request == {
        "JobName": "convert",
        "Arguments": {"--bucket": "acme", "--rows": "100", "--moorage_job_key": key},
        "NumberOfWorkers": 2,
        "Timeout": 2,
    }
    assert moorage.task("a")["outputs"] == {
        "remote_id": aws.jobs[0].id,
        "dpu_seconds": "180",
        "duration_seconds": "90",
    }


def test_the_dpu_seconds_that_glue_reports_win_over_its_capacity(moorage, glue):
    run = glue.start_active()
    glue.jobs[0].extra["DPUSeconds"] = 42.5
    glue.jobs[0].finish()
    assert (run.wait(), moorage.task("a")["outputs"]["dpu_seconds"]) == (0, "42.5")


@pytest.mark.parametrize("state", ["timeout", "error", "expired"])
def test_other_bad_ends_are_failures_with_their_logs(moorage, glue, state):
    run = glue.start_active()
    glue.jobs[0].finish(state)
    assert (run.wait(), moorage.job_states("a")) == (1, ["failed"])
    assert "/aws-glue/jobs" in moorage.last_job()["logs"]


def test_a_full_definition_waits_and_costs_no_retry(moorage, glue):
    glue.api.max_concurrent_runs = 1
    (stranger,) = glue.add_strangers(1)
    glue.let_new_jobs_succeed()
    glue.flow()
    run = moorage.start_run()
    eventually(lambda: glue.fake.count("submit") >= 2)

    stranger.finish()
    assert (run.wait(), len(glue.jobs), moorage.task("a")["attempt"]) == (0, 2, 1)


def test_an_operation_timeout_is_a_doubt_though_it_is_a_400(moorage, glue):
    glue.let_new_jobs_succeed()
    glue.fake.next("submit", garble(error_reply(400, "OperationTimeoutException")))
    glue.flow("retries: 1")
    moorage.run()
    assert glue.outcomes() == ["succeeded"]


def test_a_refusal_inside_a_200_is_shown_and_repeated(moorage, glue):
    run = glue.start_active()
    detail = {"ErrorCode": "JobRunCannotBeStoppedException", "ErrorMessage": "not just now"}
    refusal = {"JobName": "convert", "JobRunId": glue.jobs[0].id, "ErrorDetail": detail}
    glue.fake.always("cancel", answer(Reply({"SuccessfulSubmissions": [], "Errors": [refusal]})))
    moorage("kill", "r", "--no-wait")
    eventually(lambda: "not just now" in moorage("status", "r"))

    glue.heal()
    assert (run.wait(), glue.outcomes()) == (3, ["cancelled"])


@pytest.mark.parametrize(("end", "exit_code"), [("succeeded", 0), ("failed", 1)])
def test_glues_own_retries_are_one_job(moorage, glue, end, exit_code):
    run = fail_first_try(moorage, glue)
    second = glue.api.retry(glue.jobs[0])
    second.finish("failed", "second failure")
    glue.api.retry(second).finish(end, "last words")

    assert (run.wait(), moorage.job_states("a")) == (exit_code, [end])
    assert moorage.last_job()["remote_id"] == glue.jobs[0].id
    assert end == "succeeded" or "last words" in run.output


def test_a_kill_between_tries_stops_the_next(moorage, glue):
    run = fail_first_try(moorage, glue)
    moorage("kill", "r", "--no-wait")
    eventually(lambda: glue.fake.count("cancel") or moorage.job_states("a") == ["cancelling"])
    assert moorage.states() == {"a": "killing"}

    glue.api.retry(glue.jobs[0])
    assert (run.wait(), glue.outcomes()) == (3, ["failed", "cancelled"])


def test_a_kill_after_a_crash_finds_the_try_that_is_running(moorage, glue):
    fail_first_try(moorage, glue).crash()
    glue.api.retry(glue.jobs[0])
    moorage("kill", "r")
    assert glue.outcomes() == ["failed", "cancelled"]


def test_a_lost_reply_whose_run_is_being_retried_is_one_job(moorage, glue):
    glue.api.max_retries = 1
    glue.crash_in_flight(has_landed=True)
    glue.jobs[0].finish("failed")
    glue.api.retry(glue.jobs[0]).finish()
    moorage("resume")
    assert (len(glue.jobs), moorage.job_states("a")) == (2, ["succeeded"])
    assert moorage.last_job()["remote_id"] == glue.jobs[0].id


def test_a_retry_that_never_comes_leaves_the_failure(moorage, glue):
    glue.api.max_retries = 1
    run = glue.start_active()
    glue.jobs[0].finish("failed", "first failure")
    assert run.wait() == 1
    assert "first failure" in run.output


def test_a_timeout_is_not_waited_on_as_glue_never_retries_it(moorage, glue):
    glue.api.max_retries = 1
    glue.connect(settle="1h")
    run = glue.start_active()
    glue.jobs[0].finish("timeout")
    assert run.wait() == 1


def test_a_definition_that_cannot_be_read_is_not_taken_to_have_no_retries(moorage, glue):
    glue.api.max_retries = 1
    glue.connect(settle="1m")
    glue.fake.always("definition", error(500, "InternalServiceException"))
    run = glue.start_active()
    glue.jobs[0].finish("failed")
    eventually(lambda: glue.fake.count("definition") >= 2 or not run.is_running())

    glue.api.retry(glue.jobs[0]).finish()
    glue.heal()
    assert run.wait() == 0
