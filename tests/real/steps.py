"""Steps that the tests of every vendor share."""

import json
import re
import socket
import sqlite3
from contextlib import closing, contextmanager

from support.product import REPOSITORY


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write_task(moorage, driver, request, **keys):
    """A flow of one task, `a`."""
    task = {"uses": driver, "with": request} | keys
    moorage.flow(json.dumps({"tasks": {"a": task}}, ensure_ascii=False))


def write_connections(moorage, **connections):
    moorage.write("home/config.yaml", json.dumps({"connections": connections}))


@contextmanager
def forgetting(moorage):
    """Afterwards the store is restored from a copy, and so has forgotten what the block did."""
    moorage.write("earlier.yaml", "tasks: {nothing: {}}")
    moorage("run", "earlier.yaml")
    path = moorage.home / "moorage.db"
    with closing(sqlite3.connect(":memory:")) as copy:
        with closing(sqlite3.connect(path)) as store:
            store.backup(copy)
        yield
        with closing(sqlite3.connect(path)) as store:
            copy.backup(store)


def job_keys(moorage):
    with closing(sqlite3.connect(moorage.home / "moorage.db")) as store:
        return [key for (key,) in store.execute("SELECT key FROM jobs")]


def swept(moorage):
    """What `sweep --json` lists, without what it says of places where it could not look."""
    printed = moorage("sweep", "--json")
    return json.JSONDecoder().raw_decode(printed, re.search(r"^\[", printed, re.M).start())[0]


def files_holding(moorage, text):
    files = [path for path in moorage.home.rglob("*") if path.is_file()]
    return [path for path in files if text.encode() in path.read_bytes()]


def documented_permissions(driver):
    """The driver's cell under "Permissions" in the manual, as groups of quoted words."""
    rows = (REPOSITORY / "docs/drivers.md").read_text().splitlines()
    row = next(row for row in rows if row.startswith(f"| [`{driver}`]"))
    return [re.findall("`(.+?)`", group) for group in row.split("|")[5].split(";")]


def complaints_about_names(moorage, driver, request):
    """What `check` says of a request with every field, less what such a request must provoke."""
    # A last field that it must complain of shows that it read to the end.
    write_task(moorage, driver, request | {"zzzzzz": 1})
    printed = moorage("check", "flow.yaml", exits=None)
    assert "`zzzzzz`" in printed, printed
    expected = ("`zzzzzz`", "exactly one", "at most one", "moorage sets")
    return [
        line
        for line in printed.splitlines()
        if re.search("error:|warning:", line) and not any(words in line for words in expected)
    ]
