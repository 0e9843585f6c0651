"""A timeout is judged on what the job has really done, and from when it was really sent."""

from support.fake_aws import error, lose_request
from support.product import REDSHIFT, eventually, gate, is_alive

TWO_HOURS_PASS = (
    "UPDATE tasks SET started = started - 7200000; UPDATE runs SET started = started - 7200000"
)


def test_a_job_that_ended_since_the_last_poll_is_not_timed_out(moorage, aws, remote):
    aws.job_seconds = 0
    moorage.flow(f"tasks: {{a: {{{remote}, timeout: 1s, poll_interval: 1h, retries: 1}}}}")
    moorage.run()
    assert (len(aws.jobs), aws.count("cancel")) == (1, 0)


def test_a_process_that_ended_in_time_is_not_timed_out_by_a_late_recovery(moorage):
    moorage.flow(
        f"timeout: 1h\ntasks:\n  a:\n    timeout: 1h\n    run: echo $PPID > shim; {gate()}"
    )
    run = moorage.start_run()
    shim = moorage.pid_in("shim")
    run.crash()
    moorage.open_gate()
    eventually(lambda: not is_alive(shim))
    moorage.edit_store(TWO_HOURS_PASS)
    moorage("resume")
    assert moorage.states() == {"a": "succeeded"}


def test_a_throttled_first_poll_does_not_time_a_finished_job_out(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, timeout: 1h, retries: 1}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    aws.jobs[0].finish()
    aws.next("poll", error(400, "ThrottlingException"))
    moorage.edit_store(TWO_HOURS_PASS)
    moorage("resume")
    assert len(aws.jobs) == 1


def test_a_service_that_never_answers_does_not_put_a_timeout_off_for_ever(moorage, aws):
    aws.always("poll", error(503, "ServiceUnavailable"))
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, timeout: 100ms}}}}")
    moorage.start_run()
    eventually(lambda: aws.jobs and not aws.live())


def test_a_doubt_is_not_replayed_past_the_runs_timeout(moorage, aws, impatient):
    aws.always("submit", lose_request)
    moorage.flow(f"timeout: 1h\ntasks: {{a: {{{REDSHIFT}, {impatient}}}}}")
    run = moorage.start_run()
    eventually(lambda: aws.count("submit"))
    run.crash()
    aws.heal()
    moorage.edit_store(TWO_HOURS_PASS)
    moorage("resume", exits=1)
    assert aws.jobs == []


def test_a_wait_in_our_own_queue_is_not_counted(moorage, aws):
    aws.job_seconds = 0
    moorage.write("home/config.yaml", "connections: {slow: {rate_limits: {submit: 1}}}")
    tasks = "".join(f"  t{n}: {{{REDSHIFT}}}\n" for n in range(3))
    moorage.flow("defaults: {connection: slow, timeout: 1s}\ntasks:\n" + tasks)
    moorage.run()
    assert len(aws.jobs) == 3
