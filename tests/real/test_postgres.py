"""The postgres driver against a real server, where every effect is counted.

Each insert into `effects` draws a number that no rollback returns, so the rows also tell how many
times the SQL was run.
"""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from real.steps import files_holding, forgetting, job_keys, swept, write_connections, write_task
from support.postgres import COMMIT, PASSWORD, USER, Moment, Postgres, Relay, environment, url
from support.product import eventually, process_field

INSERT = "INSERT INTO effects DEFAULT VALUES"
AWAIT_GATE = "SELECT pg_advisory_xact_lock_shared(1)"
GATED_INSERT = f"{INSERT}; {AWAIT_GATE}"
RETRY = {"retries": 1, "retry_delay": "10ms"}


@pytest.fixture(scope="module")
def cluster():
    with closing(Postgres()) as postgres:
        yield postgres


@pytest.fixture
def server(cluster, moorage):
    cluster.reset()
    cluster.query("CREATE TABLE effects (try serial, note text)")
    moorage.env |= environment(cluster.port)
    return cluster


@pytest.fixture
def relay(server, moorage):
    with closing(Relay(server.port)) as relay:
        moorage.env |= environment(relay.port)
        yield relay


@pytest.fixture
def gate(server):
    """`AWAIT_GATE` waits until this session is ended with `communicate()`."""
    with server.session("SELECT pg_advisory_lock(1)") as session:
        yield session


def flow(moorage, sql, task=None, **request):
    write_task(moorage, "postgres", {"sql": sql} | request, **(task or {}))


def effects(server):
    return [int(number) for (number,) in server.query("SELECT try FROM effects ORDER BY 1")]


def waiting_backend(server, kind="Lock"):
    """The pid of the task's backend, once its statement has got as far as waiting."""
    sql = f"SELECT pid FROM pg_stat_activity WHERE wait_event_type = '{kind}'"
    ((pid,),) = eventually(lambda: server.query(sql))
    return int(pid)


def await_unknown(moorage):
    """What the user is told, once the task has stopped for a person."""
    moorage.await_job("a", "unknown")
    return moorage.task("a")["waiting_for"]


def has_backend(server, pid):
    return server.query(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}") != []


def client_of(moorage, port):
    """The process of this test's moorage that is connected to `port`."""
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[9]}]" for row in table if row[2] == f"0100007F:{port:04X}"}

    def is_client(process):
        try:
            if f"MOORAGE_HOME={moorage.home}".encode() not in (
                (process / "environ").read_bytes().split(b"\0")
            ):
                return False
            return any(os.readlink(fd) in sockets for fd in (process / "fd").iterdir())
        except OSError:
            return False

    (client,) = filter(is_client, Path("/proc").glob("[0-9]*"))
    return int(client.name)


def shim_of(client):
    shim = int(process_field(client, 1))
    assert Path(f"/proc/{shim}/comm").read_text() == "moorage-shim\n"
    return shim


def test_the_outputs_are_the_last_count_and_the_last_first_row(moorage, server):
    flow(
        moorage,
        """SELECT 'earlier' AS town;
           SELECT * FROM (VALUES ('Zürich', 7, NULL, E'two\\nlines'), ('Bern', 8, 'x', ''))
             AS v (town, n, nothing, note);
           INSERT INTO effects (note) VALUES ('a'), ('b'), ('c')""",
    )
    moorage.run()
    outputs = moorage.task("a")["outputs"]
    outputs.pop("remote_id", None)
    assert outputs == {
        "town": "Zürich",
        "n": "7",
        "nothing": "",
        "note": "two\nlines",
        "rows_affected": "3",
    }
    assert effects(server) == [1, 2, 3]


def test_a_value_cannot_forge_another_output(moorage, server):
    note = "x\nEND\nEOF\nforged=1"
    flow(moorage, "SELECT $1::text AS note", parameters=[note])
    moorage.run()
    outputs = moorage.task("a")["outputs"]
    assert (outputs["note"], "forged" in outputs) == (note, False)


def test_parameters_stay_text(moorage, server):
    hostile = "'); DROP TABLE effects; -- $2 \\ é"
    moorage.flow("""
        params: {town: {type: string}}
        tasks:
          a:
            uses: postgres
            with:
              sql: INSERT INTO effects (note) VALUES ($1), ($2), ($3), ($4), ($5), ($6), ($7)
              parameters: ["${{ params.town }}", null, "", 12, true, [1, a], {k: [null]}]
    """)
    moorage.run("-p", f"town={hostile}")
    notes = json.loads(server.value("SELECT json_agg(note ORDER BY try) FROM effects"))
    assert notes[:5] == [hostile, None, "", "12", "true"]
    assert [json.loads(note) for note in notes[5:]] == [[1, "a"], {"k": [None]}]


def test_outside_text_is_not_spliced_into_sql(moorage):
    moorage.flow("""
        params: {town: {type: string}}
        tasks: {a: {uses: postgres, with: {sql: "SELECT '${{ params.town }}'"}}}
    """)
    assert "parameters" in moorage("check", "flow.yaml", exits=2)


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_the_session_has_the_isolation_timeout_and_key(moorage, server, isolation):
    flow(
        moorage,
        """SELECT current_setting('transaction_isolation') AS isolation,
                  current_setting('application_name') AS name,
                  (SELECT setting FROM pg_settings WHERE name = 'statement_timeout') AS ms""",
        {"timeout": "1h"},
        isolation=isolation,
    )
    moorage.run()
    outputs = moorage.task("a")["outputs"]
    assert outputs["isolation"] == isolation
    assert 3_500_000 < int(outputs["ms"]) < 3_700_000
    assert [outputs["name"]] == job_keys(moorage)


def test_notices_reach_the_log_while_the_statement_runs(moorage, server, gate):
    flow(moorage, f"DO $$ BEGIN RAISE NOTICE 'half way'; END $$; {AWAIT_GATE}")
    run = moorage.start_run()
    eventually(lambda: "half way" in moorage("logs", "r", "a"))
    gate.communicate()
    assert run.wait() == 0


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT 1 / 0", "division by zero"),
        ("SELEKT", "syntax error"),
        ("COPY effects TO STDOUT", "COPY"),
        ("COPY effects FROM STDIN", "COPY"),
        ("VACUUM", "cannot run inside a transaction"),
        (
            "CREATE TABLE t (n int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1), (1)",
            "duplicate key",
        ),
    ],
    ids=["error", "syntax", "copy out", "copy in", "vacuum", "error at commit"],
)
def test_a_failure_says_why_and_leaves_nothing(moorage, server, sql, reason):
    flow(moorage, f"{INSERT}; {sql}")
    assert reason in moorage.run(exits=1)
    assert (moorage.job_states("a"), effects(server)) == (["failed"], [])


def test_secrets_reach_the_server_and_nothing_that_is_kept(moorage, server):
    moorage.env["MOORAGE_SECRET_PIN"] = "hunter2-haddock"
    moorage.flow("""
        tasks:
          a:
            uses: postgres
            with:
              sql: INSERT INTO effects (note) VALUES ($1) RETURNING note
              parameters: ["${{ secrets.PIN }}"]
          b:
            uses: postgres
            with: {sql: "SELECT $1::text::int", parameters: ["${{ secrets.PIN }}"]}
    """)
    printed = moorage.run(exits=1)
    assert server.value("SELECT note FROM effects") == "hunter2-haddock"
    assert moorage.task("a")["outputs"]["note"] == "***secret***"
    assert 'integer: "***' in printed
    assert files_holding(moorage, "haddock") == files_holding(moorage, PASSWORD) == []


@pytest.mark.parametrize("way", ["url", "string", "pgpass", "service"])
def test_ways_to_find_the_server_all_survive_a_crash_and_store_no_password(
    moorage, server, gate, way
):
    for name in environment(server.port):
        del moorage.env[name]
    settings = f"host=127.0.0.1 port={server.port} user={USER} dbname=shop password={PASSWORD}"
    endpoint = {"url": url(server.port), "string": settings, "pgpass": url(server.port, "")}
    if way == "pgpass":
        moorage.write(".pgpass", f"*:*:*:{USER}:{PASSWORD}", mode=0o600)
    if way == "service":
        moorage.write(".pg_service.conf", "[shop]\n" + settings.replace(" ", "\n"))
        moorage.env["PGSERVICE"] = "shop"
        flow(moorage, GATED_INSERT)
    else:
        write_connections(moorage, shop={"endpoint": endpoint[way]})
        flow(moorage, GATED_INSERT, {"connection": "shop"})
    run = moorage.start_run()
    backend = waiting_backend(server)
    run.crash()
    # Only a new connection, with the password found afresh, can end the backend now.
    os.kill(client_of(moorage, server.port), signal.SIGKILL)
    moorage("resume", "r", exits=1)
    assert (moorage.job_states("a"), has_backend(server, backend)) == (["failed"], False)
    assert {path.name for path in files_holding(moorage, PASSWORD)} <= {"config.yaml"}


def test_a_job_is_settled_on_the_server_that_it_was_sent_to(moorage, server, gate):
    flow(moorage, GATED_INSERT)
    run = moorage.start_run()
    backend = waiting_backend(server)
    run.crash()
    os.kill(client_of(moorage, server.port), signal.SIGKILL)
    moorage.env["PGPORT"] = "1"
    moorage("kill", "r")
    assert not has_backend(server, backend)


def test_a_wrong_password_fails_the_task(moorage, server):
    moorage.env["PGPASSWORD"] = "wrong"
    flow(moorage, INSERT)
    assert "password authentication failed" in moorage.run(exits=1)


def test_connections_test_says_who_we_are(moorage, server):
    write_connections(
        moorage,
        good={"endpoint": url(server.port)},
        bad={"endpoint": url(server.port, "not-the-password")},
    )
    good = moorage("connections", "test", "good")
    assert all(word in good for word in ("postgres", USER, "shop"))
    both = moorage("connections", "test", exits=1)
    assert "password authentication failed" in both
    assert PASSWORD not in both and "not-the-password" not in both


@pytest.mark.parametrize("ends", ["while away", "after resuming"])
def test_a_statement_carries_on_through_a_crash_of_moorage(moorage, server, gate, ends):
    flow(moorage, f"{GATED_INSERT}; SELECT 42 AS answer", RETRY)
    run = moorage.start_run()
    waiting_backend(server)
    run.crash()
    if ends == "while away":
        gate.communicate()
        eventually(lambda: effects(server))
        run = moorage.start("resume", "r")
    else:
        run = moorage.start("resume", "r")
        eventually(lambda: moorage.status()["owner"])
        gate.communicate()
    assert run.wait() == 0
    assert (effects(server), moorage.task("a")["outputs"]["answer"]) == ([1], "42")


@pytest.mark.parametrize(
    ("sql", "waits_for"),
    [
        ("SELECT pg_sleep(300)", "Timeout"),
        (AWAIT_GATE, "Lock"),
        (
            "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(300); "
            "EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END $$",
            "Timeout",
        ),
    ],
    ids=["busy", "waiting on a lock", "ignoring cancels"],
)
def test_a_kill_ends_the_backend(moorage, server, gate, sql, waits_for):
    flow(moorage, f"{INSERT}; {sql}", RETRY | {"kill_grace": "500ms"})
    run = moorage.start_run()
    backend = waiting_backend(server, waits_for)
    moorage("kill", "r")
    assert not has_backend(server, backend)
    assert (run.wait(), moorage.job_states("a"), effects(server)) == (3, ["cancelled"], [])
    assert gate.poll() is None and server.value("SELECT NOT pg_try_advisory_lock(1)") == "t"


def test_a_kill_is_not_confirmed_while_the_server_cannot_be_reached(moorage, server, relay, gate):
    flow(moorage, GATED_INSERT, {"kill_grace": "100ms"})
    run = moorage.start_run()
    backend = waiting_backend(server)
    relay.is_refusing = True
    moorage("kill", "r", "--no-wait")
    eventually(lambda: relay.refused >= 3 or not run.is_running())
    assert (moorage.states(), has_backend(server, backend)) == ({"a": "killing"}, True)
    run.crash()
    relay.is_refusing = False
    moorage("resume", "r", exits=3)
    assert (moorage.job_states("a"), has_backend(server, backend)) == (["cancelled"], False)


def test_a_timeout_ends_the_backend_and_fails(moorage, server, gate):
    flow(moorage, GATED_INSERT, {"timeout": "1s"})
    assert "time" in moorage.run(exits=1)
    assert server.query("SELECT 1 FROM pg_locks WHERE NOT granted") == effects(server) == []


def test_the_server_enforces_the_timeout_while_no_moorage_runs(moorage, server, gate):
    flow(moorage, GATED_INSERT, {"timeout": "3s"})
    run = moorage.start_run()
    backend = waiting_backend(server)
    run.crash()
    eventually(lambda: not has_backend(server, backend))
    moorage("resume", "r", exits=1)
    assert effects(server) == []


def test_a_statement_that_someone_else_cancels_is_not_retried(moorage, server, gate):
    flow(moorage, GATED_INSERT, RETRY)
    run = moorage.start_run()
    server.query(f"SELECT pg_cancel_backend({waiting_backend(server)})")
    assert (run.wait(), moorage.job_states("a"), effects(server)) == (1, ["cancelled"], [])


def test_a_statement_whose_backend_someone_else_ends_is_retried(moorage, server, gate):
    flow(moorage, GATED_INSERT, RETRY)
    run = moorage.start_run()
    server.query(f"SELECT pg_terminate_backend({waiting_backend(server)})")
    eventually(lambda: moorage.job_states("a")[0] == "failed")
    gate.communicate()
    assert (run.wait(), effects(server)) == (0, [2])


@pytest.mark.parametrize(
    ("request_", "moment", "jobs", "rows"),
    [
        (r"\bBEGIN\b", Moment.ANSWERED, ["failed", "succeeded"], [1]),
        (INSERT, Moment.BEFORE, ["failed", "succeeded"], [1]),
        (INSERT, Moment.ANSWERED, ["failed", "succeeded"], [2]),
        (COMMIT, Moment.BEFORE, ["failed", "succeeded"], [2]),
        (COMMIT, Moment.ANSWERED, ["succeeded"], [1]),
    ],
    ids=["after begin", "before sql", "after sql", "before commit", "after commit"],
)
def test_a_cut_connection_has_its_effect_once(moorage, server, relay, request_, moment, jobs, rows):
    cut = relay.cut(request_, moment)
    flow(moorage, INSERT, RETRY)
    moorage.run()
    assert cut.reached.is_set()
    assert (moorage.job_states("a"), effects(server)) == (jobs, rows)


def test_a_commit_whose_reply_is_lost_keeps_its_outputs(moorage, server, relay):
    relay.cut(COMMIT, Moment.ANSWERED)
    flow(moorage, f"{INSERT} RETURNING try")
    moorage.run()
    assert moorage.task("a")["outputs"].items() >= {"try": "1", "rows_affected": "1"}.items()


def test_a_commit_that_arrives_late_finds_its_backend_gone(moorage, server, relay):
    late = relay.hold(COMMIT, Moment.BEFORE)
    flow(moorage, INSERT, RETRY)
    run = moorage.start_run()
    late.await_reached()
    first = server.value("SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'")
    os.kill(client_of(moorage, relay.port), signal.SIGKILL)
    assert (run.wait(), has_backend(server, first)) == (0, False)
    late.release()
    assert effects(server) == [2]


@pytest.mark.parametrize(
    ("moment", "job", "rows"),
    [(Moment.BEFORE, "cancelled", []), (Moment.ANSWERED, "succeeded", [1])],
    ids=["before", "after"],
)
def test_a_kill_during_the_commit_reports_what_happened(moorage, server, relay, moment, job, rows):
    hold = relay.hold(COMMIT, moment)
    flow(moorage, INSERT, {"kill_grace": "100ms"})
    run = moorage.start_run()
    hold.await_reached()
    moorage("kill", "r")
    assert (run.wait(), moorage.job_states("a"), effects(server)) == (3, [job], rows)


@pytest.mark.parametrize("victims", ["client", "shim", "all"])
def test_the_backend_of_a_killed_client_is_ended_before_the_retry(moorage, server, gate, victims):
    flow(moorage, GATED_INSERT, RETRY)
    run = moorage.start_run()
    first = waiting_backend(server)
    client = client_of(moorage, server.port)
    shim = shim_of(client)
    if victims == "all":
        run.crash()
        os.kill(shim, signal.SIGKILL)
    os.kill(shim if victims == "shim" else client, signal.SIGKILL)
    if victims == "all":
        run = moorage.start("resume", "r")
    eventually(lambda: server.value("SELECT last_value FROM effects_try_seq") == "2")
    assert not has_backend(server, first)
    gate.communicate()
    assert (run.wait(), effects(server)) == (0, [2])


@pytest.mark.parametrize("victim", ["client", "shim"])
def test_a_commit_is_found_after_its_client_is_killed(moorage, server, relay, victim):
    hold = relay.hold(COMMIT, Moment.ANSWERED)
    flow(moorage, INSERT, RETRY | {"kill_grace": "100ms"})
    run = moorage.start_run()
    hold.await_reached()
    client = client_of(moorage, relay.port)
    os.kill(client if victim == "client" else shim_of(client), signal.SIGKILL)
    assert (run.wait(), moorage.job_states("a"), effects(server)) == (0, ["succeeded"], [1])


def test_a_commit_is_found_after_a_reboot(moorage, server, relay):
    hold = relay.hold(COMMIT, Moment.ANSWERED)
    flow(moorage, INSERT, RETRY)
    run = moorage.start_run()
    hold.await_reached()
    client = client_of(moorage, relay.port)
    run.crash()
    os.kill(shim_of(client), signal.SIGKILL)
    os.kill(client, signal.SIGKILL)
    earlier_boot = "substr(principal, 1, instr(principal, '/')) || 'earlier'"
    moorage.edit_store(f"UPDATE jobs SET principal = {earlier_boot}")
    moorage("resume", "r")
    assert (moorage.job_states("a"), effects(server)) == (["succeeded"], [1])


def test_a_server_that_is_down_at_the_start_runs_nothing_and_can_be_retried(moorage, server):
    server.stop()
    flow(moorage, INSERT, {"retries": 1000, "retry_delay": "100ms"})
    run = moorage.start_run()
    eventually(lambda: "refused" in run.output + moorage("status", "r"))
    server.start()
    assert (run.wait(), effects(server)) == (0, [1])


@pytest.mark.parametrize(
    ("moment", "rows"), [(Moment.BEFORE, [2]), (Moment.ANSWERED, [1])], ids=["before", "after"]
)
def test_a_lost_commit_is_unknown_until_the_server_is_back(moorage, server, relay, moment, rows):
    hold = relay.hold(COMMIT, moment)
    flow(moorage, INSERT, RETRY)
    run = moorage.start_run()
    hold.await_reached()
    server.stop()
    hold.cut()
    assert "cannot be asked" in await_unknown(moorage)
    run.crash()
    server.start()
    moorage("resume", "r")
    assert effects(server) == rows


def test_a_commit_that_is_lost_with_a_crash_of_the_server_is_unknown(moorage, server, relay):
    hold = relay.hold(COMMIT, Moment.ANSWERED)
    flow(moorage, INSERT, RETRY)
    run = moorage.start_run()
    hold.await_reached()
    run.crash()
    server.crash()
    server.start()
    moorage.start("resume", "r")
    assert "crashed" in await_unknown(moorage)
    assert (moorage.job_states("a"), effects(server)) == (["unknown"], [1])


@pytest.mark.parametrize("is_id_reused", [False, True], ids=["quiet server", "id reused"])
def test_a_crash_of_the_server_is_never_taken_for_success(moorage, server, gate, is_id_reused):
    # With nothing written since the checkpoint, the server forgets that it gave out the id.
    server.query("CHECKPOINT", user="admin")
    flow(moorage, f"{AWAIT_GATE}; {INSERT}")
    run = moorage.start_run()
    backend = waiting_backend(server)
    ours = server.value(f"SELECT backend_xid FROM pg_stat_activity WHERE pid = {backend}")
    run.crash()
    server.crash()
    server.start()
    while is_id_reused and int(server.value("SELECT pg_current_xact_id()")) < int(ours):
        pass
    moorage.start("resume", "r")
    moorage.await_job("a", "unknown" if is_id_reused else "failed")
    assert effects(server) == []


@pytest.mark.parametrize("end", ["error", "lost client"])
def test_sql_that_commits_by_itself_and_does_not_finish_is_unknown(moorage, server, gate, end):
    rest = "SELECT 1 / 0" if end == "error" else AWAIT_GATE
    flow(moorage, f"{INSERT}; COMMIT; {rest}", RETRY)
    moorage.start_run()
    if end == "lost client":
        waiting_backend(server)
        os.kill(client_of(moorage, server.port), signal.SIGKILL)
    assert "committed by itself" in await_unknown(moorage)
    assert (moorage.job_states("a"), effects(server)) == (["unknown"], [1])


def test_sql_that_commits_by_itself_and_is_killed_says_so(moorage, server, gate):
    flow(moorage, f"{INSERT}; COMMIT; {AWAIT_GATE}")
    moorage.start_run()
    backend = waiting_backend(server)
    moorage("kill", "r")
    (job,) = moorage.task("a")["jobs"]
    assert (job["state"], has_backend(server, backend)) == ("cancelled", False)
    assert ("committed by itself" in job["detail"], effects(server)) == (True, [1])


def test_sql_that_commits_by_itself_and_finishes_succeeds(moorage, server):
    flow(moorage, f"BEGIN; {INSERT}; COMMIT; {INSERT}")
    moorage.run()
    assert effects(server) == [1, 2]


def test_with_no_transaction_an_index_is_built_concurrently(moorage, server):
    flow(moorage, "CREATE INDEX CONCURRENTLY by_note ON effects (note)", transaction=False)
    moorage.run()
    assert (
        server.value("SELECT indisvalid FROM pg_index WHERE indrelid = 'effects'::regclass") == "t"
    )


def test_with_no_transaction_a_lost_reply_is_unknown(moorage, server, relay):
    relay.cut(INSERT, Moment.ANSWERED)
    flow(moorage, INSERT, RETRY, transaction=False)
    moorage.start_run()
    assert "outside a transaction" in await_unknown(moorage)
    assert (moorage.job_states("a"), effects(server)) == (["unknown"], [1])


def test_with_no_transaction_a_kill_is_a_cancel(moorage, server, gate):
    flow(moorage, AWAIT_GATE, transaction=False)
    moorage.start_run()
    backend = waiting_backend(server)
    moorage("kill", "r")
    assert (moorage.job_states("a"), has_backend(server, backend)) == (["cancelled"], False)


@pytest.mark.parametrize("client", ["alive", "killed"])
def test_sweep_ends_a_forgotten_statement_and_nobody_elses(moorage, server, gate, client):
    flow(moorage, GATED_INSERT)
    with forgetting(moorage):
        run = moorage.start_run()
        backend = waiting_backend(server)
        run.crash()
    if client == "killed":
        os.kill(client_of(moorage, server.port), signal.SIGKILL)
    key = server.value(f"SELECT application_name FROM pg_stat_activity WHERE pid = {backend}")
    found = swept(moorage)
    assert {job["key"] for job in found} == {key}
    assert has_backend(server, backend)
    moorage("sweep", "--cancel", *(job["id"] for job in found))
    assert (has_backend(server, backend), effects(server), swept(moorage)) == (False, [], [])
    assert server.value("SELECT NOT pg_try_advisory_lock(1)") == "t"


@pytest.mark.parametrize(
    "sql",
    [f"BEGIN; {INSERT}; COMMIT; SELECT 1 / 0", f"DO $$ BEGIN {INSERT}; COMMIT; RAISE 'no'; END $$"],
)
def test_what_was_committed_outside_a_transaction_is_not_retried(moorage, server, sql):
    flow(moorage, sql, RETRY, transaction=False)
    moorage.start_run()
    assert "committed by itself" in await_unknown(moorage)
    assert effects(server) == [1]


def test_a_rollback_of_our_transaction_says_nothing_of_what_followed(moorage, server, gate):
    flow(moorage, f"/* first */ ABORT WORK; BEGIN; {INSERT}; COMMIT; {AWAIT_GATE}", RETRY)
    moorage.start_run()
    waiting_backend(server)
    os.kill(client_of(moorage, server.port), signal.SIGKILL)
    assert "committed by itself" in await_unknown(moorage)
    assert effects(server) == [1]
