"""The `http` and `plugin` drivers, and their worked examples."""

import json
import re
import sys
from datetime import datetime

import pytest

from support.fake_service import Reply, answer, error, garble, lose_reply, lose_request
from support.product import REPOSITORY, Background, eventually, is_alive

EXAMPLES = REPOSITORY / "examples" / "custom"
RETRY = "retries: 1, retry_delay: 0s"
SUBMIT = {"path": "/runs", "body": {"name": "${{ job.key }}"}}
POLL = {"path": "/runs/${{ job.id }}", "state": "/status", "succeeded": "DONE", "failed": "ERROR"}


@pytest.fixture
def http(service_named):
    return service_named("http")


@pytest.fixture
def plugin(service_named):
    return service_named("plugin")


def change(service, **fields):
    service.task = getattr(service.fake, service.name)(**fields)


def test_http_sends_what_is_written_and_reads_what_is_pointed_to(moorage, http):
    moorage.env["MOORAGE_SECRET_TOKEN"] = "swordfish"
    change(
        http,
        headers={"Authorization": "Bearer ${{ secrets.TOKEN }}"},
        submit={
            "method": "PUT",
            "path": "/runs",
            "query": {"note": "a&b c/é"},
            "headers": {"Idempotency-Key": "${{ job.key }}"},
            "body": {"name": "${{ job.key }}", "epochs": 3, "tags": ["${{ run.id }}"]},
            "id": "/id",
        },
        poll=POLL | {"outputs": {"rows": "/result/rows"}, "usage": {"seconds": "/result/seconds"}},
    )
    http.let_new_jobs_succeed()
    http.flow()
    moorage.run()
    key, submit = moorage.last_job()["key"], http.fake.calls[0]
    assert (submit.method, submit.query) == ("PUT", {"note": ["a&b c/é"]})
    assert submit.body == {"name": key, "epochs": 3, "tags": ["r"]}
    assert submit.headers["idempotency-key"] == key
    assert submit.headers["content-type"] == "application/json"
    assert {call.headers["authorization"] for call in http.fake.calls} == {"Bearer swordfish"}
    outputs = {"remote_id": http.jobs[0].id, "rows": "12", "seconds": "1.5"}
    assert moorage.task("a")["outputs"] == outputs
    assert b"swordfish" not in (moorage.home / "moorage.db").read_bytes()


def test_the_url_defaults_to_the_connections_endpoint(moorage, http):
    change(http, url=None)
    http.connect(endpoint=f"{http.fake.url}/v1")
    http.let_new_jobs_succeed()
    http.flow()
    moorage.run()
    assert http.outcomes() == ["succeeded"]


def test_an_id_from_the_service_stays_one_part_of_the_path(moorage, http):
    http.api.new_id = lambda _name: "../a b?c#d"
    http.start_active()
    moorage("kill", "r")
    assert http.outcomes() == ["cancelled"]


def test_an_id_may_be_a_number(moorage, http):
    http.api.new_id = lambda _name: "9007199254740993"
    http.fake.next("submit", garble(Reply({"id": 9007199254740993})))
    http.let_new_jobs_succeed()
    http.flow()
    moorage.run()
    assert moorage.task("a")["outputs"]["remote_id"] == "9007199254740993"


def test_a_failure_says_where_its_logs_are(moorage, http):
    change(http, poll=POLL | {"logs": "/log"})
    run = http.start_active()
    http.jobs[0].finish("failed")
    assert run.wait() == 1
    assert f"logs/{http.jobs[0].id}.txt" in run.output


@pytest.mark.parametrize("status", [408, 500])
def test_some_errors_leave_a_submit_in_doubt(moorage, http, status):
    http.let_new_jobs_succeed()
    http.fake.next("submit", garble(Reply({}, status)))
    http.flow(RETRY)
    moorage.run()
    assert http.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_a_409_is_a_refusal_unless_the_id_is_our_own(moorage, http):
    http.fake.next("submit", error(409, "Conflict", "the model is locked"))
    http.flow()
    assert "the model is locked" in moorage.run(exits=1)


def test_under_a_token_a_lost_reply_is_simply_sent_again(moorage, http):
    http.api.guard = "token"
    change(http, guard="token")
    http.let_new_jobs_succeed()
    http.lose_next_reply()
    http.flow()
    moorage.run()
    assert (len(http.jobs), http.fake.count("submit"), http.fake.count("find")) == (1, 2, 0)


def test_a_token_is_not_replayed_past_its_life(moorage, http):
    change(http, guard="token", token_life="1ms")
    http.let_new_jobs_succeed()
    http.lose_next_reply()
    http.flow()
    moorage.run()
    assert (len(http.jobs), http.fake.count("submit")) == (1, 1)


def test_under_our_own_id_a_409_is_our_job(moorage, http):
    http.api.guard = "own_id"
    change(http, guard="own_id", submit=SUBMIT, find={"path": "/runs/${{ job.key }}"})
    http.let_new_jobs_succeed()
    http.lose_next_reply()
    http.fake.next("poll", error(404, "NotFound"))
    http.flow(RETRY)
    moorage.run()
    assert (http.outcomes(), http.fake.count("submit")) == (["succeeded"], 2)
    assert moorage.task("a")["outputs"]["remote_id"] == moorage.last_job()["key"]


def test_an_empty_search_past_the_retention_proves_nothing(moorage, http):
    change(http, retention="1ms")
    http.hurry()
    http.fake.next("submit", lose_request)
    http.flow()
    moorage.run(exits=4)
    assert (moorage.job_states("a"), http.fake.count("submit")) == (["unknown"], 1)


def test_a_search_whose_pages_never_end_proves_nothing(moorage, http):
    http.hurry()
    http.fake.next("submit", lose_request)
    http.fake.always("find", answer(Reply({"runs": [], "next": "again"})))
    http.flow()
    moorage.run(exits=4)
    assert (moorage.job_states("a"), http.fake.count("submit")) == (["unknown"], 1)


@pytest.mark.parametrize(
    ("service", "fields"),
    [("http", {"find": None}), ("plugin", {"guard": "none"})],
    indirect=["service"],
)
def test_with_no_find_a_submit_in_doubt_is_unknown(moorage, service, fields):
    change(service, **fields)
    service.lose_next_reply()
    service.flow(RETRY)
    moorage.run(exits=4)
    assert (moorage.job_states("a"), len(service.jobs)) == (["unknown"], 1)
    assert service.fake.count("find") == 0


def test_with_no_cancel_a_kill_waits_for_the_job_to_end(moorage, http):
    change(http, cancel=None)
    run = http.start_active()
    moorage("kill", "r", "--no-wait")
    moorage.await_task("a", "killing")
    http.jobs[0].finish()
    assert (run.wait(), moorage.job_states("a"), http.fake.count("cancel")) == (3, ["succeeded"], 0)


def test_with_no_poll_the_task_is_one_call(moorage, http):
    submit = SUBMIT | {"outputs": {"state": "/status"}}
    change(http, submit=submit, find=None, poll=None, cancel=None)
    http.flow()
    moorage.run()
    assert (moorage.task("a")["outputs"]["state"], len(http.fake.calls)) == ("RUNNING", 1)


def test_a_410_means_that_the_service_does_not_know_the_job(moorage, http):
    http.fake.always("poll", error(410, "Gone"))
    http.flow()
    moorage.run(exits=4)
    assert moorage.job_states("a") == ["unknown"]


def test_a_plugin_is_told_of_the_call_and_gives_outputs_and_usage(moorage, plugin):
    run = plugin.start_active("timeout: 90s")
    plugin.jobs[0].extra = {"outputs": {"rows": 12, "town": "Zürich"}, "usage": {"seconds": 1.5}}
    plugin.jobs[0].finish()
    assert run.wait() == 0
    submit, poll = plugin.fake.calls[:2]
    for call, job_id in ((submit, None), (poll, plugin.jobs[0].id)):
        assert (
            datetime.fromisoformat(call.body.pop("deadline")).timestamp() > plugin.jobs[0].created
        )
        assert call.body == {
            "verb": call.verb,
            "key": moorage.last_job()["key"],
            "id": job_id,
            "page": None,
            "request": {"script": "train.py"},
            "timeout_ms": 90000,
        }
    outputs = {"remote_id": plugin.jobs[0].id, "rows": "12", "town": "Zürich", "seconds": "1.5"}
    assert moorage.task("a")["outputs"] == outputs


def script_plugin(moorage, submit, folder="."):
    """A flow whose plugin has no `find`, runs `submit` for that verb, and then reports success."""
    poll = """echo '{"state": "succeeded"}'"""
    script = f"#!/bin/sh\ncase $1 in\nsubmit) {submit} ;;\n*) {poll} ;;\nesac\n"
    moorage.write(f"{folder}/plugin.sh", script, mode=0o755)
    task = "uses: plugin, with: {command: [./plugin.sh], guard: none}"
    moorage.write(f"{folder}/flow.yaml", f"tasks: {{a: {{{task}}}}}")
    return task


def test_a_plugin_runs_in_the_flows_folder_without_moorages_secrets(moorage):
    moorage.env |= {"MOORAGE_SECRET_PW": "swordfish", "COLOUR": "teal"}
    script_plugin(moorage, """env > environment; echo '{"id": "1"}'""", "flows")
    moorage("run", "flows/flow.yaml")
    assert "COLOUR=teal" in moorage.lines("flows/environment")
    assert "swordfish" not in str(moorage.lines("flows/environment"))


@pytest.mark.parametrize(
    "submit",
    [
        """echo '{"id": "1"}'; exit 1""",
        """echo '{"id": "1"}{"id": "2"}'""",
        """echo '{"id": ""}'""",
        """echo '{"error": "puzzled"}'""",
        "kill -9 $$",
        "yes",
    ],
)
def test_any_other_answer_is_a_doubt_and_shows_standard_error(moorage, submit):
    script_plugin(moorage, f"echo 'last words' >&2; {submit}")
    assert "last words" in moorage.run(exits=4)
    assert moorage.job_states("a") == ["unknown"]


def test_a_plugin_that_cannot_be_started_has_sent_nothing(moorage):
    moorage.flow("tasks: {a: {uses: plugin, with: {command: [./missing.py], guard: none}}}")
    assert "missing.py" in moorage.run(exits=1)


def test_a_plugin_and_its_children_are_killed_at_the_deadline(moorage, impatient):
    task = script_plugin(moorage, "sleep 300 & echo $! > child; wait")
    moorage.flow(f"tasks: {{a: {{{task}, {impatient}}}}}")
    moorage.run(exits=4)
    child = moorage.pid_in("child")
    eventually(lambda: not is_alive(child))


def test_a_plugin_need_not_read_a_large_request(moorage):
    script_plugin(moorage, """echo '{"id": "1"}'""")
    request = json.dumps({"lines": ["x" * 1000] * 1000})
    moorage.flow(
        f"tasks: {{a: {{uses: plugin, with: {{command: [./plugin.sh], request: {request}}}}}}}"
    )
    moorage.run()
    assert moorage.task("a")["outputs"] == {"remote_id": "1"}


@pytest.fixture
def example_port(moorage):
    command = [sys.executable, EXAMPLES / "service.py", "--port", "0"]
    service = Background(command, moorage.folder / "service.out", env=moorage.env)
    yield eventually(lambda: re.search(r"127\.0\.0\.1:(\d+)\n", service.output))[1]
    service.crash()


@pytest.mark.parametrize("driver", ["http", "plugin"])
def test_an_example_is_killed_and_then_succeeds(moorage, example_port, driver):
    flow = ["run", EXAMPLES / f"{driver}.yaml", "-p", f"port={example_port}"]
    run = moorage.start(*flow, "--id", "r", "-p", "seconds=300")
    eventually(lambda: "r: running" in run.output)
    moorage.await_job("train")
    moorage("kill", "r")
    assert (run.wait(), moorage.job_states("train")) == (3, ["cancelled"])

    moorage(*flow, "--id", "again", "-p", "seconds=0")
    assert "accuracy: 0.97" in moorage("logs", "again", "report")


@pytest.mark.parametrize("pointers", [{"key": "/name"}, {"items": "/runs", "key": "/id"}])
def test_a_search_that_does_not_fit_the_reply_starts_nothing_twice(moorage, http, pointers):
    http.hurry()
    change(
        http, find={"path": "/runs", "query": {"name": "${{ job.key }}"}, "id": "/id"} | pointers
    )
    http.fake.next("submit", lose_reply)
    http.flow()
    assert "`find` does not fit the reply" in moorage.run(exits=4)
    assert len(http.jobs) == 1


@pytest.mark.parametrize(
    ("cancel", "message"),
    [({"method": "DELTE"}, "not a method"), ({"path": "/my runs"}, "cannot hold a space")],
)
def test_a_job_that_could_not_be_cancelled_is_not_started(moorage, http, cancel, message):
    change(http, cancel=cancel)
    http.flow()
    assert message in moorage.run(exits=None)
    assert http.fake.calls == []


def test_a_secret_is_masked_in_the_form_in_which_it_was_sent(moorage, http):
    moorage.env["MOORAGE_SECRET_TOKEN"] = "sword/fish+=="
    change(
        http, submit=SUBMIT | {"id": "/id", "query": {"token": "${{ secrets.TOKEN }}", "tag": ""}}
    )
    http.fake.next("submit", answer(Reply("no such page: /runs?token=sword%2Ffish%2B%3D%3D", 400)))
    http.flow()
    assert "token=***" in moorage.run(exits=1)
    assert http.fake.calls[0].query == {"token": ["sword/fish+=="], "tag": [""]}


def test_a_deeply_nested_parameter_does_not_damage_the_store(moorage, http):
    change(
        http,
        submit=SUBMIT | {"id": "/id", "body": {"name": "${{ job.key }}", "x": "${{ params.x }}"}},
    )
    http.let_new_jobs_succeed()
    moorage.flow(f"params: {{x: {{type: list}}}}\ntasks: {{a: {{{http.task}}}}}")
    moorage.run("-p", "x=" + "[" * 126 + "]" * 126)
    assert len(http.jobs) == 1
