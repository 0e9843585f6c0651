"""Watching a crowd of jobs: by listings, and inside each service's quotas."""

from itertools import takewhile

import pytest

from support.fake_service import Reply, answer, error
from support.product import eventually
from support.subjects import VENDORS_DRIVERS

LISTED = [name for name in VENDORS_DRIVERS if name != "athena"]
# The manual's table: calls a second, and the burst.
QUOTAS = {
    "redshift": {"submit": (30, 30), "poll": (100, 100), "find": (3, 3)},
    "emr": {"submit": (1, 25), "poll": (10, 50), "find": (1, 25)},
    "glue": {"submit": (10, 20), "poll": (10, 20), "find": (5, 10)},
    "athena": {"submit": (20, 80), "poll": (20, 40), "find": (5, 10)},
    "bigquery": {"submit": (100, 100), "poll": (100, 100), "find": (100, 100)},
    "dataflow": {"submit": (10, 20), "poll": (20, 40), "find": (10, 20)},
}


def start_crowd(moorage, service, size, poll_interval="200ms"):
    service.flow(f"poll_interval: {poll_interval}", [f"t{number}" for number in range(size)])
    run = moorage.start_run()
    eventually(lambda: len(service.jobs) == size)
    return run


def finish_all(service):
    for job in service.jobs:
        job.finish()


def has_only_listed_lately(fake):
    """Whether listings have gone on through several poll intervals with no other call."""
    latest = list(takewhile(lambda call: call.verb == "find", reversed(fake.calls)))
    return len(latest) >= 6 and latest[0].time - latest[-1].time > 0.7


def task_states(moorage):
    return list(moorage.states().values())


@pytest.mark.parametrize("service", LISTED, indirect=True)
def test_a_crowd_is_listed_and_only_a_job_that_leaves_the_list_is_asked_about(moorage, service):
    size = 110 if service.name == "kubernetes" else 12
    service.fake.page_size = size // 2 - 1
    run = start_crowd(moorage, service, size)
    eventually(lambda: has_only_listed_lately(service.fake))

    first_call = len(service.fake.calls)
    service.jobs[0].finish("failed", "out of memory")
    eventually(lambda: "out of memory" in run.output)
    polled = {call.job_id for call in service.fake.calls[first_call:] if call.verb == "poll"}
    assert polled == {service.jobs[0].id}

    finish_all(service)
    assert (run.wait(), task_states(moorage).count("succeeded")) == (1, size - 1)


@pytest.mark.parametrize(
    "fault",
    [error(403, "AccessDeniedException"), answer(Reply({"Statements": []}))],
    ids=["refused", "empty"],
)
def test_a_listing_that_shows_nothing_ends_no_job_and_hides_no_end(moorage, service_named, fault):
    redshift = service_named("redshift")
    redshift.fake.always("find", fault)
    run = start_crowd(moorage, redshift, 12)
    eventually(lambda: redshift.fake.count("find") >= 1)
    redshift.jobs[0].finish()
    eventually(lambda: sorted(task_states(moorage)) == ["running"] * 11 + ["succeeded"])

    finish_all(redshift)
    assert run.wait() == 0


def test_athena_is_asked_about_many_queries_at_a_time(moorage, service_named):
    athena = service_named("athena")
    run, calls = start_crowd(moorage, athena, 120), athena.fake.calls
    eventually(lambda: any(len(call.body.get("QueryExecutionIds", [])) == 50 for call in calls))
    finish_all(athena)
    assert run.wait() == 0


@pytest.mark.parametrize(
    ("service", "size"),
    [
        ("redshift", 80),
        ("emr", 13),
        ("glue", 25),
        ("athena", 90),
        ("bigquery", 150),
        ("dataflow", 25),
    ],
    indirect=["service"],
)
def test_the_default_rates_meet_no_throttle(moorage, service, size):
    service.connect(rate_limits=None)
    for verb, (rate, burst) in QUOTAS[service.name].items():
        service.fake.quota(verb, rate, burst)
    run = start_crowd(moorage, service, size, poll_interval="10ms")
    finish_all(service)
    assert (run.wait(), service.fake.throttled) == (0, 0)


def test_cancels_do_not_wait_behind_polls(moorage, service_named):
    redshift = service_named("redshift")
    redshift.connect(rate_limits={"submit": 1000, "poll": 0.1, "find": 0.1, "cancel": 1000})
    start_crowd(moorage, redshift, 20)
    moorage("kill", "r", "--no-wait")
    eventually(lambda: not redshift.live())
    assert redshift.fake.count("poll") < 20
