"""PostgreSQL as a subject: a real server, where a job is a call of the function `job()`."""

from dataclasses import dataclass

from support.postgres import COMMIT, Moment, Postgres
from support.subjects import Subject

# A sequence counts the starts, as no rollback returns a number. A job holds the advisory lock of
# its number while it runs, and runs until it has a verdict.
SCHEMA = """
CREATE SEQUENCE starts;
CREATE TABLE verdicts (job int, error text);
CREATE TABLE effects (job int);
CREATE FUNCTION job() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  number int := nextval('starts');
  failure text;
BEGIN
  PERFORM pg_advisory_xact_lock(number);
  LOOP
    SELECT error INTO failure FROM verdicts WHERE job = number;
    EXIT WHEN FOUND;
    PERFORM pg_sleep(0.02);
  END LOOP;
  IF failure <> '' THEN
    RAISE '%', failure;
  END IF;
  INSERT INTO effects VALUES (number);
END $$;
"""
CALL = r"job\(\)"


@dataclass
class Statement:
    server: Postgres
    number: int

    @property
    def _holder(self):
        return f"FROM pg_locks WHERE locktype = 'advisory' AND objid = {self.number}"

    @property
    def state(self):
        # The lock first: a commit is visible before its locks are let go.
        found = self.server.query(
            f"SELECT 'running' {self._holder};"
            f"SELECT 'succeeded' FROM effects WHERE job = {self.number};"
            f"SELECT 'failed' FROM verdicts WHERE job = {self.number} AND error <> '';"
            "SELECT 'cancelled'"
        )
        return found[0][0]

    def finish(self, state="succeeded", error=""):
        if state == "cancelled":
            self.server.query(f"SELECT pg_cancel_backend(pid) {self._holder}")
        else:
            self.server.query(f"INSERT INTO verdicts VALUES ({self.number}, '{error}')")


class PostgresSubject(Subject):
    name = "postgres"

    def __init__(self, moorage, server, relay):
        super().__init__(moorage, "uses: postgres, with: {sql: SELECT job()}")
        self.server, self.relay = server, relay
        server.query(SCHEMA)

    @property
    def jobs(self):
        started = int(self.server.value("SELECT last_value * is_called::int FROM starts"))
        return [Statement(self.server, number) for number in range(1, started + 1)]

    def live(self):
        return [job for job in self.jobs if job.state == "running"]

    def let_new_jobs_succeed(self):
        self.server.query(
            "INSERT INTO verdicts SELECT generate_series(next, next + 9), '' "
            "FROM (SELECT last_value + is_called::int AS next FROM starts) AS sequence"
        )

    def stall_before_submit(self):
        return self.relay.hold(r"\bBEGIN\b").reached.is_set

    def hold_submit(self, has_landed):
        return Held(self.relay.hold(CALL, Moment.SENT if has_landed else Moment.BEFORE))

    def lose_next_reply(self):
        self.relay.cut(COMMIT, Moment.ANSWERED)

    def finish_unseen(self):
        hold = self.relay.hold(COMMIT, Moment.ANSWERED)
        self.jobs[0].finish()
        hold.await_reached()

    def fail_cancels(self):
        self.relay.is_refusing = True
        return lambda: self.moorage.job_states("a") == ["unknown"] or self.relay.refused >= 3

    def heal(self):
        self.relay.is_refusing = False


class Held:
    """The relay's hold, in the shape of the fakes'."""

    def __init__(self, hold):
        self.reached, self.release = hold.reached, hold.decided
