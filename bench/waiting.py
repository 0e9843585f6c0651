"""What it costs to watch many remote jobs: memory, and calls to the service."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from local import Moorage
from support.fake_aws import FakeAws
from workloads import wait_until

# Calls a second, as the manual gives them for Redshift.
REDSHIFT_QUOTAS = {"submit": 30, "poll": 100, "find": 3, "cancel": 3}


@dataclass(frozen=True)
class Watch:
    calls: int
    throttled: int
    polls_a_second: float
    lists_a_second: float
    seconds_to_notice: float


@contextmanager
def waiting_statements(
    moorage: Moorage, count: int, config: str = "{}"
) -> Iterator[subprocess.Popen[bytes]]:
    """A run whose statements, each with SQL of its own, have all been accepted."""
    moorage.home.mkdir(exist_ok=True)
    (moorage.home / "config.yaml").write_text(f"connections: {{warehouse: {config}}}")
    tasks = "".join(
        f"  load_{n}:\n"
        "    uses: aws/redshift\n"
        f"    with: {{WorkgroupName: analytics, Database: dev, Sql: CALL load_partition({n})}}\n"
        for n in range(count)
    )
    moorage.flow.write_text(f"defaults: {{connection: warehouse}}\ntasks:\n{tasks}")
    with moorage.start("run", str(moorage.flow)) as run:
        try:
            wait_until(lambda: len(moorage.aws.jobs) == count, seconds=600)
            yield run
        finally:
            run.kill()


def resident_kib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


def kib_for_each(folder: Path, count: int) -> float:
    """The whole process, divided among its jobs, at its largest over ten seconds of polling."""
    with closing(FakeAws()) as aws:
        moorage = Moorage(folder, aws)
        # At Redshift's own rate, sending them all would take an hour.
        with waiting_statements(moorage, count, "{rate_limits: {submit: 100000}}") as run:
            readings = []
            for _ in range(10):
                time.sleep(1)
                readings.append(resident_kib(run.pid))
            return max(readings) / count


def watch_within_quotas(folder: Path, count: int, seconds: float) -> Watch:
    """From the first submit until moorage has seen every statement end, at the default rates."""
    with closing(FakeAws()) as aws:
        for verb, rate in REDSHIFT_QUOTAS.items():
            aws.quota(verb, rate)
        with waiting_statements(Moorage(folder, aws), count) as run:
            time.sleep(seconds)  # Young jobs are asked about singly.
            polls, lists = aws.count("poll"), aws.count("find")
            time.sleep(seconds)
            polls, lists = aws.count("poll") - polls, aws.count("find") - lists
            finished = time.monotonic()
            for job in aws.jobs:
                job.finish()
            if run.wait() != 0:
                raise RuntimeError("the run did not succeed")
            noticed = time.monotonic() - finished
        return Watch(len(aws.calls), aws.throttled, polls / seconds, lists / seconds, noticed)
