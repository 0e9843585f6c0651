import os

import pytest

from support.product import eventually, gate, is_alive


def test_outputs_reach_later_tasks(moorage):
    moorage.flow("""
        tasks:
          a:
            run: printf 'rows=12\\r\\nnote<<END\\ntwo\\nlines\\nEND\\n' >> "$MOORAGE_OUTPUT"
          b:
            needs: a
            env: {NOTE: "${{ tasks.a.outputs.note }}"}
            run: echo ${{ int(tasks.a.outputs.rows) + 1 }} "$NOTE"
    """)
    moorage.run()
    assert moorage.task("a")["outputs"] == {"rows": "12", "note": "two\nlines"}
    assert moorage("logs", "r", "b") == "13 two\nlines\n"


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("run: false", "exit code 1"),
        ("run: 'false; echo not reached'", "exit code 1"),
        ("run: 'false | true', shell: bash", "exit code 1"),
        ("run: kill -SEGV $$", "SIGSEGV"),
        ("run: [no-such-program]", "cannot run `no-such-program`: No such file"),
        ("run: 'true', working_dir: nowhere", "cannot enter the folder"),
        ("run: echo oops > $MOORAGE_OUTPUT", "line 1 of $MOORAGE_OUTPUT"),
        ("run: head -c 2000000 /dev/zero > $MOORAGE_OUTPUT", "larger than the limit of 1 MiB"),
        ("run: [echo, '${{ env.NOT_SET }}']", "`env.NOT_SET` has no value"),
    ],
)
def test_a_failure_says_why(moorage, task, reason):
    moorage.flow(f"tasks: {{a: {{{task}}}}}")
    assert reason in moorage.run(exits=1)


def test_ways_to_say_what_runs(moorage):
    moorage.write("flows/no_shebang", "echo plain $1", mode=0o755)
    moorage.write("flows/sub/marker", "")
    moorage.write(
        "flows/flow.yaml",
        """
        env: {WHO: flow, KEPT: kept}
        defaults: {env: {WHO: defaults}}
        tasks:
          script: {run: ./no_shebang script}
          list: {run: [./no_shebang, "$HOME; x"]}
          python: {shell: python3, run: print(6 * 7)}
          folder: {working_dir: sub, run: ls}
          env: {env: {WHO: task}, run: echo $WHO $KEPT $MOORAGE_TASK $MOORAGE_RUN_ID}
          stdin: {run: cat; echo at the end}
          signals: {run: yes | head -1}
    """,
    )
    moorage("run", "flows/flow.yaml", "--id", "r")
    assert {name: moorage("logs", "r", name).strip() for name in moorage.states()} == {
        "script": "plain script",
        "list": "plain $HOME; x",
        "python": "42",
        "folder": "marker",
        "env": "task kept env r",
        "stdin": "at the end",
        "signals": "y",
    }


def test_hostile_text_stays_text(moorage):
    hostile = "$(touch pwned); `touch pwned` ' \" ${{ env.HOME }}"
    moorage.flow("""
        params: {text: {type: string}}
        tasks:
          by_env: {env: {TEXT: "${{ params.text }}"}, run: 'printf %s "$TEXT"'}
          by_list: {run: [printf, "%s", "${{ params.text }}"]}
          by_cast: {run: "echo ${{ path(params.text) }}"}
    """)
    assert "is not a path" in moorage.run("-p", f"text={hostile}", exits=1)
    assert moorage("logs", "r", "by_env") == moorage("logs", "r", "by_list") == hostile
    assert not (moorage.folder / "pwned").exists()


def test_secrets_reach_the_task_and_nothing_that_is_kept(moorage):
    moorage.env |= {"MOORAGE_SECRET_DB": "hunter2-swordfish", "MOORAGE_TOKEN": "ours"}
    moorage.flow(f"""
        tasks:
          a:
            env: {{PASSWORD: "${{{{ secrets.DB }}}}"}}
            run: |
              test ${{#PASSWORD}} = 17 && test -z "$MOORAGE_SECRET_DB$MOORAGE_TOKEN"
              printf 'split %.7s' "$PASSWORD"; {gate()}; echo "${{PASSWORD#???????}}"
              echo "leak=$PASSWORD" >> $MOORAGE_OUTPUT
        finally: cat $MOORAGE_JOBS_FILE
    """)
    run = moorage.start_run()
    eventually(lambda: moorage("logs", "r", "a") == "split ")
    moorage.open_gate()
    assert run.wait() == 0
    assert moorage("logs", "r", "a") == "split ***\n"
    assert moorage.task("a")["outputs"] == {"leak": "***secret***"}
    assert "${{ secrets.DB }}" in moorage("logs", "r", "finally")
    assert [
        path
        for path in moorage.home.rglob("*")
        if path.is_file() and b"swordfish" in path.read_bytes()
    ] == []


def test_children_left_behind_are_stopped_and_the_log_says_so(moorage):
    moorage.flow("tasks: {a: {run: setsid sleep 300 & echo $! > child}}")
    moorage.run()
    assert not is_alive(moorage.pid_in("child"))
    assert "left 1 process running" in moorage("logs", "r", "a")


def test_max_active_tasks_bounds_local_processes(moorage):
    moorage.flow(
        "max_active_tasks: 2\ntasks:\n" + "".join(f"  t{n}:\n    run: {gate()}\n" for n in range(4))
    )
    run = moorage.start_run()
    assert list(moorage.states().values()) == ["running", "running", "queued", "queued"]
    assert "max_active_tasks" in moorage.task("t3")["waiting_for"]
    moorage.open_gate()
    assert run.wait() == 0


def test_heavy_output_does_not_grow_memory(moorage):
    def peak_kib(size):
        moorage.flow(
            f"tasks: {{a: {{run: head -c {size} /dev/zero; grep VmHWM /proc/$PPID/status > shim; exit 1}}}}"
        )
        run = moorage.start("run", "flow.yaml")
        usage = os.wait4(run.process.pid, 0)[2]
        return usage.ru_maxrss + int(moorage.lines("shim")[0].split()[1])

    assert peak_kib("300M") < peak_kib("1K") + 20_000
    (large,) = [log for log in moorage.home.rglob("*.log") if log.stat().st_size == 300 << 20]
    large.unlink()


@pytest.mark.parametrize(
    ("principal", "outcome"),
    [
        ("substr(principal, 1, instr(principal, '/')) || 'earlier'", "failed"),
        ("'elsewhere/earlier'", "unknown"),
    ],
)
def test_only_the_same_host_and_boot_vouch_for_a_process(moorage, principal, outcome):
    moorage.flow(f"tasks:\n  a:\n    run: echo ran >> runs; {gate()}")
    run = moorage.start_run()
    moorage.await_job("a")
    run.crash()
    moorage.edit_store(f"UPDATE jobs SET principal = {principal}")

    moorage.start("resume")
    job = moorage.await_job("a", outcome)
    moorage.open_gate()
    assert ("restarted" if outcome == "failed" else "elsewhere") in job["detail"]
    assert moorage.lines("runs") == ["ran"]


def test_a_masked_output_is_never_passed_on_as_data(moorage):
    moorage.env |= {"MOORAGE_SECRET_USER": "etl", "MOORAGE_SECRET_UNUSED": "acme"}
    moorage.flow("""
        env: {USER: "${{ secrets.USER }}"}
        tasks:
          a: {run: 'printf "masked=s3://acme/etl\\nwhole=s3://acme/***" > $MOORAGE_OUTPUT'}
          b: {needs: a, run: [echo, "${{ tasks.a.outputs.masked }}"]}
          c: {needs: a, run: [echo, "${{ tasks.a.outputs.whole }}"]}
    """)
    assert "held a secret's value" in moorage.run(exits=1)
    assert moorage("logs", "r", "c") == "s3://acme/***\n"


def test_a_secret_that_is_not_set_is_found_before_anything_runs(moorage):
    moorage.flow("tasks: {a: {run: touch ran}}\nfinally: [echo, '${{ secrets.TYPO }}']")
    assert "export MOORAGE_SECRET_TYPO" in moorage.run(exits=2)
    assert moorage.json("status") == []


def test_bytes_that_are_not_utf8_still_give_valid_json(moorage):
    moorage.flow(r"""tasks: {a: {run: 'printf "m=caf\351\n" | tee $MOORAGE_OUTPUT'}}""")
    moorage.run()
    assert moorage.task("a")["outputs"] == {"m": "caf\ufffd"}
    assert moorage.json("logs", "r", "a") == [{"attempt": 1, "line": "m=caf\ufffd"}]


@pytest.mark.parametrize(
    "condition", ["tasks.a.outputs.rwos", "not tasks.a.outputs.rwos", "tasks.a.outputs.rwos != 'x'"]
)
def test_a_misspelt_output_fails_a_condition_unless_it_has_a_default(moorage, condition):
    moorage.flow(f"""
        tasks:
          a: {{run: echo rows=0 > $MOORAGE_OUTPUT}}
          typo: {{needs: a, if: "{condition}"}}
          zero: {{needs: a, if: tasks.a.outputs.rows}}
          default: {{needs: a, if: "(int(tasks.a.outputs.other) || 5) == 5"}}
    """)
    assert "no output `rwos`" in moorage.run(exits=1)
    assert list(moorage.states().values()) == ["succeeded", "failed", "skipped", "succeeded"]
