"""Times moorage beside make and Restate, in turns, each with its durable defaults."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from local import Make, Moorage
from restate_peer import Restate, running_restate
from support.fake_aws import FakeAws
from waiting import kib_for_each, watch_within_quotas
from workloads import CHAIN, EMPTY, FAN

Contenders = dict[str, Callable[[], float]]


def median_seconds(contenders: Contenders, rounds: int) -> dict[str, float]:
    """Taking turns spreads the machine's noise over them all. The first round only warms up."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(result[name] for result in results[1:]) for name in contenders}


def print_row(title: str, figures: dict[str, str], verdicts: list[tuple[str, bool]]) -> None:
    cells = "".join(f"{figures.get(name, ''):>10}" for name in ("make", "Restate", "moorage"))
    notes = "; ".join(f"{text}: {'met' if is_met else 'MISSED'}" for text, is_met in verdicts)
    print(f"{title:<34}{cells}   {notes}", flush=True)


def compare(make: Make, restate: Restate, moorage: Moorage, rounds: int) -> None:
    everyone: dict[str, Make | Restate | Moorage] = {
        "make": make,
        "Restate": restate,
        "moorage": moorage,
    }
    print_row("", {name: name for name in everyone}, [])

    took = median_seconds(
        {name: partial(each.run, CHAIN) for name, each in everyone.items()}, rounds
    )
    lead, lag = took["Restate"] / took["moorage"], took["moorage"] / took["make"]
    print_row(
        "Chain of processes, ms a task",
        {name: f"{seconds / CHAIN.tasks * 1000:.2f}" for name, seconds in took.items()},
        [
            (f"{lead:.1f}x Restate (target 2x)", lead >= 2),
            (f"{lag:.1f}x make's time (2.3x)", lag <= 2.3),
        ],
    )

    took = median_seconds({name: partial(each.run, FAN) for name, each in everyone.items()}, rounds)
    lead, share = took["Restate"] / took["moorage"], took["make"] / took["moorage"]
    print_row(
        "Processes, 16 at once, tasks/s",
        {name: f"{FAN.tasks / seconds:,.0f}" for name, seconds in took.items()},
        [
            (f"{lead:.1f}x Restate (target 3x)", lead >= 3),
            (f"{share:.0%} of make (55%)", share >= 0.55),
        ],
    )

    took = median_seconds(
        {name: partial(everyone[name].run, EMPTY) for name in ("Restate", "moorage")}, rounds
    )
    lead = took["Restate"] / took["moorage"]
    print_row(
        "Tasks that do nothing, tasks/s",
        {name: f"{EMPTY.tasks / seconds:,.0f}" for name, seconds in took.items()},
        [(f"{lead:.1f}x Restate (target 4x)", lead >= 4)],
    )

    took = median_seconds({"Restate": restate.kill, "moorage": moorage.kill}, rounds * 3)
    print_row(
        "Kill to cancel at the service, ms",
        {name: f"{seconds * 1000:.1f}" for name, seconds in took.items()},
        [("by the CLI, start-up included (target 25 ms)", took["moorage"] <= 0.025)],
    )


def watch_many(folder: Path) -> None:
    kib = kib_for_each(folder / "many", 100_000)
    print_row("100,000 waiting jobs, KiB each", {"moorage": f"{kib:.2f}"}, [("target 3", kib <= 3)])
    watch = watch_within_quotas(folder / "quotas", 1000, seconds=30)
    print_row(
        "1,000 Redshift jobs, throttled",
        {"moorage": str(watch.throttled)},
        [(f"of {watch.calls:,} calls (target 0)", watch.throttled == 0)],
    )
    print(
        f"  at rest, {watch.polls_a_second:.1f} polls and {watch.lists_a_second:.1f} listings a "
        f"second; all seen to end within {watch.seconds_to_notice:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="where to install Restate")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    # Not under /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=options.tools) as scratch, closing(FakeAws()) as aws:
        folder = Path(scratch)
        with running_restate(options.tools, folder, aws) as restate:
            compare(Make(folder), restate, Moorage(folder, aws), options.rounds)
        watch_many(folder)


if __name__ == "__main__":
    main()
