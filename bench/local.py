"""The contenders that are plain commands: moorage and make."""

import os
import subprocess
import uuid
from pathlib import Path

from support.fake_aws import FakeAws
from workloads import AT_ONCE, Workload, seconds_for, seconds_to_cancel

BINARY = Path(__file__).resolve().parents[1] / "build" / "moorage"


def tasks_of(workload: Workload) -> list[tuple[str, str]]:
    """Each task's name, and the name of the one that it needs, if any."""
    return [
        (f"t{lane}_{step}", f"t{lane}_{step - 1}" if step else "")
        for lane in range(workload.lanes)
        for step in range(workload.length)
    ]


class Make:
    def __init__(self, folder: Path) -> None:
        self.makefile = folder / "Makefile"

    def run(self, workload: Workload) -> float:
        tasks = tasks_of(workload)
        names = " ".join(name for name, _ in tasks)
        rules = "".join(f"{name}: {needs}\n\t@true\n" for name, needs in tasks)
        self.makefile.write_text(f".PHONY: all {names}\nall: {names}\n{rules}")
        jobs = min(workload.lanes, AT_ONCE)
        command = ["make", "--no-builtin-rules", f"--jobs={jobs}", f"--file={self.makefile}"]
        return seconds_for(lambda: subprocess.run(command, check=True))


class Moorage:
    """Timed as a whole command: start-up, reading the flow, every commit, and the output."""

    def __init__(self, folder: Path, aws: FakeAws) -> None:
        folder.mkdir(exist_ok=True)
        self.flow = folder / "flow.yaml"
        self.home = folder / "home"
        self.aws = aws
        self.env = dict(os.environ) | aws.environment() | {"MOORAGE_HOME": str(self.home)}

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen([BINARY, *arguments], env=self.env, stdout=subprocess.DEVNULL)

    def call(self, *arguments: str) -> None:
        if self.start(*arguments).wait() != 0:
            raise RuntimeError(f"moorage {arguments[0]} failed")

    def run(self, workload: Workload) -> float:
        body = ", run: 'true'" if workload.processes else ""
        tasks = "".join(
            f"  {name}: {{needs: [{needs}]{body}}}\n" for name, needs in tasks_of(workload)
        )
        self.flow.write_text(f"max_active_tasks: {AT_ONCE}\ntasks:\n{tasks}")
        return seconds_for(lambda: self.call("run", str(self.flow)))

    def kill(self) -> float:
        self.flow.write_text(
            "tasks: {a: {uses: aws/redshift, with: {WorkgroupName: w, Sql: CALL p()}}}"
        )
        run_id = uuid.uuid4().hex
        with self.start("run", str(self.flow), "--id", run_id):
            return seconds_to_cancel(self.aws, lambda: self.call("kill", run_id))
