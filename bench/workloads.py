"""What every contender is given to do, and the helpers that they share."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from support.fake_aws import FakeAws


@dataclass(frozen=True)
class Workload:
    """Tasks in lanes that run side by side. Within a lane each needs the one before."""

    lanes: int
    length: int
    processes: bool

    @property
    def tasks(self) -> int:
        return self.lanes * self.length


AT_ONCE = 16
CHAIN = Workload(lanes=1, length=1000, processes=True)
FAN = Workload(lanes=1008, length=1, processes=True)
EMPTY = Workload(lanes=AT_ONCE, length=1000, processes=False)


def seconds_for(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck")
        time.sleep(0.02)


def seconds_to_cancel(aws: FakeAws, kill: Callable[[], object]) -> float:
    """With a statement on its way: from calling `kill` until the service has the cancel."""
    wait_until(aws.live)
    time.sleep(0.15)  # So that the contender is at rest, as it would be with a long job.
    cancels = aws.count("cancel")
    began = time.monotonic()
    kill()
    wait_until(lambda: aws.count("cancel") > cancels)
    return [call.time for call in aws.calls if call.verb == "cancel"][cancels] - began
