"""Faults that users of other orchestrators reported, each as it would happen to a remote job."""

import shutil
import signal

import pytest

from support.fake_aws import Hold, error, lose_reply
from support.product import REDSHIFT, eventually

UNAVAILABLE = error(503, "ServiceUnavailable", "come back later")


@pytest.mark.parametrize(
    ("command", "final", "exit_code"),
    [
        (["kill", "r"], "killed", 3),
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


def test_a_kill_with_no_moorage_running_cancels_the_job_itself(moorage, aws, remote):
    moorage.flow(f"tasks: {{a: {{{remote}}}}}\non_kill: echo cleaned > hook")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()

    moorage("kill", "r")
    assert aws.jobs[0].state == "cancelled"
    assert moorage.status()["state"] == "killed"
    assert moorage.lines("hook") == ["cleaned"]


def test_a_failing_cancel_is_shown_and_survives_a_crash(moorage, aws, remote):
    aws.always("cancel", UNAVAILABLE)
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r", "--no-wait")
    eventually(lambda: aws.count("cancel") >= 2)
    run.crash()

    assert moorage.status()["state"] == "killing"
    assert "come back later" in moorage("status", "r")
    aws.heal()
    moorage("resume", exits=3)
    assert aws.jobs[0].state == "cancelled"


@pytest.mark.parametrize("after_serving", [False, True])
def test_a_kill_while_the_submit_is_in_flight_finds_the_job(moorage, aws, remote, after_serving):
    hold = Hold(after_serving)
    aws.next("submit", hold)
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    eventually(hold.reached.is_set)

    moorage("kill", "r", "--no-wait")
    if not after_serving:
        eventually(lambda: aws.count("find") >= 1)
        assert moorage.states() == {"a": "killing"}
        hold.release.set()
    assert run.wait() == 3
    assert [job.state for job in aws.jobs] == ["cancelled"]
    assert aws.count("submit") == 1


def test_a_job_that_finishes_as_it_is_killed_keeps_its_true_outcome(moorage, aws, remote):
    def finish_first(serve):
        aws.jobs[0].finish()
        return serve()

    aws.next("cancel", finish_first)
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")

    assert "before the cancel landed" in moorage("kill", "r")
    assert run.wait() == 3
    assert moorage.states() == {"a": "killed"}
    assert moorage.job_states("a") == ["succeeded"]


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


def test_a_lost_reply_gives_one_job(moorage, aws, remote):
    aws.job_seconds = 0
    aws.next("submit", lose_reply)
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    moorage.run()
    assert [job.id for job in aws.jobs] == [moorage.task("a")["outputs"]["remote_id"]]


def test_a_crash_before_the_reply_gives_one_job(moorage, aws, remote):
    hold = Hold(after_serving=True)
    aws.next("submit", hold)
    moorage.flow(f"tasks: {{a: {{{remote}}}}}")
    run = moorage.start_run()
    eventually(hold.reached.is_set)
    run.crash()

    aws.jobs[0].finish()
    assert "adopted" in moorage("resume")
    assert (len(aws.jobs), moorage.task("a")["attempt"]) == (1, 1)


def test_a_real_failure_is_retried_as_a_new_job(moorage, aws, remote):
    moorage.flow(f"tasks: {{a: {{{remote}, retries: 1, retry_delay: 0s}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    aws.job_seconds = 0
    aws.jobs[0].finish("failed", "out of memory")

    assert run.wait() == 0
    assert "out of memory" in run.output
    assert len({job.token for job in aws.jobs}) == 2


def test_failing_polls_spend_no_retry(moorage, aws, remote):
    aws.job_seconds = 0
    aws.next(
        "poll", error(400, "ThrottlingException"), UNAVAILABLE, error(403, "AccessDeniedException")
    )
    moorage.flow(f"tasks: {{a: {{{remote}, retries: 3}}}}")
    moorage.run()
    assert (aws.count("submit"), moorage.task("a")["attempt"]) == (1, 1)


def test_a_forgotten_job_is_unknown_and_waits_for_a_person(moorage, aws, remote, impatient):
    moorage.flow(f"tasks: {{a: {{{remote}, {impatient}, retries: 3}}, b: {{needs: a}}}}")
    run = moorage.start_run()
    job = moorage.await_job("a")
    aws.jobs[0].forgotten = True

    assert run.wait() == 4
    assert "ALERT" in run.output
    assert f"moorage resolve {job['id']}" in run.output
    assert moorage.states() == {"a": "unknown", "b": "pending"}

    moorage("resolve", job["id"], "succeeded", "--reason", "the table is there")
    moorage("resume", "r")
    assert len(aws.jobs) == 1
    assert "the table is there" in moorage("history", "r", "a")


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
