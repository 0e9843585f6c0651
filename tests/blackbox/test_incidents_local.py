"""Faults that users of other orchestrators reported, each as it would happen to a process."""

import os
import signal

from support.product import eventually, gate, is_alive, process_field


def shim_of(pid):
    shim = int(process_field(pid, 1))
    with open(f"/proc/{shim}/comm") as name:
        assert name.read() == "moorage-shim\n"
    return shim


def test_a_kill_during_the_retry_delay_is_final_at_once(moorage):
    moorage.flow("tasks: {a: {run: echo ran >> runs; exit 1, retries: 5, retry_delay: 1h}}")
    run = moorage.start_run()
    moorage.await_task("a", "retrying")
    assert "its retry in" in moorage.task("a")["waiting_for"]

    moorage("kill", "r")
    assert run.wait() == 3
    moorage("resume", "r", exits=3)
    assert moorage.lines("runs") == ["ran"]


def test_a_kill_before_the_process_has_spawned_keeps_it_from_starting(moorage):
    moorage.flow(f"""
        tasks:
          a:
            run: echo $$ > a.pid; {gate()}
          b: {{needs: a, run: touch ran}}
    """)
    run = moorage.start_run()
    moorage.await_job("a")
    shim = shim_of(moorage.pid_in("a.pid"))
    moorage("pause", "r")
    moorage.open_gate()
    moorage.await_task("a", "succeeded")
    # The idle shim is given the next job, and cannot act on it yet.
    os.kill(shim, signal.SIGSTOP)
    try:
        moorage.start("resume", "r")
        moorage.await_job("b", "submitting")
        moorage("kill", "r")
        assert run.wait() == 3
    finally:
        os.kill(shim, signal.SIGCONT)
    eventually(lambda: not is_alive(shim))
    assert moorage.job_states("b") == ["abandoned"]
    assert not (moorage.folder / "ran").exists()


def test_a_process_that_traps_sigterm_and_exits_0_was_killed(moorage):
    moorage.flow(f"""
        tasks:
          a:
            run: set +e; trap 'exit 0' TERM; echo $$ > a.pid; {gate()}
    """)
    run = moorage.start_run()
    moorage.pid_in("a.pid")
    moorage("kill", "r")
    assert run.wait() == 3
    job = moorage.task("a")["jobs"][0]
    assert (moorage.states(), job["state"], job["exit_code"]) == ({"a": "killed"}, "cancelled", 0)


ESCAPE_ARTISTS = """
    tasks:
      a:
        kill_grace: 300ms
        run: |
          sh -c 'trap "" TERM; echo $$ > deaf.pid; exec sleep 300' &
          setsid sh -c 'trap "" TERM; echo $$ > session.pid; exec sleep 300' &
          (setsid env -i sh -c 'echo $$ > daemon.pid; exec sleep 300' &)
          sh -c 'echo $$ > stopped.pid; kill -STOP $$; exec sleep 300' &
          echo $$ > a.pid
          exec env -i sleep 300
"""
ESCAPEES = ["deaf.pid", "session.pid", "daemon.pid", "stopped.pid", "a.pid"]


def test_no_grandchild_survives_a_kill(moorage):
    moorage.flow(ESCAPE_ARTISTS)
    run = moorage.start_run()
    pids = [moorage.pid_in(name) for name in ESCAPEES]
    moorage("kill", "r")
    assert [pid for pid in pids if is_alive(pid)] == []
    assert run.wait() == 3


def test_no_grandchild_survives_a_killed_shim(moorage):
    moorage.flow(ESCAPE_ARTISTS)
    run = moorage.start_run()
    pids = [moorage.pid_in(name) for name in ESCAPEES]
    run.crash()
    os.kill(shim_of(pids[-1]), signal.SIGKILL)

    assert "its shim was killed" in moorage("resume", exits=1)
    assert [pid for pid in pids if is_alive(pid)] == []


def test_the_tree_of_a_killed_shim_is_stopped_before_the_retry(moorage):
    moorage.flow("""
        tasks:
          a:
            retries: 1
            retry_delay: 0s
            kill_grace: 300ms
            run: |
              if test $MOORAGE_ATTEMPT = 1; then trap '' TERM; echo $$ > a.pid; exec sleep 300; fi
              ! grep -s 'State:.[RSDT]' /proc/$(cat a.pid)/status
    """)
    run = moorage.start_run()
    os.kill(shim_of(moorage.pid_in("a.pid")), signal.SIGKILL)
    assert run.wait() == 0
    assert moorage.job_states("a") == ["failed", "succeeded"]


def test_fifty_tasks_that_ignore_sigterm_share_one_grace_period(moorage):
    # One after another they would take longer than any test is given.
    task = "{run: 'trap \"\" TERM; echo $$ >> pids; exec sleep 300', kill_grace: 2s}"
    moorage.flow("max_active_tasks: 50\ntasks:\n" + "".join(f"  t{n}: {task}\n" for n in range(50)))
    run = moorage.start_run()
    eventually(lambda: len(moorage.lines("pids")) == 50)
    moorage("kill", "r")
    assert [pid for pid in moorage.lines("pids") if is_alive(pid)] == []
    assert run.wait() == 3


def test_a_process_outlives_moorage_and_its_exit_code_is_collected(moorage):
    moorage.flow(f"""
        tasks:
          a:
            run: echo $$ >> runs; {gate()}; echo after the crash; exit 7
    """)
    run = moorage.start_run()
    pid = moorage.pid_in("runs")
    run.crash()
    moorage.open_gate()
    eventually(lambda: not is_alive(pid))

    assert "after the crash" in moorage("resume", exits=1)
    assert moorage.task("a")["jobs"][0]["exit_code"] == 7
    assert len(moorage.lines("runs")) == 1


def test_a_crash_during_a_cleanup_hook_loses_no_hook(moorage):
    moorage.flow(f"""
        tasks:
          a:
            run: sleep 300
            on_kill: echo task >> hooks; {gate()}; exit 5
        on_kill: echo flow >> hooks
        finally: echo finally >> hooks
    """)
    run = moorage.start_run()
    moorage.await_job("a")
    moorage("kill", "r", "--no-wait")
    eventually(lambda: moorage.lines("hooks"))
    run.crash()
    moorage.open_gate()

    assert "the hook a.on_kill failed" in moorage("resume", exits=3)
    assert moorage.task("a.on_kill")["jobs"][0]["exit_code"] == 5
    assert moorage.lines("hooks") == ["task", "flow", "finally"]


def test_a_large_flow_does_not_starve_a_small_one(moorage):
    moorage.write(
        "large.yaml", "tasks:\n" + "".join(f"  t{n}:\n    run: {gate()}\n" for n in range(500))
    )
    moorage.flow("tasks: {a: {run: 'true'}, b: {needs: a, run: 'true'}}")
    large = moorage.start("run", "large.yaml")
    eventually(lambda: "t15: running" in large.output)
    moorage.run()
    assert large.is_running()
