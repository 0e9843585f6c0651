"""Wrong flow files and failing stores. The wording of each flow error is in the unit tests."""

import resource
import sqlite3
import stat
from contextlib import closing

import pytest

from support.product import REPOSITORY


def test_every_error_is_reported_and_nothing_runs(moorage):
    moorage.flow("""
        tasks:
          first: {run: touch ran}
          load: {retires: 2, needs: frist}
    """)
    errors = [
        "flow.yaml:3:10: error: unknown task key `retires`; did you mean `retries`?",
        "flow.yaml:3:29: error: unknown task `frist`; did you mean `first`?",
    ]
    assert moorage("check", "flow.yaml", exits=2).splitlines() == errors
    assert moorage.run(exits=2).splitlines()[:2] == errors
    assert not (moorage.folder / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_runs(moorage, encoding):
    text = "tasks:\r\n  données:\r\n    run: |\r\n      echo é\r\n      echo two\r\n  b: {needs: données, run: true}\r\n"
    (moorage.folder / "flow.yaml").write_bytes(text.encode(encoding))
    moorage.run()
    assert moorage("logs", "r", "données") == "é\ntwo\n"
    assert "today's version" not in moorage("clear", "r", "b")


def test_a_wrong_config_names_its_place(moorage):
    moorage.write("home/config.yaml", "connections:\n  main: {regoin: eu-west-1}")
    moorage.flow("tasks: {a: {}}")
    assert "config.yaml:2:10: error: unknown connection key `regoin`" in moorage.run(exits=2)


def test_the_examples_and_the_manuals_flows_are_valid(moorage):
    moorage.write("home/config.yaml", "connections: {warehouse: {}}")
    flows = [str(path) for path in (REPOSITORY / "examples").rglob("*.yaml")]
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]:
        blocks = [block.split("```")[0] for block in page.read_text().split("```yaml\n")[1:]]
        flows += [
            str(moorage.write(f"{page.stem}{n}.yaml", block))
            for n, block in enumerate(blocks)
            if "tasks:" in block
        ]
    assert moorage("check", *flows).splitlines() == [f"{flow}: ok" for flow in flows]
    moorage("run", str(REPOSITORY / "examples" / "hello.yaml"))


def test_the_home_is_private(moorage):
    moorage.flow("tasks: {a: {run: echo hello}}")
    moorage.run()
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in [moorage.home, *moorage.home.rglob("*")]
    } == {0o700, 0o600}


def test_a_store_that_cannot_grow_starts_nothing_unrecorded_and_loses_nothing(moorage):
    names = [f"t{n}" for n in range(200)]
    moorage.flow(
        "tasks:\n"
        + "".join(
            f"  {name}: {{needs: [{needs}], run: echo {name} >> runs}}\n"
            for needs, name in zip(["", *names], names, strict=False)
        )
    )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    assert "the disk may be full" in moorage(
        "run", "flow.yaml", "--id", "r", exits=4, preexec_fn=limit_file_size
    )
    started = moorage.lines("runs")
    assert 0 < len(started) < len(names)
    assert set(started) <= {job["task"] for job in moorage.json("jobs", "--all")}
    moorage("resume")
    assert moorage.lines("runs") == names


def overwrite_header(store):
    store.write_bytes(b"not a database " * 10 + store.read_bytes()[150:])


def overwrite_pages(store):
    content = store.read_bytes()
    store.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


def executing(sql):
    def spoil(store):
        with closing(sqlite3.connect(store)) as database:
            database.executescript(sql)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (overwrite_header, "damaged"),
        (overwrite_pages, "damaged"),
        (lambda store: store.write_bytes(b""), "emptied"),
        (executing("UPDATE runs SET state = 'nonsense'"), "damaged"),
        (executing("PRAGMA user_version = 999"), "newer version of moorage"),
        (executing("PRAGMA application_id = 1"), "not a moorage store"),
    ],
)
def test_a_store_that_cannot_be_trusted_is_left_untouched(moorage, spoil, message):
    moorage.flow("tasks: {a: {run: echo ran >> runs}}")
    moorage.run()
    store = moorage.home / "moorage.db"
    spoil(store)
    before = store.read_bytes()
    assert message in moorage("run", "flow.yaml", exits=4)
    assert message in moorage("status", exits=4)
    assert (store.read_bytes(), moorage.lines("runs")) == (before, ["ran"])
