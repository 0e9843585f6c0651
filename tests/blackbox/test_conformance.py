"""What every driver must do. Duplicates and orphans are counted on the service's side.

A test of `subject` runs for all drivers. One of `service` leaves out PostgreSQL, which has no
listing, no throttle and no replies to garble.
"""

import time
from contextlib import closing

import pytest

from support import postgres
from support.fake_service import (
    Hold,
    Reply,
    answer,
    error,
    garble,
    lose_request,
    proxy_page,
    truncate,
)
from support.product import eventually
from support.subject_postgres import PostgresSubject
from support.subjects import DRIVERS

RETRY = "retries: 1, retry_delay: 0s"
# Each task of a flow meets one of these. They stay under the 8 at which polls become listings.
UNREADABLE = [garble(Reply("")), truncate, garble(Reply("pong")), garble(proxy_page(502))]
SHAPELESS = [garble(Reply("[]")), garble(Reply({}))]


@pytest.fixture(scope="module")
def postgres_server():
    with closing(postgres.Postgres()) as server:
        yield server


@pytest.fixture
def postgres_subject(moorage, postgres_server):
    postgres_server.reset()
    with closing(postgres.Relay(postgres_server.port)) as relay:
        moorage.env |= postgres.environment(relay.port)
        yield PostgresSubject(moorage, postgres_server, relay)


@pytest.fixture(params=[*DRIVERS, "postgres"])
def subject(request, service_named):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_subject")
    return service_named(request.param)


def task_names(faults):
    return [f"t{number}" for number in range(len(faults))]


def ledger(moorage):
    return [job["state"] for task in moorage.status()["tasks"] for job in task["jobs"]]


def test_success(moorage, subject):
    run = subject.start_active(rest="  b: {needs: a, run: touch ran}")
    assert moorage.states() == {"a": "running", "b": "pending"}

    subject.jobs[0].finish()
    assert run.wait() == 0
    assert subject.outcomes() == moorage.job_states("a") == ["succeeded"]
    assert (moorage.folder / "ran").exists()


def test_a_failure_shows_the_services_reason_and_is_retried_under_a_new_key(moorage, subject):
    run = subject.start_active(RETRY)
    subject.let_new_jobs_succeed()
    subject.jobs[0].finish("failed", "out of memory")

    assert run.wait() == 0
    assert "out of memory" in run.output
    assert subject.outcomes() == moorage.job_states("a") == ["failed", "succeeded"]
    assert len({job["key"] for job in moorage.task("a")["jobs"]}) == 2


def test_a_refusal_fails_the_task_with_the_services_words(moorage, service):
    service.fake.always("submit", error(400, "ValidationException", "no such thing"))
    service.flow()
    assert "no such thing" in moorage.run(exits=1)
    assert service.fake.count("submit") == 1


def test_a_kill_before_the_submit_starts_nothing(moorage, subject):
    is_stalled = subject.stall_before_submit()
    subject.flow(RETRY)
    run = moorage.start_run()
    eventually(is_stalled)

    moorage("kill", "r")
    assert (run.wait(), subject.jobs, moorage.states()) == (3, [], {"a": "killed"})


def test_a_kill_while_the_request_is_on_its_way_leaves_nothing_running(moorage, service):
    run, hold = service.start_in_flight(has_landed=False)
    moorage("kill", "r", "--no-wait")
    if service.driver.has_tombstone:
        run.wait()
    else:
        service.await_more(service.driver.search, 1)
        assert moorage.states() == {"a": "killing"}

    hold.release.set()
    eventually(hold.served.is_set)
    assert run.wait() == 3
    assert service.outcomes() == ([] if service.driver.has_tombstone else ["cancelled"])
    assert service.fake.count("submit") == 1


def test_a_kill_while_the_reply_is_on_its_way_finds_the_job(moorage, subject):
    run, _hold = subject.start_in_flight(has_landed=True)
    moorage("kill", "r")
    assert run.wait() == 3
    assert subject.outcomes() == moorage.job_states("a") == ["cancelled"]


def test_a_kill_with_no_moorage_running_stops_the_job_itself(moorage, subject):
    subject.start_active(RETRY, rest="on_kill: echo cleaned > hook").crash()
    moorage("kill", "r")
    assert subject.outcomes() == moorage.job_states("a") == ["cancelled"]
    assert (moorage.status()["state"], moorage.lines("hook")) == ("killed", ["cleaned"])


def test_a_kill_is_final_only_when_the_service_confirms(moorage, service):
    service.fake.cancel_seconds = None
    run = service.start_active()
    kill = moorage.start("kill", "r")
    eventually(lambda: service.jobs[0].asked_to_stop)
    service.await_more("poll", 2)
    assert (moorage.states(), moorage.job_states("a")) == ({"a": "killing"}, ["cancelling"])
    assert kill.is_running()

    service.jobs[0].finish("cancelled")
    assert (kill.wait(), run.wait()) == (0, 3)
    assert service.jobs[0].id in kill.output


def test_a_job_that_finishes_as_it_is_killed_keeps_its_true_outcome(moorage, subject):
    run = subject.start_active()
    subject.finish_unseen()

    assert "before the cancel landed" in moorage("kill", "r")
    assert (run.wait(), moorage.states()) == (3, {"a": "killed"})
    assert subject.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_a_failing_cancel_is_repeated_and_survives_a_crash(moorage, subject):
    run = subject.start_active()
    has_failed = subject.fail_cancels()
    moorage("kill", "r", "--no-wait")
    eventually(has_failed)
    run.crash()
    assert (moorage.status()["state"], subject.outcomes()) == ("killing", ["running"])

    subject.heal()
    moorage("resume", exits=3)
    assert subject.outcomes() == moorage.job_states("a") == ["cancelled"]


def test_a_lost_reply_gives_one_job(moorage, subject):
    subject.let_new_jobs_succeed()
    subject.lose_next_reply()
    subject.flow(RETRY)
    moorage.run()
    assert subject.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_a_lost_request_is_sent_again_and_spends_no_retry(moorage, service):
    service.hurry()
    service.let_new_jobs_succeed()
    service.fake.next("submit", lose_request)
    service.flow()
    moorage.run()
    assert [job.id for job in service.jobs] == [moorage.task("a")["outputs"]["remote_id"]]


def test_a_request_that_lands_after_its_kill_is_shut_out_or_cancelled(moorage, service):
    service.hurry()
    hold = service.crash_in_flight(has_landed=False)
    moorage("kill", "r")
    hold.release.set()
    eventually(hold.served.is_set)

    if service.driver.has_tombstone:
        assert (service.jobs, moorage.json("jobs")) == ([], [])
        return
    # Any moorage that has work of its own takes this up too.
    moorage.write("other.yaml", "tasks: {wait: {run: sleep 300}}")
    moorage.start("run", "other.yaml")
    eventually(lambda: moorage.job_states("a") == ["abandoned", "cancelled"])
    assert service.outcomes() == ["cancelled"]
    assert "late_arrival" in moorage("history", "r")


def test_a_request_that_lands_after_its_repeat_leaves_one_job_running(moorage, service):
    service.hurry()
    run, hold = service.start_in_flight(has_landed=False)
    moorage.await_job("a")
    hold.release.set()
    eventually(hold.served.is_set)

    eventually(lambda: service.live() == service.jobs[:1])
    service.jobs[0].finish()
    assert run.wait() == 0
    assert service.outcomes() in (["succeeded"], ["succeeded", "cancelled"])


def test_a_crash_before_the_reply_gives_one_job(moorage, subject):
    subject.crash_in_flight(has_landed=True).release.set()
    subject.jobs[0].finish()
    moorage("resume")
    assert subject.outcomes() == moorage.job_states("a") == ["succeeded"]


def test_a_crash_leaves_the_job_running_for_the_next_moorage(moorage, subject):
    subject.start_active(RETRY).crash()
    heir = moorage.start("resume")
    eventually(lambda: moorage.status()["owner"] == f"pid {heir.process.pid}")

    subject.jobs[0].finish()
    assert heir.wait() == 0
    assert (subject.outcomes(), moorage.task("a")["attempt"]) == (["succeeded"], 1)


def test_throttling_delays_every_verb_and_fails_none(moorage, service):
    for verb in ("submit", "poll", "cancel"):
        service.fake.next(verb, answer(service.api.throttle))
    run = service.start_active()
    eventually(lambda: service.fake.count("poll") >= 2)

    moorage("kill", "r")
    assert (run.wait(), service.fake.faults_left()) == (3, 0)
    assert service.outcomes() == moorage.job_states("a") == ["cancelled"]


def test_a_forgotten_job_is_unknown_and_waits_for_a_person(moorage, service):
    run = service.start_active(RETRY, rest="  b: {needs: a}")
    with service.fake.lock:
        service.jobs[0].finish()
        service.jobs[0].forgotten = True

    assert run.wait() == 4
    job_id = moorage.task("a")["jobs"][0]["id"]
    assert "ALERT" in run.output
    assert f"moorage resolve {job_id}" in run.output
    assert moorage.states() == {"a": "unknown", "b": "pending"}

    moorage("resolve", job_id, "succeeded", "--reason", "the table is there")
    moorage("resume", "r")
    assert len(service.jobs) == 1
    assert "the table is there" in moorage("history", "r", "a")


def test_a_clear_reattaches_to_a_job_that_is_left_running(moorage, subject):
    run = subject.start_active("cancel_on_kill: false")
    moorage("clear", "r", "a")
    eventually(lambda: moorage.task("a")["attempt"] == 2)

    subject.jobs[0].finish()
    assert (run.wait(), subject.outcomes()) == (0, ["succeeded"])


def test_a_job_that_someone_else_stops_fails_its_task_and_is_not_retried(moorage, subject):
    run = subject.start_active(RETRY)
    subject.jobs[0].finish("cancelled")

    assert (run.wait(), moorage.states()) == (1, {"a": "failed"})
    assert subject.outcomes() == moorage.job_states("a") == ["cancelled"]


def test_a_bad_reply_to_a_submit_gives_one_job(moorage, service):
    # A proxy's 404 never reached the service, so it may count as a refusal, and spend the retry.
    faults = [*UNREADABLE, *SHAPELESS, answer(proxy_page(404))]
    service.hurry()
    service.let_new_jobs_succeed()
    service.fake.next("submit", *faults)
    service.flow(RETRY, task_names(faults))
    moorage.run()
    assert service.outcomes() == ["succeeded"] * len(faults)
    assert sum(task["attempt"] for task in moorage.status()["tasks"]) <= len(faults) + 1


def test_a_bad_reply_to_a_poll_ends_nothing(moorage, service):
    faults = [*UNREADABLE, *SHAPELESS, error(403, "AccessDeniedException")]
    service.fake.next("poll", *faults)
    service.flow(names=task_names(faults))
    run = moorage.start_run()
    eventually(lambda: len(service.jobs) == len(faults) and service.fake.faults_left() == 0)
    service.await_more("poll", 2)
    eventually(lambda: ledger(moorage) == ["active"] * len(faults))

    for job in service.jobs:
        job.finish()
    assert (run.wait(), ledger(moorage)) == (0, ["succeeded"] * len(faults))


def test_a_proxys_404_is_not_a_forgotten_job(moorage, service):
    service.connect(settle="100ms")
    service.fake.always("poll", answer(proxy_page(404)))
    run = service.start_active()
    service.await_more("poll", 3)
    assert moorage.job_states("a") == ["active"]

    service.heal()
    service.jobs[0].finish()
    assert run.wait() == 0
    assert "ALERT" not in run.output


def test_a_bad_reply_to_a_search_is_not_an_empty_search(moorage, service):
    faults = [*UNREADABLE, garble(Reply("[]")), garble(proxy_page(404))]
    holds = [Hold(after_serving=True) for _ in faults]
    service.connect(request_timeout="2s", settle="100ms")
    service.fake.next("submit", *holds)
    service.flow(names=task_names(faults))
    run = moorage.start_run()
    eventually(lambda: all(hold.reached.is_set() for hold in holds))
    run.crash()
    # Past `settle`, one empty search is enough to give a job up.
    settled = service.fake.calls_to("submit")[-1].time + 2.1
    eventually(lambda: time.monotonic() > settled)

    service.fake.next(service.driver.search, *faults)
    moorage("kill", "r", "--no-wait")
    # A search that fails this late makes its job `unknown`, and that can end a `resume`.
    eventually(lambda: moorage("resume", exits=None) and moorage.status()["state"] == "killed")
    assert service.outcomes() == ledger(moorage) == ["cancelled"] * len(faults)
    assert service.fake.faults_left() == 0


def test_a_search_reads_every_page_and_touches_only_our_job(moorage, service):
    service.fake.page_size = 2
    strangers = service.add_strangers(3)
    service.crash_in_flight(has_landed=True)
    strangers += service.add_strangers(5)

    moorage("kill", "r")
    assert (service.live(), moorage.job_states("a")) == (strangers, ["cancelled"])


def test_a_state_that_we_do_not_know_counts_as_active(moorage, service):
    run = service.start_active()
    service.jobs[0].state = "hibernating"
    service.await_more("poll", 2)
    assert moorage.job_states("a") == ["active"]
    # A Job has no state to show, only conditions.
    if service.name != "kubernetes":
        assert "HIBERNATING" in moorage.task("a")["waiting_for"]

    service.jobs[0].state = "running"
    service.jobs[0].finish()
    assert run.wait() == 0
