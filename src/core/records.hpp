#pragma once

// What the store keeps. Anything else that the core knows, it can work out again from these.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "core/states.hpp"
#include "flow/flow.hpp"

namespace moorage::core {

using flow::no_task;
using flow::TaskIndex;
using Outputs = std::map<std::string, std::string, std::less<>>;

enum class RunNumber : std::int64_t {};
/// Counts a run's jobs from 1.
enum class JobNumber : std::uint32_t { none = 0 };  // NOLINT(*-enum-size): a number, not a set

/// As users see it: `j12.3` is the third job of the twelfth run.
struct JobId {
  RunNumber run{};
  JobNumber job{};

  [[nodiscard]] std::string text() const;
  static std::optional<JobId> parse(std::string_view text);
};

/// What we want of a job. It only ever moves down this list, unless a new attempt takes it over.
enum class Intent : std::uint8_t { keep, leave, cancel };
constexpr auto names_of(Intent /*tag*/) {
  return std::to_array<std::string_view>({"keep", "leave", "cancel"});
}

/// A line of the ledger.
struct Job {
  JobNumber number{};
  std::string task;
  bool is_hook = false;
  int attempt = 0;

  std::string key;
  std::string driver;
  /// Where it goes, as the driver's own JSON.
  std::string target;
  /// JSON, with secrets as references. A repeat sends this again; nothing is rendered twice.
  std::string request;
  /// The task's timeout, for services that take one.
  std::optional<Duration> timeout;

  JobState state = JobState::submitting;
  Intent intent = Intent::keep;
  /// Empty until the service is known to have the job.
  std::string handle;
  std::string remote_id;

  int sends = 0;
  int cancels = 0;
  /// Who sent it.
  std::string principal;
  /// Since when a send may have landed without our knowing.
  std::optional<Time> doubt_since;
  Time send_deadline;
  /// Until when the key is searched for in case a request lands late.
  std::optional<Time> search_until;

  /// An attempt has had this job's success.
  bool is_taken = false;
  /// Something has happened since that its work does not reflect.
  bool is_stale = false;
  /// A late arrival: it carries another job's key, and is only here to be cancelled.
  bool is_stray = false;

  /// What the service last said of it.
  std::string detail;
  /// Why our last call failed, until one of its kind succeeds.
  std::string last_error;
  std::optional<int> exit_code;
  Outputs outputs;
  /// What it consumed, as its service counts.
  Outputs usage;
  /// Where its service keeps its logs.
  std::string logs;
  Time created;
  std::optional<Time> ended;

  [[nodiscard]] bool is_open() const { return !is_final(state); }
  [[nodiscard]] bool is_local() const { return driver == flow::process_driver; }
  /// Asked to stop, and not yet known to have. A job that is to be left only has to be found.
  [[nodiscard]] bool is_stopping() const {
    return intent == Intent::cancel ? is_open()
                                    : intent == Intent::leave && state == JobState::submitting;
  }
  /// Live, or a success that no attempt has had.
  [[nodiscard]] bool has_work_to_give() const {
    return is_open() || (state == JobState::succeeded && !is_taken);
  }
  /// Whether it needs attention even if no task is waiting for it.
  [[nodiscard]] bool is_obligation() const {
    return (is_open() && intent != Intent::keep) || search_until.has_value();
  }
};

/// What a task becomes once its job has stopped.
enum class Verdict : std::uint8_t { none, killed, succeeded, failed, timed_out, run_again };
constexpr auto names_of(Verdict /*tag*/) {
  return std::to_array<std::string_view>(
      {"none", "killed", "succeeded", "failed", "timed_out", "run_again"});
}

struct Task {
  std::string name;
  flow::Role role = flow::Role::work;
  /// A hook that has never been called for is `skipped`, at attempt 0.
  TaskState state = TaskState::pending;
  std::vector<TaskIndex> needs;
  int attempt = 0;
  int retries_spent = 0;
  /// Its latest job, which an earlier attempt may have started.
  JobNumber job = JobNumber::none;
  Verdict verdict = Verdict::none;
  std::string reason;
  Outputs outputs;

  /// Its state follows from other tasks or from the run's, so it is worked out again if they
  /// change.
  bool is_derived = false;
  /// Cleared while the run was ending: it runs again once the run's hooks are through.
  bool is_cleared = false;
  bool owes_on_kill = false;
  /// `kill_timeout` passed with its job still alive.
  bool is_overdue = false;

  std::optional<Time> started;
  std::optional<Time> ended;
  std::optional<Time> retry_at;
  /// When `kill_timeout` passes, while its job is stopping.
  std::optional<Time> stop_deadline;

  [[nodiscard]] bool is_hook() const { return role != flow::Role::work; }
  [[nodiscard]] bool is_dormant() const {
    return is_hook() && attempt == 0 && state == TaskState::skipped;
  }
};

/// Why a whole run is being stopped. A later cause replaces an earlier one only if it is stronger.
enum class Cause : std::uint8_t { none, timeout, signal, kill, abort, forced_abort };
constexpr auto names_of(Cause /*tag*/) {
  return std::to_array<std::string_view>(
      {"none", "timeout", "signal", "kill", "abort", "forced_abort"});
}

/// Tasks, then the flow's hooks, then nothing more. A forced abort reads final throughout.
enum class Phase : std::uint8_t { working, closing, over };
constexpr auto names_of(Phase /*tag*/) {
  return std::to_array<std::string_view>({"working", "closing", "over"});
}

struct RunHeader {
  RunNumber number{};
  std::string id;
  std::string flow;
  std::string flow_path;
  /// A JSON object.
  std::string params;
  /// The name of the folder that holds its logs.
  std::string folder;

  RunState state = RunState::running;
  Phase phase = Phase::working;
  Cause cause = Cause::none;
  bool is_paused = false;
  std::string reason;

  Time created;
  /// When it last opened, which its timeout counts from.
  Time started;
  std::optional<Time> ended;
};

/// All that is stored of a run, but for its history and its flow's text.
struct RunRecords {
  RunHeader header;
  std::vector<Task> tasks;
  /// In order of number.
  std::deque<Job> jobs;

  [[nodiscard]] const Job& job(JobNumber number) const {
    return jobs.at(static_cast<std::size_t>(number) - 1);
  }
  Job& job(JobNumber number) { return jobs.at(static_cast<std::size_t>(number) - 1); }
  /// Null if the task has had none.
  [[nodiscard]] const Job* latest_job(const Task& task) const {
    return task.job == JobNumber::none ? nullptr : &job(task.job);
  }
};

/// A line of a run's history.
struct Event {
  enum class Kind : std::uint8_t { run, task, job, command, alert };

  Time time;
  Kind kind = Kind::run;
  std::string task;
  /// The new state of the run, task or job; for a command, its verb.
  std::string what;
  std::string detail;
  std::string actor;
};
constexpr auto names_of(Event::Kind /*tag*/) {
  return std::to_array<std::string_view>({"run", "task", "job", "command", "alert"});
}

}  // namespace moorage::core
