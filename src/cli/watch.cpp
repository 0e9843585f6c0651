#include "cli/watch.hpp"

#include <algorithm>
#include <csignal>

#include "api/logs.hpp"
#include "api/views.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"
#include "core/waiting.hpp"

namespace moorage::cli {
namespace {

using core::RunState;
using Kind = api::Ending::Kind;

constexpr std::size_t most_failures_shown = 5;
constexpr std::size_t most_jobs_shown = 10;
constexpr std::size_t tail_lines = 15;

Exit exit_for(RunState state) {
  if (state == RunState::succeeded) {
    return Exit::success;
  }
  return state == RunState::failed ? Exit::failed : Exit::killed;
}

/// A log's line without what could move the cursor, and with its indentation.
std::string shown_line(std::string_view line) {
  line = line.substr(0, line.find_last_not_of('\r') + 1);
  line = line.substr(line.rfind('\r') + 1);
  return std::string(std::min(line.find_first_not_of(" \t"), line.size()), ' ') +
         one_line(line, 400);
}

std::string failures_of(const api::Home& home, const Options& options,
                        const core::RunRecords& run) {
  std::string text;
  std::size_t count = 0;
  for (const core::Task& task : run.tasks) {
    const bool is_current = !task.is_hook() || task.ended >= run.header.started;
    if (task.state != core::TaskState::failed || !is_current || ++count > most_failures_shown) {
      continue;
    }
    text += fmt::format("\n{}{} {}: {}\n", task.is_hook() ? "the hook " : "", task.name,
                        painted("failed", "failed"), one_line(task.reason));
    const core::Job* job = run.latest_job(task);
    const auto tail = job != nullptr && job->attempt == task.attempt
                          ? api::log_tail(home, run.header, *job, tail_lines)
                          : std::vector<std::string>{};
    for (const std::string& line : tail) {
      text += fmt::format("  | {}\n", shown_line(line));
    }
    if (!tail.empty()) {
      text += fmt::format("  the whole log: {}\n",
                          command_line(options, {"logs", run.header.id, task.name}));
    }
  }
  if (count > most_failures_shown) {
    text += fmt::format("\nand {} more: {}\n", count - most_failures_shown,
                        command_line(options, {"status", run.header.id}));
  }
  return text;
}

/// The tasks that are holding an open run up.
std::string holdups_of(const core::RunRecords& run) {
  Table table(1);
  for (const core::Task& task : run.tasks) {
    const core::Job* job = run.latest_job(task);
    const bool is_stuck = task.state == core::TaskState::killing ||
                          core::is_missing_secret(task.reason) ||
                          (job != nullptr && job->state == core::JobState::unknown);
    if (is_stuck && table.size() < most_jobs_shown) {
      table.add(task_row(run, task, current_time()));
    }
  }
  return table.text("  ");
}

RunState report_run(api::Session& session, core::RunNumber number, const Options& options) {
  const core::RunRecords run = session.store().load(number);
  const core::RunHeader& header = run.header;
  const auto state = name_of(header.state);
  if (!is_final(header.state)) {
    const bool only_hooks_remain = header.cause != core::Cause::none &&
                                   core::stop_progress(run, "") == core::StopProgress::stopped;
    print(fmt::format(
        "{} is {}: {}\n{}", header.id, state,
        only_hooks_remain ? "its jobs have stopped, and its hooks remain" : task_counts(run),
        holdups_of(run)));
    return header.state;
  }
  std::string text = failures_of(session.home(), options, run);
  text +=
      fmt::format("{}{} {} after {}: {}\n", text.empty() ? "" : "\n", header.id,
                  painted(state, state), elapsed(header.started, header.ended, current_time()),
                  header.cause == core::Cause::none ? task_counts(run) : one_line(header.reason));
  if (header.state == RunState::failed || header.state == RunState::killed) {
    text += fmt::format("to run again what did not succeed: {}\n",
                        command_line(options, {"restart", header.id}));
  }
  print(text);
  return header.state;
}

}  // namespace

Shown from_now(api::Session& session, const core::RunHeader& run) {
  return {run.number, run.id, session.store().last_event(run.number)};
}

Outcome watch(api::Session& session, const Options& options, const std::vector<Shown>& runs,
              api::FollowPlan plan) {
  for (const Shown& run : runs) {
    if (!run.is_aside) {
      plan.runs.push_back(run.number);
    }
  }
  Result<api::Ending> ending;
  {
    const Progress progress(session.home(), runs);
    ending = api::follow(session, plan);
    // Printing can block, and the runs must not stay ours while it does.
    session.leave();
  }
  if (!ending) {
    return std::unexpected(ending.error());
  }
  Exit worst = Exit::success;
  for (const core::RunNumber run : plan.runs) {
    worst = std::max(worst, exit_for(report_run(session, run, options)));
  }
  report_loose_ends(session, options, plan.runs);
  switch (ending->kind) {
    case Kind::done:
      return plan.stopping ? Exit::success : worst;
    case Kind::detached:
      return ending->signal == SIGINT ? Exit::interrupted : Exit::terminated;
    case Kind::left_with_kill_stored:
      return Exit::killed;
    default:
      return Exit::needs_a_person;
  }
}

void report_loose_ends(api::Session& session, const Options& options,
                       const std::vector<core::RunNumber>& ours) {
  std::string text;
  std::size_t count = 0;
  for (const store::RunEntry& run : session.store().unsettled_runs()) {
    const bool is_ending =
        run.header.cause != core::Cause::none || run.header.phase != core::Phase::working;
    if (run.has_work && !run.is_driven() &&
        (is_ending || std::ranges::count(ours, run.header.number) > 0)) {
      print(fmt::format("nothing is carrying {} on{}; to do so: {}\n", run.header.id,
                        is_ending ? ", so its cleanup is unfinished" : "",
                        command_line(options, {"resume", run.header.id})));
    }
    if (!run.has_obligations || !run.owner.empty()) {
      continue;
    }
    for (const core::Job& job : session.store().unsettled_jobs(run.header.number)) {
      if (job.is_obligation() && ++count <= most_jobs_shown) {
        text += fmt::format("  {} of {} {}: {}\n", core::label(run.header.number, job),
                            run.header.id, job.task, job_note(run.header, job));
      }
    }
  }
  if (count > 0) {
    print(fmt::format("{} still open, which the next moorage to run will take up (or: {}):\n{}",
                      counted(count, "job"), command_line(options, {"resume"}), text));
  }
}

}  // namespace moorage::cli
