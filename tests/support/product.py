"""Drives the built binary as a user would, in a folder and a home of its own."""

import json
import os
import signal
import sqlite3
import subprocess
import textwrap
import time
from contextlib import closing
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("MOORAGE_BINARY", str(REPOSITORY / "build" / "moorage"))
PATIENCE = int(os.environ.get("MOORAGE_TEST_PATIENCE", "60"))

REDSHIFT = "uses: aws/redshift, with: {WorkgroupName: analytics, Database: dev, Sql: CALL load()}"
EMR = (
    "uses: aws/emr-serverless, with: {applicationId: 00fabc123, "
    "executionRoleArn: 'arn:aws:iam::123456789012:role/spark', "
    "jobDriver: {sparkSubmit: {entryPoint: 's3://jobs/model.py'}}}"
)

# Nothing listens here, so a test that forgets its fake reaches no real service.
NOWHERE = "127.0.0.1:1"
VENDOR_PREFIXES = ("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_", "BIGQUERY_", "KUBE", "PG")
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
GOOGLE_APIS = ("BIGQUERY", "DATAPROC", "DATAFLOW", "IAMCREDENTIALS")


def sealed_environment():
    """Ours, less all that could lead to a real account, service, proxy or metadata server."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MOORAGE_", *VENDOR_PREFIXES))
        and not name.lower().endswith("_proxy")
        and name not in CA_VARIABLES
    }
    return inherited | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://{NOWHERE}",
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": NOWHERE,
        **{f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api}": f"http://{NOWHERE}" for api in GOOGLE_APIS},
    }


def gate(name="go"):
    """A shell command that waits until `Product.open_gate(name)`, or for a few minutes."""
    return f"i=0; until test -e {name} || test $((i += 1)) = 9000; do sleep 0.02; done"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.01)
    return value


def process_field(pid, index):
    """A field of /proc/PID/stat, counted from the state; None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[index]
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_alive(pid):
    return process_field(pid, 0) not in (None, "Z")


class Background:
    def __init__(self, arguments, log, **options):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait(self):
        return self.process.wait(PATIENCE)

    def is_running(self):
        return self.process.poll() is None

    def send(self, number):
        self.process.send_signal(number)

    def crash(self):
        self.send(signal.SIGKILL)
        self.wait()


class Product:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = sealed_environment() | {
            "HOME": str(folder),
            "MOORAGE_HOME": str(self.home),
            # Shims have no standard error, so their reports too must go to a file.
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer",
        }
        self._started = []

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def flow(self, text):
        return self.write("flow.yaml", text)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def pid_in(self, name):
        return int(eventually(lambda: self.lines(name))[0])

    def open_gate(self, name="go"):
        (self.folder / name).touch()

    def __call__(self, *arguments, exits=0, stderr=subprocess.STDOUT, **options):
        """Runs a command to its end, and returns all that it printed."""
        done = subprocess.run(
            [BINARY, *arguments],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            timeout=PATIENCE,
            text=True,
            errors="replace",
            **options,
        )
        assert exits is None or done.returncode == exits, f"exit {done.returncode}:\n{done.stdout}"
        return done.stdout

    def start(self, *arguments):
        log = self.folder / f"moorage-{len(self._started)}.out"
        self._started.append(Background([BINARY, *arguments], log, cwd=self.folder, env=self.env))
        return self._started[-1]

    def run(self, *arguments, exits=0):
        return self("run", "flow.yaml", "--id", "r", *arguments, exits=exits)

    def start_run(self, *arguments):
        started = self.start("run", "flow.yaml", "--id", "r", *arguments)
        eventually(lambda: "r: running" in started.output or not started.is_running())
        return started

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def status(self):
        return self.json("status", "r")

    def task(self, name):
        status = self.status()
        return next(
            (task for task in status["tasks"] + status["hooks"] if task["id"] == name), None
        )

    def states(self):
        return {task["id"]: task["state"] for task in self.status()["tasks"]}

    def job_states(self, name):
        return [job["state"] for job in self.task(name)["jobs"]]

    def last_job(self, name="a"):
        return self.task(name)["jobs"][-1]

    def await_task(self, name, state):
        eventually(lambda: (self.task(name) or {}).get("state") == state)

    def await_job(self, name, state="active"):
        eventually(lambda: self.task(name) and self.job_states(name)[-1:] == [state])
        return self.task(name)["jobs"][-1]

    def edit_store(self, script):
        with closing(sqlite3.connect(self.home / "moorage.db")) as store:
            store.executescript(script)

    def close(self):
        for started in self._started:
            started.crash()
        listed = self("jobs", "--json", exits=None)
        for run in {job["run"] for job in json.loads(listed)} if listed.startswith("[{") else []:
            self("abort", run, "--no-wait", exits=None)
        reports = [report.read_text() for report in self.folder.glob("sanitizer.*")]
        assert not reports, reports[0]
