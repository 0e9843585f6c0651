"""Puts known faults into a copy of the source, one at a time. The simulation must catch each."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
COPY = REPOSITORY / "build-mutants"


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    right: str
    wrong: str


COMMIT = "  const std::vector<RunNumber> lost = commit();\n"
SEND_ALL = "  for (const Dispatch& dispatch : dispatches) {\n    send(dispatch);\n  }\n"
MUTANTS = [
    Mutant(
        "send before commit",
        "engine/engine.cpp",
        f"{COMMIT}{SEND_ALL}",
        f"{SEND_ALL}{COMMIT}",
    ),
    Mutant(
        "a cancel tried once",
        "core/custody.cpp",
        "job_->is_open() && job_->intent == Intent::cancel;",
        "job_->is_open() && job_->intent == Intent::cancel && job_->cancels == 0;",
    ),
    Mutant(
        "a new key after a crash",
        "core/run.cpp",
        "    watch(job);\n",
        "    if (job.is_open() && job.handle.empty()) { job.key = world.new_key(); }\n    watch(job);\n",
    ),
    Mutant(
        "a refusal that ends doubt",
        "core/custody.cpp",
        "had_no_effect && only_this_send_is_in_doubt_",
        "had_no_effect",
    ),
    Mutant(
        "recovery that ignores a stored kill",
        "core/run.cpp",
        "    watch(job);\n",
        "    job.intent = Intent::keep;\n    watch(job);\n",
    ),
    Mutant(
        "recovery that submits before it reads a waiting kill",
        "engine/engine.cpp",
        "  take_commands(now);\n",
        "  const auto is_at_work = [](auto& run, bool idle) { return run.has_work() && !idle; };\n"
        "  if (touched_.empty() || !any_run(is_at_work)) { take_commands(now); }\n",
    ),
    Mutant(
        "a search that does not wait for settle",
        "core/custody.cpp",
        "job_->send_deadline + terms_.settle && !is_sending()",
        "job_->send_deadline && !is_sending()",
    ),
    Mutant(
        "a token trusted for ever",
        "core/custody.cpp",
        "!replay_is_barred_ && token_holds(now)",
        "!replay_is_barred_ && now != never",
    ),
    Mutant(
        "a search as someone else",
        "core/custody.cpp",
        "if (!searched_as_sender_) {",
        "if (false) {",
    ),
    Mutant(
        "no watch for late arrivals",
        "core/custody.cpp",
        "now + late_arrival_watch",
        "now + late_arrival_watch * 0",
    ),
    Mutant(
        "a retry that does not wait",
        "core/run_tasks.cpp",
        "task_tallies_[index].open_jobs > 0",
        "false",
    ),
    Mutant("writes under an old epoch", "store/store.cpp", "AND epoch = ?", "AND epoch >= ?"),
]


def simulate() -> subprocess.CompletedProcess[str]:
    jobs = str(os.cpu_count())
    subprocess.run(
        ["cmake", "--build", COPY / "out", "-j", jobs, "-t", "simulation"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return subprocess.run(
        [COPY / "out" / "simulation", "1", "1000"], stdout=subprocess.PIPE, text=True
    )


def is_caught(mutant: Mutant) -> bool:
    path = COPY / "src" / mutant.file
    source = path.read_text()
    if source.count(mutant.right) != 1:
        sys.exit(f"{mutant.name}: its place in {mutant.file} has changed")
    path.write_text(source.replace(mutant.right, mutant.wrong))
    result = simulate()
    path.write_text(source)
    verdict = f"caught by {result.stdout.splitlines()[0]}" if result.returncode == 1 else "SURVIVED"
    print(f"{mutant.name}: {verdict}", flush=True)
    return result.returncode == 1


def main() -> None:
    for folder in ("src", "tests"):
        shutil.rmtree(COPY / folder, ignore_errors=True)
        shutil.copytree(REPOSITORY / folder, COPY / folder, copy_function=shutil.copy)
    shutil.copy(REPOSITORY / "CMakeLists.txt", COPY)
    options = ["-GNinja", "-DMOORAGE_TESTS=ON", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    subprocess.run(
        ["cmake", "-S", COPY, "-B", COPY / "out", *options], check=True, stdout=subprocess.DEVNULL
    )
    if simulate().returncode != 0:
        sys.exit("the simulation fails with no fault put in")
    survivors = [mutant for mutant in MUTANTS if not is_caught(mutant)]
    sys.exit(1 if survivors else 0)


if __name__ == "__main__":
    main()
