"""The built binary under SIGKILL at random moments, with jobs counted on the service's side.

MOORAGE_CRASHES sets how many times it is killed, and MOORAGE_SEED where.
"""

import os
import random
import time
from collections import Counter

from support.fake_aws import lose_reply
from support.product import EMR, REDSHIFT, is_alive

CRASHES = int(os.environ.get("MOORAGE_CRASHES", "60"))
STEPS = 4
HOLD = "while test -e hold; do sleep 0.02; done"


def write_flow(moorage, run_id):
    """Three chains, one for each driver, whose every job says which task it is."""
    drivers = {
        "process": lambda name: f"run: 'echo {name} $$ >> processes; sleep 0.01; {HOLD}'",
        "redshift": lambda name: REDSHIFT.replace("CALL load()", name),
        "emr": lambda name: EMR.replace("s3://jobs/model.py", name),
    }
    text = "defaults: {connection: quick, poll_interval: 5ms}\ntasks:\n"
    for driver, body in drivers.items():
        for step in range(STEPS):
            needs = f"{driver}{step - 1}" if step else ""
            text += f"  {driver}{step}: {{needs: [{needs}], {body(f'{run_id}-{driver}{step}')}}}\n"
    moorage.flow(text)


def jobs_started(moorage, aws):
    remote = [
        job.request.get("Sql") or job.request["jobDriver"]["sparkSubmit"]["entryPoint"]
        for job in aws.jobs
    ]
    return Counter(remote + [line.split()[0] for line in moorage.lines("processes")])


def test_random_crashes_leave_no_duplicate_and_no_orphan(moorage, aws, impatient):
    chance = random.Random(os.environ.get("MOORAGE_SEED", "1"))
    aws.always("submit", lambda serve: lose_reply(serve) if chance.random() < 0.05 else serve())
    crashes = 0
    outcomes = Counter()
    while crashes < CRASHES:
        run_id = f"run{outcomes.total()}"
        write_flow(moorage, run_id)
        aws.job_seconds = 0.01
        (moorage.folder / "hold").unlink(missing_ok=True)
        is_to_be_killed = chance.random() < 0.4
        command = ["run", "flow.yaml", "--id", run_id]
        # Each try lives a little longer, so that a slow machine gets there too.
        for tries in range(1, 1000):
            started = moorage.start(*command)
            time.sleep(chance.uniform(0, 0.04 + 0.005 * tries))
            started.crash()
            if started.wait() >= 0:
                break
            crashes += 1
            if is_to_be_killed and aws.job_seconds is None and run_id in moorage("status"):
                command = ["kill", run_id]
            elif is_to_be_killed and chance.random() < 0.4:
                # From here jobs never end by themselves, so any that is lost stays an orphan.
                aws.job_seconds = None
                (moorage.folder / "hold").touch()
        assert started.wait() == 0, started.output

        status = moorage.json("status", run_id)
        outcomes[status["state"]] += 1
        counts = jobs_started(moorage, aws)
        assert [name for name, count in counts.items() if count > 1] == []
        assert aws.live() == []
        ours = [
            line.split() for line in moorage.lines("processes") if line.startswith(f"{run_id}-")
        ]
        assert [name for name, pid in ours if is_alive(pid)] == []
        for task in status["tasks"]:
            assert task["state"] != "succeeded" or counts[f"{run_id}-{task['id']}"] == 1

    recorded = {job["remote_id"]: job["state"] for job in moorage.json("jobs", "--all")}
    assert {job.id: recorded.get(job.id) for job in aws.jobs} == {
        job.id: job.state for job in aws.jobs
    }
    assert set(outcomes) <= {"succeeded", "killed"}
    print(
        f"{crashes} crashes, {counts.total()} jobs, 0 duplicates, 0 orphans; runs: {dict(outcomes)}"
    )
