#include "cli/format.hpp"

#include <array>

#include "base/text.hpp"
#include "cli/terminal.hpp"
#include "core/waiting.hpp"

namespace moorage::cli {

std::string command_line(const Options& options, const std::vector<std::string>& words) {
  std::string line = "moorage";
  for (const auto& word : words) {
    line += " " + shell_word(word);
  }
  return options.home.empty() ? line : fmt::format("{} --home {}", line, shell_word(options.home));
}

std::string elapsed(const std::optional<Time>& from, const std::optional<Time>& to, Time now) {
  return from ? format_duration(to.value_or(now) - *from) : "";
}

std::vector<std::string> task_row(const core::RunRecords& run, const core::Task& task, Time now) {
  const core::Job* job = run.latest_job(task);
  const bool shows_job = job != nullptr && (job->is_open() || (!job->is_local() && task.started));
  std::string remote_id = shows_job ? job->remote_id : "";
  if (shows_job && job->is_local() && !remote_id.empty()) {
    remote_id.insert(0, "pid ");
  }
  const std::string waiting = core::waiting_for(run, task, now);
  std::string note = waiting.empty() ? task.reason : "waiting for " + waiting;
  if (job != nullptr && job->is_open() && is_final(task.state)) {
    note += fmt::format("{}its job is still {}", note.empty() ? "" : "; ", name_of(job->state));
  } else if (job != nullptr && job->state == core::JobState::succeeded && !job->is_taken &&
             is_final(task.state)) {
    note += "; but its job succeeded";
  }
  return {task.name,
          std::string(name_of(task.state)),
          task.attempt > 1 ? fmt::format("attempt {}", task.attempt) : "",
          elapsed(task.started, task.ended, now),
          std::move(remote_id),
          one_line(note)};
}

std::string job_note(const core::RunHeader& run, const core::Job& job) {
  if (!job.is_open()) {
    std::vector<std::string> parts{
        job.state == core::JobState::succeeded ? job.detail : core::with_logs(job.detail, job)};
    for (const auto& [name, amount] : job.usage) {
      parts.push_back(fmt::format("{}={}", name, amount));
    }
    if (job.search_until) {
      parts.push_back("(watched for a late arrival until " +
                      format_time(std::chrono::floor<std::chrono::seconds>(*job.search_until)) +
                      ")");
    }
    return std::string(trim(join(parts, " ")));
  }
  if (job.intent == core::Intent::leave && job.state == core::JobState::active) {
    return "left running on purpose";
  }
  return "waiting for " + core::waiting_for(run.number, job);
}

std::string task_counts(const core::RunRecords& run) {
  constexpr auto names = names_of(core::TaskState{});
  std::array<std::size_t, names.size()> counts{};
  for (const core::Task& task : run.tasks) {
    counts.at(std::to_underlying(task.state)) += task.is_hook() ? 0 : 1;
  }
  std::vector<std::string> parts;
  for (std::size_t state = 0; state < names.size(); ++state) {
    if (counts.at(state) > 0) {
      parts.push_back(fmt::format("{} {}", counts.at(state), names.at(state)));
    }
  }
  return join(parts);
}

std::string event_text(const std::string& run_id, const core::Event& event) {
  using Kind = core::Event::Kind;
  std::string text = event.task.empty() ? run_id : event.task;
  text += ": ";
  if (event.kind == Kind::alert) {
    text += painted("error", "ALERT ");
  } else if (event.kind == Kind::job) {
    text += "job ";
  }
  text += painted(event.what, event.what);
  if (event.kind == Kind::command) {
    text += " by " + event.actor;
  }
  if (!event.detail.empty()) {
    const bool is_aside = event.kind != Kind::job && event.kind != Kind::alert;
    text += is_aside ? fmt::format(" ({})", one_line(event.detail)) : " " + one_line(event.detail);
  }
  return text;
}

}  // namespace moorage::cli
