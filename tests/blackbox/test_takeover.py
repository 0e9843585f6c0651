"""When a new attempt reattaches to the job of an earlier one, and when it must not."""

import pytest

from support.product import REDSHIFT, eventually, gate

LEFT = f"{REDSHIFT}, cancel_on_kill: false"


def kill_and_leave(moorage):
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r")
    assert run.wait() == 3
    return run


def test_a_local_process_can_be_left_and_taken_over(moorage):
    moorage.flow(f"tasks:\n  a:\n    cancel_on_kill: false\n    run: echo ran >> runs; {gate()}")
    kill_and_leave(moorage)
    restart = moorage.start("restart", "r")
    moorage.await_task("a", "running")
    moorage.open_gate()
    assert restart.wait() == 0
    assert moorage.lines("runs") == ["ran"]


def test_a_left_job_stays_listed_and_its_success_is_taken_once(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{LEFT}}}}}")
    assert "left running on purpose" in kill_and_leave(moorage).output
    assert [(job["state"], job["left_running"]) for job in moorage.json("jobs")] == [
        ("active", True)
    ]

    aws.jobs[0].finish()
    moorage("restart", "r")
    assert len(aws.jobs) == 1
    aws.job_seconds = 0
    moorage("clear", "r", "a")
    assert len(aws.jobs) == 2


def test_a_left_job_that_has_failed_unseen_is_not_taken_over(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{LEFT}}}}}")
    kill_and_leave(moorage)
    aws.jobs[0].finish("failed")
    aws.job_seconds = 0
    moorage("restart", "r")
    assert moorage.job_states("a") == ["failed", "succeeded"]


@pytest.mark.parametrize(
    "change", ["not durable", "a hook ran", "the request differs", "upstream ran again"]
)
def test_a_stale_job_is_waited_for_and_not_taken_over(moorage, aws, change):
    flow = f"tasks: {{up: {{}}, a: {{needs: up, {LEFT}, durable: {change != 'not durable'}}}}}\n"
    moorage.flow(flow + ("on_kill: 'true'" if change == "a hook ran" else ""))
    kill_and_leave(moorage)
    if change == "the request differs":
        moorage.flow(flow.replace("CALL load()", "CALL reload()"))

    again = moorage.start(
        "clear", "r", "a", *(["--upstream"] if change == "upstream ran again" else [])
    )
    eventually(lambda: "earlier job" in (moorage.task("a")["waiting_for"] or ""))
    assert len(aws.jobs) == 1
    aws.job_seconds = 0
    aws.jobs[0].finish()
    assert again.wait() == 0
    assert (len(aws.jobs), aws.count("cancel")) == (2, 0)


def test_an_abort_cancels_a_job_that_was_left(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{LEFT}, on_kill: echo cleaned > hook}}}}")
    kill_and_leave(moorage)
    assert moorage.lines("hook") == []
    moorage("abort", "r")
    assert (aws.jobs[0].state, moorage.status()["state"], moorage.lines("hook")) == (
        "cancelled",
        "aborted",
        ["cleaned"],
    )


def test_a_task_with_a_live_job_cannot_be_edited_away(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{LEFT}}}}}")
    kill_and_leave(moorage)
    moorage.flow(f"tasks: {{renamed: {{{LEFT}}}}}")
    assert "--same-version" in moorage("restart", "r", exits=2)
    assert len(aws.jobs) == 1
