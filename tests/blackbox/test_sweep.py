"""Jobs that carry our keys and that the ledger has lost."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from support.fake_service import error
from support.product import Product, eventually, gate, is_alive
from support.subjects import VENDORS_DRIVERS, Service


@contextmanager
def restored_afterwards(moorage):
    """Whatever the store learns inside this is lost to a restore from a backup."""
    moorage.write("first.yaml", "tasks: {join: {}}")
    moorage("run", "first.yaml")
    path = moorage.home / "moorage.db"
    with closing(sqlite3.connect(":memory:")) as backup:
        with closing(sqlite3.connect(path)) as store:
            store.backup(backup)
        yield
        with closing(sqlite3.connect(path)) as store:
            backup.backup(store)


@pytest.fixture
def neighbour(moorage):
    """Another installation on this host."""
    folder = moorage.folder / "neighbour"
    folder.mkdir()
    with closing(Product(folder)) as product:
        yield product


def swept(moorage):
    return json.loads(moorage("sweep", "--json", stderr=subprocess.DEVNULL))


def forget_a_job(moorage, service):
    with restored_afterwards(moorage):
        service.start_active().crash()
        return moorage.last_job()["key"]


@pytest.mark.parametrize("service", VENDORS_DRIVERS, indirect=True)
def test_a_restored_store_finds_its_job_and_touches_nobody_elses(moorage, neighbour, service):
    key = forget_a_job(moorage, service)
    (ours,) = service.jobs
    neighbour.env = moorage.env | {"MOORAGE_HOME": str(neighbour.home)}
    Service(neighbour, service.name, service.fake).start_active().crash()
    service.add_strangers(3)
    service.fake.page_size = 2
    others = service.jobs[1:]

    (found,) = swept(moorage)
    assert (found["key"], service.live()) == (key, [ours, *others])
    assert found["driver"] in service.task
    assert set(found) >= {"id", "where", "detail", "console"}

    moorage("sweep", "--cancel", found["id"])
    assert (ours.state, service.live(), swept(moorage)) == ("cancelled", others, [])


def test_a_restored_store_finds_its_process_and_nobody_elses(moorage, neighbour):
    def start_process(product):
        product.flow(f"tasks:\n  a:\n    run: echo $$ > pid; {gate()}")
        run = product.start_run()
        pid = product.pid_in("pid")
        run.crash()
        return pid

    with restored_afterwards(moorage):
        ours = start_process(moorage)
        key = moorage.last_job()["key"]
    theirs = start_process(neighbour)

    (found,) = swept(moorage)
    assert (found["key"], is_alive(ours)) == (key, True)
    moorage("sweep", "--cancel", found["id"])
    assert (is_alive(ours), is_alive(theirs)) == (False, True)


def test_a_job_is_listed_only_once_the_ledger_has_let_it_go(moorage, service_named):
    glue = service_named("glue")
    glue.start_active().crash()
    assert swept(moorage) == []

    moorage("resolve", moorage.last_job()["id"], "failed")
    assert glue.jobs[0].id in moorage("sweep")
    glue.jobs[0].finish()
    assert swept(moorage) == []


def test_a_forgotten_glue_job_is_found_and_stopped_in_its_retry(moorage, service_named):
    glue = service_named("glue")
    glue.api.max_retries = 1
    forget_a_job(moorage, glue)
    glue.jobs[0].finish("failed")
    glue.api.retry(glue.jobs[0])

    (found,) = swept(moorage)
    moorage("sweep", "--cancel", found["id"])
    assert glue.outcomes() == ["failed", "cancelled"]


def test_an_id_that_is_not_on_the_list_cancels_nothing(moorage, service_named):
    redshift = service_named("redshift")
    forget_a_job(moorage, redshift)
    (stranger,) = redshift.add_strangers(1)
    (found,) = swept(moorage)
    assert stranger.id in moorage("sweep", "--cancel", found["id"], stranger.id, exits=2)
    assert redshift.fake.count("cancel") == 0


def test_a_cancel_is_repeated_and_waited_for(moorage, service_named):
    redshift = service_named("redshift")
    forget_a_job(moorage, redshift)
    redshift.fake.cancel_seconds = None
    redshift.fake.next("cancel", error(503, "ServiceUnavailable"))
    sweep = moorage.start("sweep", "--cancel", swept(moorage)[0]["id"])
    eventually(lambda: redshift.fake.count("cancel") >= 3)
    assert sweep.is_running()

    redshift.jobs[0].finish("cancelled")
    assert sweep.wait() == 0


@pytest.mark.parametrize(("is_known", "exit_code"), [(True, 4), (False, 0)])
def test_it_says_where_it_could_not_look(moorage, service_named, is_known, exit_code):
    redshift = service_named("redshift")
    if is_known:
        redshift.start_active().crash()
    else:
        forget_a_job(moorage, redshift)
    redshift.fake.always("find", error(403, "AccessDeniedException", "no listing for you"))
    output = moorage("sweep", exits=exit_code)
    assert "aws/redshift" in output
    assert "no listing for you" in output
