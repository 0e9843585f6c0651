import json

import pytest

from support.product import REDSHIFT, eventually

EVERY_HOOK = """
    tasks:
      a:
        run: {script}
        retries: 1
        retry_delay: 0s
        on_kill: echo a.on_kill >> hooks
        on_retry: echo a.on_retry >> hooks
        on_failure: echo a.on_failure >> hooks
    finally: echo finally >> hooks
    on_kill: echo on_kill >> hooks; exit 1
    on_failure: echo on_failure >> hooks
    on_success: echo on_success >> hooks; exit 1
"""


@pytest.mark.parametrize(
    ("script", "exit_code", "hooks"),
    [
        ("true", 0, ["on_success", "finally"]),
        ("false", 1, ["a.on_retry", "a.on_failure", "on_failure", "finally"]),
    ],
)
def test_the_hooks_of_a_run_that_ends_by_itself(moorage, script, exit_code, hooks):
    moorage.write("home/hooks/job_kill", "touch killed")
    moorage.flow(EVERY_HOOK.format(script=script))
    moorage.run(exits=exit_code)
    assert moorage.lines("hooks") == hooks
    assert not (moorage.folder / "killed").exists()


@pytest.mark.parametrize(
    ("name", "mode"), [("job_kill", 0o755), ("wsl_scheduler_job_kill_linux", 0o644)]
)
def test_the_hooks_of_a_kill_run_in_order_even_if_one_fails(moorage, name, mode):
    moorage.write(f"home/hooks/{name}", "echo installation >> hooks", mode)
    moorage.flow(EVERY_HOOK.format(script="sleep 300"))
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r")
    assert run.wait() == 3
    assert moorage.lines("hooks") == ["a.on_kill", "on_kill", "installation", "finally"]
    assert moorage.task("on_kill")["state"] == "failed"


def test_a_hook_is_told_of_the_run_and_its_jobs(moorage, aws):
    moorage.write(
        "home/hooks/job_kill",
        """
        printf '%s\\n' $MOORAGE_RUN_ID $MOORAGE_FLOW "$MOORAGE_REASON" $MOORAGE_JOBS_STOPPED > told
        cp $MOORAGE_JOBS_FILE jobs.json
    """,
    )
    moorage.flow(f"name: nightly\ntasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r", "--reason", "wrong day")
    run.wait()

    run_id, flow, reason, stopped = moorage.lines("told")
    assert (run_id, flow, reason.split(": ")[-1], stopped) == ("r", "nightly", "wrong day", "true")
    (job,) = json.loads(moorage.lines("jobs.json")[0])
    assert (job["task"], job["state"], job["remote_id"]) == ("a", "cancelled", aws.jobs[0].id)
    assert job["request"]["Sql"] == "CALL load()"


def test_a_job_that_will_not_stop_does_not_hold_up_the_kill_script(moorage, aws):
    aws.cancel_seconds = None
    moorage.write("home/hooks/job_kill", "echo $MOORAGE_JOBS_STOPPED > told")
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, kill_timeout: 200ms}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()

    assert "still open" in moorage("kill", "r", exits=4)
    assert (moorage.lines("told"), moorage.status()["state"]) == (["false"], "killing")


def test_on_kill_runs_before_the_next_attempt(moorage):
    moorage.flow("""
        tasks:
          a:
            run: echo attempt >> order; test $MOORAGE_ATTEMPT = 2 || exec sleep 300
            retries: 1
            retry_delay: 0s
            on_kill: sleep 0.1; echo hook >> order
    """)
    run = moorage.start_run()
    eventually(lambda: moorage.lines("order"))
    moorage("clear", "r", "a")
    assert run.wait() == 0
    assert moorage.lines("order") == ["attempt", "hook", "attempt"]


def test_a_hook_is_a_task_with_its_own_driver_retries_and_timeout(moorage, aws):
    moorage.flow(f"""
        tasks: {{a: {{}}}}
        finally: {{{REDSHIFT}, timeout: 300ms, retries: 1, retry_delay: 0s}}
    """)
    assert "the hook finally failed: timeout" in moorage.run()
    assert [job.state for job in aws.jobs] == ["cancelled", "cancelled"]
