#include "core/waiting.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/secrets.hpp"
#include "base/text.hpp"

namespace moorage::core {
namespace {

constexpr std::string_view secret_reason = "the secret ";

std::string open_needs(const RunRecords& run, const Task& task) {
  constexpr std::size_t most_named = 3;
  Words names;
  std::size_t count = 0;
  for (const TaskIndex need : task.needs) {
    if (!is_final(run.tasks.at(need).state) && ++count <= most_named) {
      names.push_back(run.tasks[need].name);
    }
  }
  return count > most_named ? fmt::format("{} and {} more", join(names), count - most_named)
                            : join(names);
}

std::string turn_to_start(const RunRecords& run, const Task& task) {
  if (task.is_hook()) {
    return "its turn among the hooks";
  }
  if (run.header.is_paused) {
    return "the run to be resumed";
  }
  const Job* earlier = run.latest_job(task);
  if (earlier != nullptr && earlier->is_open()) {
    return fmt::format("its earlier job {} to end", label(run.header.number, *earlier));
  }
  return earlier != nullptr ? "its hooks, or a free slot (max_active_tasks)"
                            : "a free slot (max_active_tasks)";
}

}  // namespace

std::string missing_secret(std::string_view name) {
  return fmt::format("{0}{1}: export {2}{1}, then resume", secret_reason, name,
                     secret_variable_prefix);
}

bool is_missing_secret(std::string_view reason) { return reason.starts_with(secret_reason); }

std::string label(RunNumber run, const Job& job) {
  return fmt::format("{} ({}{}{})", JobId{run, job.number}.text(), job.driver,
                     job.remote_id.empty() ? "" : " ", job.remote_id);
}

std::string with_logs(std::string_view text, const Job& job) {
  return job.logs.empty() ? std::string(text) : fmt::format("{}; logs: {}", text, job.logs);
}

std::string waiting_for(RunNumber run, const Job& job) {
  std::string what;
  if (job.state == JobState::unknown) {
    return fmt::format("a person, as {}: moorage resolve {} succeeded|failed|cancelled|abandoned",
                       job.detail, JobId{run, job.number}.text());
  }
  if (job.handle.empty()) {
    const bool is_searching =
        job.doubt_since && (job.intent != Intent::keep || !job.last_error.empty());
    what = is_searching ? "word of whether its job started" : "its job to be accepted";
  } else if (job.intent == Intent::cancel) {
    what = fmt::format("its job to stop, after {}",
                       counted(static_cast<std::size_t>(job.cancels), "cancel"));
  } else {
    what = job.detail.empty() ? "its job to end" : fmt::format("its job to end ({})", job.detail);
  }
  return job.last_error.empty() ? what : fmt::format("{}; last error: {}", what, job.last_error);
}

std::string waiting_for(const RunRecords& run, const Task& task, Time now) {
  const Job* job = run.latest_job(task);
  if (!is_final(task.state) && is_missing_secret(task.reason)) {
    return task.reason;
  }
  if (task.state == TaskState::running && run.header.is_paused && job != nullptr &&
      job->handle.empty() && !job->doubt_since) {
    return turn_to_start(run, task);
  }
  switch (task.state) {
    case TaskState::pending:
      return open_needs(run, task);
    case TaskState::queued:
      return turn_to_start(run, task);
    case TaskState::retrying:
      return fmt::format("its retry in {}", format_duration(task.retry_at.value_or(now) - now));
    case TaskState::killing:
    case TaskState::running:
    case TaskState::unknown:
      return job != nullptr && job->is_open() ? waiting_for(run.header.number, *job)
                                              : "its on_kill hook";
    default:
      return {};
  }
}

bool has_open_hook(const RunRecords& run) {
  return std::ranges::any_of(run.tasks, [](const Task& task) {
    return task.is_hook() && !is_final(task.state) && task.state != TaskState::unknown &&
           !task.is_overdue && !is_missing_secret(task.reason);
  });
}

StopProgress stop_progress(const RunRecords& run, std::string_view task) {
  bool is_any_overdue = false;

  for (const Task& each : run.tasks) {
    if (each.stop_deadline && (task.empty() ? !each.is_hook() : each.name == task)) {
      if (!each.is_overdue) {
        return StopProgress::stopping;
      }
      is_any_overdue = true;
    }
  }
  if (!is_any_overdue) {
    return StopProgress::stopped;
  }
  return has_open_hook(run) ? StopProgress::stopping : StopProgress::overdue;
}

}  // namespace moorage::core
