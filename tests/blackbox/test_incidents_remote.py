"""Faults that users of other orchestrators reported, each as it would happen to a remote job.

These are of the core. Those that turn on a driver are in the conformance suite.
"""

import shutil
import signal

import pytest

from support.product import REDSHIFT, eventually
from support.subjects import UNAVAILABLE


@pytest.mark.parametrize(
    ("command", "final", "exit_code"),
    [
        (["kill", "r", "a"], "killed", 3),
        (["abort", "r"], "killed", 3),
        (["mark", "r", "a", "succeeded"], "succeeded", 0),
        (["mark", "r", "a", "failed"], "failed", 1),
    ],
)
def test_a_stopped_task_is_final_only_when_the_service_confirms(
    moorage, aws, remote, command, final, exit_code
):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")

    stop = moorage.start(*command)
    eventually(lambda: aws.count("cancel") >= 2)
    assert moorage.states() == {"a": "killing"}
    assert moorage.job_states("a") == ["cancelling"]
    assert stop.is_running()

    aws.jobs[0].finish("cancelled")
    assert (stop.wait(), run.wait()) == (0, exit_code)
    assert moorage.states() == {"a": final}
    assert aws.jobs[0].id in stop.output


def test_a_cleared_task_cancels_confirms_and_then_submits(moorage, aws, remote):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")

    moorage("clear", "r", "a")
    eventually(lambda: aws.count("cancel") >= 2)
    assert len(aws.jobs) == 1
    aws.job_seconds = 0
    aws.jobs[0].finish("cancelled")
    assert run.wait() == 0
    assert moorage.job_states("a") == ["cancelled", "succeeded"]


def test_status_shows_why_a_cancel_fails_after_its_owner_has_gone(moorage, service_named):
    redshift = service_named("redshift")
    run = redshift.start_active()
    has_failed_again = redshift.fail_cancels()
    moorage("kill", "r", "--no-wait")
    eventually(has_failed_again)
    run.crash()
    assert "come back later" in moorage("status", "r")


def test_a_crash_before_the_reply_is_shown_as_an_adoption(moorage, service_named):
    redshift = service_named("redshift")
    redshift.crash_in_flight(has_landed=True)
    redshift.jobs[0].finish()
    assert "adopted" in moorage("resume")


def test_a_success_after_mark_failed_changes_nothing(moorage, aws, remote):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{remote}}}, b: {{needs: a, run: touch ran}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("mark", "r", "a", "failed", "--no-wait")
    moorage.await_task("a", "killing")

    aws.jobs[0].finish()
    assert run.wait() == 1
    assert moorage.states() == {"a": "failed", "b": "upstream_failed"}
    assert not (moorage.folder / "ran").exists()


def test_a_crash_then_a_kill_then_recovery_submits_nothing(moorage, aws, remote, impatient):
    aws.always("submit", UNAVAILABLE)
    moorage.flow(f"tasks: {{a: {{{remote}, {impatient}}}, b: {{needs: a, {remote}}}}}")
    run = moorage.start_run()
    eventually(lambda: aws.count("submit") >= 1)
    run.crash()
    aws.heal()

    moorage("kill", "r", "--no-wait")
    moorage("resume", "r", exits=3)
    assert aws.jobs == []
    assert moorage.job_states("a") == ["abandoned"]


def test_kill_then_clear_with_a_slow_cancel(moorage, aws, remote):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{remote}}}}}\non_kill: echo cleaned > hook")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r", "--no-wait")
    moorage("clear", "r", "a")
    eventually(lambda: aws.count("cancel") >= 2)
    assert len(aws.jobs) == 1

    aws.jobs[0].finish("cancelled")
    eventually(lambda: len(aws.jobs) == 2)
    assert moorage.lines("hook") == ["cleaned"]
    aws.jobs[1].finish()
    assert run.wait() == 0
    assert {call.job_id for call in aws.calls if call.verb == "cancel"} == {aws.jobs[0].id}


def test_a_timeout_with_one_retry_never_has_two_live_jobs(moorage, aws, remote):
    aws.cancel_seconds = 0.3
    moorage.flow(f"tasks: {{a: {{{remote}, timeout: 1s, retries: 1, retry_delay: 0s}}}}")
    assert "timeout after 1s" in moorage.run(exits=1)
    first, second = aws.jobs
    assert (first.state, second.state) == ("cancelled", "cancelled")
    assert first.ended <= second.started


def test_a_run_timeout_cancels_every_job_and_runs_the_hooks(moorage, aws, remote):
    moorage.flow(f"""
        timeout: 2s
        tasks: {{a: {{{remote}, cancel_on_kill: false}}}}
        on_kill: echo kill >> hooks
        on_failure: echo "$MOORAGE_REASON" >> hooks
        finally: echo finally >> hooks
    """)
    assert "timeout after 2s" in moorage.run(exits=1)
    assert [job.state for job in aws.jobs] == ["cancelled"]
    assert moorage.lines("hooks") == ["kill", "timeout after 2s", "finally"]


def test_a_stalled_owner_that_wakes_cancels_nothing(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, timeout: 1h}}}}")
    stalled = moorage.start_run()
    moorage.await_job("a")
    stalled.send(signal.SIGTSTP)
    eventually(lambda: "which is stopped" in moorage("status", "r"))
    # Only a lost lock makes a live owner look dead.
    shutil.rmtree(moorage.home / "nodes")
    heir = moorage.start("resume", "r")
    eventually(lambda: moorage.status()["owner"] == f"pid {heir.process.pid}")

    stalled.send(signal.SIGCONT)
    aws.jobs[0].finish()
    assert (heir.wait(), stalled.wait()) == (0, 0)
    assert (aws.count("cancel"), len(aws.jobs)) == (0, 1)
    endings = [event for event in moorage.json("history", "r") if event["event"] == "succeeded"]
    assert [event["kind"] for event in endings] == ["task", "run"]
