"""Shows a kill and a crash, with the real moorage and a fake AWS on loopback."""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import closing
from pathlib import Path

from support.fake_aws import FakeAws

FOLDER = Path(__file__).resolve().parent
BINARY = os.environ.get("MOORAGE_BINARY", str(FOLDER.parents[1] / "build" / "moorage"))
READING_TIME = 2.0 if sys.stdout.isatty() else 0.0


class Tour:
    def __init__(self, aws: FakeAws, home: str) -> None:
        self.aws = aws
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("AWS_")
        }
        self.env = inherited | aws.environment() | {"MOORAGE_HOME": home}

    def say(self, text: str) -> None:
        time.sleep(READING_TIME)
        print(f"\n# {text}", flush=True)

    def start(self, command: str) -> subprocess.Popen[bytes]:
        print(f"$ moorage {command} &", flush=True)
        return subprocess.Popen(
            [BINARY, *command.split()], cwd=FOLDER, env=self.env, stdout=subprocess.DEVNULL
        )

    def output_of(self, command: str) -> str:
        done = subprocess.run(
            [BINARY, *command.split()],
            cwd=FOLDER,
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
            timeout=30,
        )
        return done.stdout

    def run(self, command: str) -> None:
        print(f"$ moorage {command}", flush=True)
        print(textwrap.indent(self.output_of(command), "  "), end="", flush=True)

    def await_job(self, number: int) -> None:
        deadline = time.monotonic() + 30
        while len(self.aws.jobs) < number or self.aws.jobs[-1].id not in self.output_of("jobs"):
            if time.monotonic() > deadline:
                sys.exit("the job did not start")
            time.sleep(0.05)

    def show_service(self) -> None:
        print("At the service:")
        for job in self.aws.jobs:
            print(f"  {job.service:<9} {job.id:<37} {job.status}", flush=True)

    def kill(self) -> None:
        self.say("1. Kill means stopped. Start a flow whose first task is a Redshift COPY.")
        self.aws.cancel_seconds = 1
        with self.start("run nightly.yaml"):
            self.await_job(1)
            self.run("jobs")
            self.say("Kill it. The task reads `killing` until Redshift says that it has stopped.")
            self.run("kill r1")
        self.show_service()

    def crash(self) -> None:
        self.say("2. Retry never means twice. Restart the run, and let it reach its Spark job.")
        with self.start("restart r1") as owner:
            self.await_job(2)
            self.aws.jobs[1].finish()
            self.await_job(3)
            self.run("status r1")
            self.say("Now moorage itself dies. The Spark job runs on.")
            print(f"$ kill -9 {owner.pid}")
            owner.kill()
        self.show_service()
        self.say("Resume. moorage finds the job in its ledger and reattaches.")
        self.aws.jobs[2].finish_after(2, "succeeded")
        self.run("resume")
        self.show_service()
        spark_jobs = sum(job.service == "emr" for job in self.aws.jobs)
        print(f"\nSpark jobs started: {spark_jobs}. Jobs left running: {len(self.aws.live())}.")


def main() -> None:
    with closing(FakeAws()) as aws, tempfile.TemporaryDirectory() as home:
        print(f"A fake AWS is listening at {aws.url}. No account is used.")
        tour = Tour(aws, home)
        tour.kill()
        tour.crash()


if __name__ == "__main__":
    main()
