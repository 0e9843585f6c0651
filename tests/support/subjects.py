"""Each driver with its service, behind the one interface that the conformance suite uses."""

import json
from dataclasses import dataclass, field

from support.fake_service import Hold, answer, error, lose_reply
from support.product import EMR, REDSHIFT, eventually

REGION = "europe-west1"
ROLE = "executionRoleArn: 'arn:aws:iam::123456789012:role/spark'"
EMR_EKS = (
    f"uses: aws/emr-eks, with: {{virtualClusterId: vc123, {ROLE}, releaseLabel: emr-7.5.0-latest, "
    "jobDriver: {sparkSubmitJobDriver: {entryPoint: 's3://jobs/model.py'}}}"
)
EMR_STEP = (
    "uses: aws/emr-step, with: {JobFlowId: j-2AGAPLF, "
    "Steps: [{Name: model, HadoopJarStep: {Jar: command-runner.jar, Args: [spark-submit]}}]}"
)
GLUE = "uses: aws/glue, with: {JobName: convert}"
ATHENA = "uses: aws/athena, with: {WorkGroup: analytics, QueryString: INSERT INTO t VALUES (1)}"
BIGQUERY = f"uses: gcp/bigquery, with: {{location: {REGION}, sql: CALL load()}}"
DATAPROC = (
    f"uses: gcp/dataproc, with: {{region: {REGION}, job: {{placement: {{clusterName: etl}}, "
    "pysparkJob: {mainPythonFileUri: 'gs://jobs/model.py'}}}"
)
DATAPROC_BATCH = (
    f"uses: gcp/dataproc-batch, with: {{region: {REGION}, "
    "batch: {pysparkBatch: {mainPythonFileUri: 'gs://jobs/model.py'}}}"
)
DATAFLOW = f"uses: gcp/dataflow, with: {{location: {REGION}, gcsPath: 'gs://templates/count'}}"
KUBERNETES = "uses: kubernetes, with: {image: 'acme/dbt:1.9', command: [dbt, build]}"

UNAVAILABLE = error(503, "ServiceUnavailable", "come back later")


@dataclass(frozen=True)
class Driver:
    # The fixture that fakes its service.
    vendor: str
    # A task's `uses` and `with`. The custom drivers' hold the address of their fake.
    task: str
    # Where that task's job runs.
    place: str = ""
    # The verb that looks for a job in doubt. One whose id is our own is simply got.
    search: str = "find"
    has_tombstone: bool = False
    connection: dict = field(default_factory=dict)


DRIVERS = {
    "redshift": Driver("aws", REDSHIFT),
    "emr": Driver("aws", EMR, "00fabc123"),
    "emr-eks": Driver("aws", EMR_EKS, "vc123"),
    "emr-step": Driver("aws", EMR_STEP, "j-2AGAPLF"),
    "glue": Driver("aws", GLUE, "convert"),
    "athena": Driver("aws", ATHENA, "analytics"),
    "bigquery": Driver("google", BIGQUERY, REGION, "poll", has_tombstone=True),
    "dataproc": Driver("google", DATAPROC, REGION, "poll", connection={"region": REGION}),
    "dataproc-batch": Driver(
        "google", DATAPROC_BATCH, REGION, "poll", connection={"region": REGION}
    ),
    "dataflow": Driver("google", DATAFLOW, REGION),
    "kubernetes": Driver("kubernetes", KUBERNETES, "data", "poll", has_tombstone=True),
    "http": Driver("custom", ""),
    "plugin": Driver("custom", ""),
}
VENDORS_DRIVERS = [name for name, driver in DRIVERS.items() if driver.vendor != "custom"]


class Subject:
    """A driver under test, and the service's side of what it does.

    Each kind adds `jobs`, `live()`, and the methods of `Service` as far as `heal()`.
    """

    def __init__(self, moorage, task, **connection):
        self.moorage, self.task = moorage, task
        self._connection = {
            "settle": "400ms",
            "rate_limits": dict.fromkeys(("submit", "poll", "find", "cancel"), 1000),
        }
        self.connect(**connection)

    def connect(self, **settings):
        self._connection |= settings
        entry = {name: value for name, value in self._connection.items() if value is not None}
        self.moorage.write("home/config.yaml", json.dumps({"connections": {"it": entry}}))

    def flow(self, options="", names="a", rest=""):
        """Writes a flow with a task of this driver for each name."""
        body = ", ".join(filter(None, [self.task, "connection: it", options]))
        tasks = "".join(f"  {name}: {{{body}}}\n" for name in names)
        self.moorage.flow(f"tasks:\n{tasks}{rest}")

    def start_active(self, options="", rest=""):
        """The run, once its one job is running."""
        self.flow(options, rest=rest)
        run = self.moorage.start_run()
        self.moorage.await_job("a")
        eventually(self.live)
        return run

    def start_in_flight(self, has_landed):
        """The run, and the hold that keeps its submit from the service, or the reply from it."""
        hold = self.hold_submit(has_landed)
        self.flow()
        run = self.moorage.start_run()
        eventually(hold.reached.is_set)
        if has_landed:
            eventually(self.live)
        return run, hold

    def crash_in_flight(self, has_landed):
        run, hold = self.start_in_flight(has_landed)
        run.crash()
        return hold

    def outcomes(self):
        return [job.state for job in self.jobs]


class Service(Subject):
    """A driver whose service is one of the fakes."""

    def __init__(self, moorage, name, fake):
        self.name, self.fake = name, fake
        self.driver, self.api = DRIVERS[name], fake.apis[name]
        task = self.driver.task or getattr(fake, name)()
        super().__init__(moorage, task, **self.driver.connection)

    @property
    def jobs(self):
        return self.fake.jobs

    def live(self):
        return self.fake.live()

    def let_new_jobs_succeed(self):
        self.fake.job_seconds = 0

    def stall_before_submit(self):
        """Gives the condition that moorage has got that far."""
        self.fake.always("submit", answer(self.api.throttle))
        return lambda: self.moorage.task("a")["jobs"] and self.fake.count("submit") >= 2

    def hold_submit(self, has_landed):
        self.fake.next("submit", hold := Hold(has_landed))
        return hold

    def lose_next_reply(self):
        self.fake.next("submit", lose_reply)

    def finish_unseen(self):
        """The job succeeds too late for moorage to learn of it before a kill."""

        def finish_first(serve):
            self.jobs[0].finish()
            return serve()

        self.fake.next("cancel", finish_first)

    def fail_cancels(self):
        """Gives the condition that a cancel has failed, and been repeated."""
        self.fake.always("cancel", UNAVAILABLE)
        return lambda: self.fake.count("cancel") >= 2

    def heal(self):
        self.fake.heal()

    def hurry(self):
        """Lets a doubt be settled in under two seconds."""
        self.connect(request_timeout="1s")

    def await_more(self, verb, count):
        wanted = self.fake.count(verb) + count
        eventually(lambda: self.fake.count(verb) >= wanted)

    def add_strangers(self, count):
        """Someone else's jobs, where ours runs."""
        with self.fake.lock:
            first = len(self.jobs)
            names = [f"someone-else-{number}" for number in range(first, first + count)]
            return [self.api.add(self.driver.place, name, {}) for name in names]
