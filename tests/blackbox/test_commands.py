import getpass
import os
import pty
import signal
import subprocess
import termios

import pytest

from support.product import BINARY, REDSHIFT, eventually, gate, is_alive

CHAIN = """
    tasks:
      a: {run: echo a >> runs; echo n=1 >> $MOORAGE_OUTPUT}
      b: {needs: a, run: "echo b${{ int(tasks.a.outputs.n) }} >> runs; seq 100; test -e fixed"}
      c: {needs: b, run: echo c >> runs}
"""
WAITS = f"""
    tasks:
      a:
        run: echo $$ >> pids; {gate()}
      b: {{needs: a, run: echo b >> runs}}
"""


def test_a_failure_shows_the_end_of_its_log_and_how_to_restart(moorage):
    moorage.flow(CHAIN)
    output = moorage.run(exits=1)
    assert "  | 100\n" in output
    assert "  | 50\n" not in output
    assert "moorage restart r" in output
    assert "\x1b" not in output


def test_restart_keeps_successes_and_their_outputs(moorage):
    moorage.flow(CHAIN)
    moorage.run(exits=1)
    moorage.open_gate("fixed")
    moorage("restart", "r")
    assert moorage.lines("runs") == ["a", "b1", "b1", "c"]


def test_restart_uses_todays_flow_unless_told_not_to(moorage):
    moorage.flow("tasks: {gone: {}, a: {run: echo old >> runs; false}}")
    moorage.run(exits=1)
    moorage.flow("tasks: {new: {run: echo added >> runs}, a: {needs: new, run: echo new >> runs}}")
    moorage("restart", "r", "--same-version", exits=1)
    assert "today's version" in moorage("restart", "r")
    assert moorage.lines("runs") == ["old", "old", "added", "new"]
    assert moorage.states() == {"new": "succeeded", "a": "succeeded"}


def test_resume_keeps_the_flow_that_the_run_began_with(moorage):
    moorage.flow(WAITS)
    moorage.start_run().crash()
    (moorage.folder / "flow.yaml").unlink()
    moorage.open_gate()
    moorage("resume")
    assert moorage.lines("runs") == ["b"]


@pytest.mark.parametrize(
    ("flags", "runs"),
    [([], ["b1"]), (["--downstream"], ["b1", "c"]), (["--upstream"], ["a", "b1"])],
)
def test_clear_reopens_a_finished_run(moorage, flags, runs):
    moorage.flow(CHAIN)
    moorage.open_gate("fixed")
    moorage.run()
    moorage("clear", "r", "b", *flags)
    assert moorage.lines("runs")[3:] == runs


def test_marking_a_failed_task_lets_the_rest_run(moorage):
    moorage.flow(CHAIN)
    moorage.run(exits=1)
    moorage("mark", "r", "b", "succeeded", "--reason", "checked")
    assert (moorage.status()["state"], moorage.lines("runs")[-1]) == ("succeeded", "c")
    (mark,) = [event for event in moorage.json("history", "r") if event["kind"] == "command"]
    assert (mark["event"], mark["task"], mark["actor"], mark["detail"]) == (
        "mark",
        "b",
        getpass.getuser(),
        "succeeded, checked",
    )


def test_killing_one_task_spares_the_others(moorage):
    moorage.flow(WAITS + f"      other:\n        run: {gate()}\n")
    run = moorage.start_run()
    moorage("kill", "r", "a")
    assert moorage.states() == {"a": "killed", "b": "upstream_failed", "other": "running"}
    moorage.open_gate()
    assert run.wait() == 3


def test_pause_holds_back_new_tasks_until_resume(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run()
    moorage("pause", "r")
    moorage.open_gate()
    moorage.await_task("b", "queued")
    assert (moorage.status()["state"], moorage.task("b")["waiting_for"]) == (
        "paused",
        "the run to be resumed",
    )
    moorage("resume", "r")
    assert run.wait() == 0


def test_an_aborted_run_stays_closed(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run()
    moorage("abort", "r")
    assert run.wait() == 3
    for command in (["restart", "r"], ["clear", "r", "a"], ["mark", "r", "a", "succeeded"]):
        assert "aborted" in moorage(*command, exits=2)
    moorage.run("--again", exits=3)


def test_a_forced_abort_closes_at_once_and_goes_on_cancelling(moorage, aws):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("abort", "r", "--force")
    assert run.wait() == 3
    assert moorage.status()["state"] == "aborted"
    assert [job["state"] for job in moorage.json("jobs")] == ["cancelling"]

    aws.cancel_seconds = 0
    moorage.write("other.yaml", "tasks: {wait: {run: sleep 300}}")
    moorage.start("run", "other.yaml")
    eventually(lambda: moorage.job_states("a") == ["cancelled"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_kills_the_run_and_a_repeat_restarts_it(moorage, number):
    moorage.flow(WAITS)
    run = moorage.start_run()
    pid = moorage.pid_in("pids")
    run.send(number)
    assert run.wait() == 3
    assert not is_alive(pid)
    moorage.open_gate()
    assert "restarting r" in moorage.run()


def test_a_second_ctrl_c_leaves_with_the_kill_stored(moorage, aws):
    aws.cancel_seconds = None
    moorage.flow(f"tasks: {{a: {{{REDSHIFT}}}}}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.send(signal.SIGINT)
    moorage.await_task("a", "killing")
    run.send(signal.SIGINT)
    assert run.wait() == 3
    assert "1 job still open" in run.output
    assert moorage.status()["state"] == "killing"


def test_on_term_detach_leaves_the_jobs_for_a_repeat(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run("--on-term", "detach")
    pid = moorage.pid_in("pids")
    run.send(signal.SIGTERM)
    assert run.wait() == 143
    assert is_alive(pid)
    moorage.open_gate()
    assert "resuming r" in moorage.run()
    assert len(moorage.lines("pids")) == 1


def test_a_follower_only_detaches_and_takes_over_from_a_dead_owner(moorage):
    moorage.flow(WAITS)
    owner = moorage.start_run()
    first, second = (moorage.start("run", "flow.yaml", "--id", "r") for _ in range(2))
    eventually(lambda: "following r" in first.output and "following r" in second.output)
    first.send(signal.SIGINT)
    assert first.wait() == 130
    owner.crash()
    moorage.open_gate()
    assert second.wait() == 0
    assert (len(moorage.lines("pids")), moorage.lines("runs")) == (1, ["b"])


def test_repeats_that_start_together_run_once(moorage):
    moorage.flow("tasks: {a: {run: echo a >> runs}}")
    repeats = [moorage.start("run", "flow.yaml", "--id", "r") for _ in range(8)]
    assert [repeat.wait() for repeat in repeats] == [0] * 8
    assert moorage.lines("runs") == ["a"]
    moorage.run("--again")
    assert moorage.lines("runs") == ["a", "a"]


def test_a_run_that_a_person_killed_stays_killed(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run()
    moorage("kill", "r")
    run.wait()
    assert "nothing is run" in moorage.run(exits=3)


def test_an_id_is_not_reused_for_other_work(moorage):
    moorage.flow("params: {day: {type: date}}\ntasks: {a: {}}")
    moorage.run("-p", "day=2027-01-01")
    assert "day=2027-01-01" in moorage.run("-p", "day=2027-01-02", exits=2)


def test_a_second_copy_of_an_ownerless_run_is_refused(moorage):
    moorage.flow(WAITS)
    moorage.start_run().crash()
    output = moorage("run", "flow.yaml", exits=4)
    assert "moorage resume r" in output
    assert "moorage kill r" in output
    assert len(moorage.json("status")) == 1


def test_a_suspended_owner_is_named_and_obeys_when_it_wakes(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run()
    run.send(signal.SIGTSTP)
    eventually(lambda: "which is stopped" in moorage("status"))
    assert f"pid {run.process.pid}" in moorage("kill", "r", exits=4)
    moorage.open_gate()
    run.send(signal.SIGCONT)
    assert run.wait() == 3
    assert moorage.lines("runs") == []


def test_logs_follow_a_task_across_attempts(moorage):
    moorage.flow(f"""
        tasks:
          a:
            run: echo try $MOORAGE_ATTEMPT; {gate()}; test $MOORAGE_ATTEMPT = 2
            retries: 1
            retry_delay: 0s
    """)
    moorage.start_run()
    follower = moorage.start("logs", "r", "a", "-f")
    eventually(lambda: follower.output == "try 1\n")
    moorage.open_gate()
    assert follower.wait() == 0
    assert follower.output == "try 1\n--- attempt 2 ---\ntry 2\n"
    assert moorage("logs", "r", "a", "--attempt", "2") == "try 2\n"
    assert moorage.json("logs", "r", "a") == [
        {"attempt": 1, "line": "try 1"},
        {"attempt": 2, "line": "try 2"},
    ]


def test_a_terminal_shows_remote_ids_and_what_each_task_waits_for(moorage, aws):
    moorage.flow(f"tasks: {{load: {{{REDSHIFT}}}, report: {{needs: load}}}}")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    command = [BINARY, "run", "flow.yaml"]
    run = subprocess.Popen(
        command, cwd=moorage.folder, env=moorage.env | {"TERM": "xterm"}, stdout=theirs
    )
    os.close(theirs)
    screen = bytearray()

    def shows(text):
        screen.extend(os.read(ours, 65536))
        return text.encode() in screen

    try:
        eventually(lambda: shows("waiting for its job to end (STARTED)"))
        eventually(lambda: shows("waiting for load"))
        assert shows(aws.jobs[0].id)
    finally:
        run.kill()
        run.wait()
        os.close(ours)


def test_a_reader_that_stalls_does_not_hold_up_the_run(moorage):
    moorage.flow(
        "tasks:\n"
        + "".join(f"  t{n}: {{}}\n" for n in range(5000))
        + "  last: {needs: t0, run: sleep 0.3; touch done}"
    )
    with subprocess.Popen(
        [BINARY, "run", "flow.yaml", "--id", "r"],
        cwd=moorage.folder,
        env=moorage.env,
        stdout=subprocess.PIPE,
    ) as run:
        eventually((moorage.folder / "done").exists)
        eventually(lambda: moorage.json("status")[0]["state"] == "succeeded")
        assert run.poll() is None
        run.communicate()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["kill", "nope"], "there is no run `nope`"),
        (["kill", "r", ""], "it is empty"),
        (["kill", "r", "lod"], "did you mean `load`?"),
        (["clear", "r", "lod"], "did you mean `load`?"),
        (["mark", "r", "load", "done"], "succeeded"),
        (["pause", "r"], "nothing to pause"),
        (["resolve", "j1.1", "failed"], "already ended"),
        (["resolve", "j1.9", "failed"], "there is no job"),
        (["run", "missing.yaml"], "cannot read missing.yaml"),
        (["run", "flow.yaml", "--id", "a b"], "a run's id"),
        (["run", "flow.yaml", "-p", "n=many"], "`many` is not an integer"),
        (["run", "flow.yaml", "-p", "m=1"], "did you mean `n`?"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_bad_input_exits_2_and_says_why(moorage, command, message):
    moorage.flow("params: {n: 1}\ntasks: {load: {run: 'true'}}")
    moorage.run()
    assert message in moorage(*command, exits=2)
    assert [run["state"] for run in moorage.json("status")] == ["succeeded"]


def test_a_persons_kill_after_a_signal_is_not_restarted_by_a_repeat(moorage):
    moorage.flow(WAITS)
    run = moorage.start_run()
    run.send(signal.SIGTERM)
    run.wait()
    moorage("kill", "r")
    assert "nothing is run" in moorage.run(exits=3)


def test_aborting_a_run_that_succeeded_leaves_it_so(moorage):
    moorage.flow("tasks: {a: {}}")
    moorage.run()
    moorage("abort", "r")
    assert moorage.status()["state"] == "succeeded"
