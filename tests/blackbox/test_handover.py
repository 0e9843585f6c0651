"""Cleanup when the process that is left to do it is not the one that began the run."""

import pytest

from support.fake_aws import Hold, error, error_reply
from support.product import REDSHIFT, eventually, gate


def leave_a_late_arrival(moorage, aws, impatient):
    """The request lands after its job was given up, and the watch for that has run its time."""
    hold = Hold()
    aws.next("submit", hold)
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, {impatient}}}}}")
    run = moorage.start_run()
    eventually(hold.reached.is_set)
    run.crash()
    moorage("kill", "r")
    hold.release.set()
    eventually(aws.live)
    moorage.edit_store("UPDATE jobs SET search_until = search_until - 3600000")


@pytest.mark.parametrize("trouble", ["a 503", "no keys", "other keys"])
def test_only_a_complete_search_ends_the_watch_for_late_arrivals(moorage, aws, impatient, trouble):
    leave_a_late_arrival(moorage, aws, impatient)
    if trouble == "a 503":
        aws.always("find", error(503, "ServiceUnavailable"))
    else:
        moorage.env["AWS_ACCESS_KEY_ID"] = "" if trouble == "no keys" else "AKIDOTHER"
        aws.jobs[0].forgotten = True
    assert "1 job still open" in moorage("resume")

    aws.heal()
    aws.jobs[0].forgotten = False
    moorage.env |= aws.environment()
    moorage("resume")
    assert (aws.live(), moorage.json("jobs")) == ([], [])


def test_resume_learns_how_a_left_job_ended(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}, cancel_on_kill: false}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r")
    run.wait()
    aws.jobs[0].finish()
    moorage("resume")
    assert moorage.job_states("a") == ["succeeded"]
    assert "but its job succeeded" in moorage("status", "r")


def test_a_kill_with_fresh_keys_takes_over_from_an_owner_whose_keys_have_expired(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    aws.rejected_keys["AKIDEXAMPLE"] = error_reply(400, "ExpiredTokenException")
    moorage.env["AWS_ACCESS_KEY_ID"] = "AKIDFRESH"
    moorage("kill", "r")
    assert (aws.jobs[0].state, run.wait()) == ("cancelled", 3)


def test_a_caretaker_with_no_keys_gives_way_to_one_that_has_them(moorage, aws):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    moorage("kill", "r", "--no-wait")
    moorage.write("other.yaml", "tasks: {wait: {run: sleep 300}}")
    moorage.env["AWS_ACCESS_KEY_ID"] = ""
    moorage.start("run", "other.yaml")
    eventually(lambda: "no AWS credentials" in moorage("jobs"))

    aws.cancel_seconds = 0
    moorage.env |= aws.environment()
    moorage.start("run", "other.yaml")
    eventually(lambda: moorage.job_states("a") == ["cancelled"])


def test_a_hook_waits_for_a_moorage_that_has_its_secret(moorage):
    moorage.env["MOORAGE_SECRET_DB"] = "swordfish"
    moorage.flow("""
        tasks: {a: {run: sleep 300}}
        on_kill: {env: {DB: "${{ secrets.DB }}"}, run: 'echo ${#DB} > hook'}
    """)
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()

    del moorage.env["MOORAGE_SECRET_DB"]
    assert "export MOORAGE_SECRET_DB" in moorage("kill", "r", exits=4)
    assert moorage.job_states("a") == ["cancelled"]
    moorage.env["MOORAGE_SECRET_DB"] = "swordfish"
    moorage("resume", exits=3)
    assert moorage.lines("hook") == ["9"]


def test_what_cannot_be_masked_is_not_kept(moorage, aws):
    moorage.env["MOORAGE_SECRET_PW"] = "swordfish"
    moorage.flow(
        "tasks: {a: {uses: aws/redshift, with: {WorkgroupName: w, Sql: '${{ unsafe(secrets.PW) }}'}}}"
    )
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    aws.jobs[0].finish("failed", "syntax error near swordfish")

    del moorage.env["MOORAGE_SECRET_PW"]
    assert "withheld" in moorage("resume", exits=1)
    assert b"swordfish" not in (moorage.home / "moorage.db").read_bytes()


def test_the_hooks_of_a_forced_abort_are_seen_through(moorage):
    moorage.flow(
        f"tasks: {{a: {{run: sleep 300}}}}\non_kill: {gate()}\nfinally: echo ran > finally"
    )
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("abort", "r", "--force")
    moorage.await_job("on_kill")
    run.crash()

    moorage.write("other.yaml", "tasks: {a: {}}")
    assert "its cleanup is unfinished" in moorage("run", "other.yaml")
    moorage.open_gate()
    moorage("resume", exits=3)
    assert moorage.lines("finally") == ["ran"]


def test_a_wrong_config_does_not_stand_in_the_way_of_a_cancel(moorage, aws):
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    moorage.write("home/config.yaml", "conections: {}")
    assert "config.yaml:1:1" in moorage("kill", "r", exits=2)
    assert aws.live() == []
