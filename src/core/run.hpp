#pragma once

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/json_fwd.hpp"
#include "core/changes.hpp"
#include "core/command.hpp"
#include "core/custody.hpp"
#include "core/records.hpp"
#include "core/world.hpp"

namespace moorage::core {

/// A call that a job is owed.
struct Want {
  JobNumber job;
  Verb verb;
};

/// One run and its jobs. Commands, answers and the time go in; changes and wanted calls come out.
///
/// Every input only edits records and notes what it touched. `advance` then looks at those things
/// alone, and asks of each "given its record, what is owed?". Recovery touches everything once.
class Run {
 public:
  using FlowPtr = std::shared_ptr<const flow::Flow>;

  /// Takes up stored records, or with no tasks in them, starts the run.
  Run(RunRecords records, FlowPtr flow, World& world, Time now);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// `version` is `command.version`, compiled. Returns anything that the user should be told.
  Result<std::string> apply(const Command& command, FlowPtr version, Time now);
  /// See `Custody::begin`. Nothing may be sent until the changes have been committed.
  bool begin(const Want& call, const std::string& principal, Time now);
  void answer(const Want& call, Answer answer, Time now);
  void advance(Time now);

  /// A caretaker watches and cancels, and starts nothing.
  void set_caretaker(bool is_caretaker);

  std::vector<Want> take_wants() { return std::exchange(wants_, {}); }
  Changes take_changes();
  /// When `advance` next has something to do.
  [[nodiscard]] Time next_alarm() const;

  [[nodiscard]] const Custody& custody(JobNumber job) const { return tally(job).custody; }
  [[nodiscard]] const RunRecords& records() const { return records_; }
  [[nodiscard]] const RunHeader& header() const { return records_.header; }
  [[nodiscard]] const flow::Flow& flow() const { return *flow_; }

  /// Whether any node should take it up: it has cancels, searches or left jobs.
  [[nodiscard]] bool has_obligations() const { return obligations_ > 0; }
  /// Whether a service is turning down our credentials for a job in our care.
  [[nodiscard]] bool is_denied() const { return denied_jobs_ > 0; }
  /// Whether tasks or hooks remain.
  [[nodiscard]] bool has_work() const { return header().phase != Phase::over || open_tasks_ > 0; }
  /// Whether nothing can go on until someone resolves an `unknown` job or supplies a secret.
  [[nodiscard]] bool needs_a_person(Time now) const;

 private:
  /// What is known of a task beyond its record.
  struct TaskTally {
    std::uint32_t open_needs = 0;
    std::uint32_t failed_needs = 0;
    std::uint32_t skipped_needs = 0;
    /// More than one only with a late arrival.
    std::uint32_t open_jobs = 0;
    Time alarm = never;
    Time ready_since = never;
    bool is_open = false;
    bool is_stalled = false;
    bool lacks_secret = false;
    bool is_touched = false;
    bool is_changed = false;
  };
  /// And of a job.
  struct JobTally {
    Custody custody;
    TaskIndex task = no_task;
    Time alarm = never;
    /// The record as the run last accounted for it.
    JobState state = JobState::abandoned;
    bool is_obligation = false;

    bool is_touched = false;
    bool is_changed = false;
    /// Taken up from the store, and not yet heard of.
    bool is_inherited = false;
    bool is_denied = false;
  };
  /// A job as it was before an answer.
  struct Before {
    JobState state;
    bool was_unplaced;
    bool was_in_doubt;
    std::string last_error;
  };

  // run.cpp: the run as a whole.
  void bind(FlowPtr flow);
  void recount();
  bool advance_run();
  void stop_run(Cause cause, const std::string& reason);
  void begin_closing();
  void finish();
  void reopen();
  [[nodiscard]] RunState outcome() const;
  [[nodiscard]] Time run_deadline() const;
  bool has_timed_out();
  void refresh_run_state();
  void record(Event::Kind kind, std::string task, std::string_view what, std::string detail);

  // run_tasks.cpp: a task from pending to final.
  void advance_task(TaskIndex index);
  void advance_waiting(TaskIndex index);
  void advance_running(TaskIndex index);
  void advance_cleanup(TaskIndex index);
  [[nodiscard]] bool is_held_back(TaskIndex index) const;
  [[nodiscard]] bool has_open_hook(TaskIndex index) const;
  [[nodiscard]] bool has_free_slot() const { return local_jobs_ < flow_->max_active_tasks; }
  bool has_secrets(TaskIndex index);
  bool knows_earlier_job(TaskIndex index);
  void try_start(TaskIndex index);
  [[nodiscard]] bool can_take_over(TaskIndex index, const Job& job) const;
  void take_over(TaskIndex index, JobNumber number);
  void begin_attempt(TaskIndex index);
  void fail_attempt(TaskIndex index, std::string reason, bool may_retry);
  void stop_task(TaskIndex index, Verdict verdict, const std::string& reason);
  void stop_job_of(TaskIndex index, Intent intent);
  void conclude(TaskIndex index);
  void take_outputs(TaskIndex index);
  void reset(TaskIndex index);
  void derive(TaskIndex index, TaskState state, std::string reason);
  void call_hook(TaskIndex hook);
  void set_state(TaskIndex index, TaskState state);
  void touch_those_waiting_for(TaskIndex index);
  void count_need(TaskIndex index, int sign);
  void account_for_task(TaskIndex index);
  [[nodiscard]] Time attempt_deadline(TaskIndex index) const;

  // run_jobs.cpp: the ledger.
  JobNumber add_job(Job job, TaskIndex task);
  void watch(Job& job);
  void add_stray(JobNumber original, Sighting sighting);
  void account_for_job(JobNumber number);
  void announce(const Job& job, const Before& before, Verb verb);
  void advance_job(JobNumber number);
  [[nodiscard]] bool may_send(JobNumber number) const;
  bool has_looked_since(JobNumber number, Time time);
  void make_stale(TaskIndex index);
  [[nodiscard]] std::string job_label(const Job& job) const;

  // run_commands.cpp: what people ask for.
  Result<std::string> dispatch(const Command& command, TaskIndex task);
  std::string kill(const Command& command, TaskIndex task);
  std::string abort(const Command& command);
  Result<> mark(const Command& command, TaskIndex task);
  std::string clear(const std::vector<TaskIndex>& tasks, const std::string& reason);
  bool take_back_clears(TaskIndex task);
  [[nodiscard]] std::vector<TaskIndex> cleared_tasks() const;
  void rederive(const std::vector<TaskIndex>& tasks);
  Result<std::string> resolve(const Command& command);
  Result<> change_version(FlowPtr version);
  [[nodiscard]] std::vector<TaskIndex> tasks_to_clear(const Command& command, TaskIndex task) const;

  /// The task's record, for editing.
  Task& edit(TaskIndex index);
  Job& edit(JobNumber number);
  void touch(TaskIndex index);
  void touch(JobNumber number);
  void touch_everything();
  JobTally& tally(JobNumber number) { return job_tallies_[std::to_underlying(number) - 1]; }
  [[nodiscard]] const JobTally& tally(JobNumber number) const {
    return job_tallies_[std::to_underlying(number) - 1];
  }

  template <class Subject>
  static void set_alarm(std::set<std::pair<Time, Subject>>& alarms, Subject subject, Time& alarm,
                        Time time) {
    if (alarm != time) {
      alarms.erase({std::exchange(alarm, time), subject});
      if (time != never) {
        alarms.emplace(time, subject);
      }
    }
  }

  RunRecords records_;
  FlowPtr flow_;
  World& world_;
  std::unique_ptr<json::object> params_;
  Time now_;
  bool is_caretaker_ = false;

  std::vector<TaskTally> task_tallies_;
  std::deque<JobTally> job_tallies_;
  std::unordered_map<std::string_view, TaskIndex> task_by_name_;
  std::deque<TaskIndex> touched_tasks_;
  std::deque<JobNumber> touched_jobs_;
  std::set<TaskIndex> waiting_for_slot_;
  std::set<std::pair<Time, TaskIndex>> task_alarms_;
  std::set<std::pair<Time, JobNumber>> job_alarms_;

  /// Tasks and hooks with something left to do, and those of them that are only past
  /// `kill_timeout`.
  std::size_t open_tasks_ = 0;
  std::size_t stalled_tasks_ = 0;
  std::size_t tasks_lacking_secrets_ = 0;
  std::size_t local_jobs_ = 0;
  std::size_t unknown_jobs_ = 0;
  std::size_t denied_jobs_ = 0;

  std::size_t obligations_ = 0;

  Changes changes_;
  std::vector<Want> wants_;
};

/// Keeps `count` as the number of things whose `flag` is set.
inline void set_counted(bool& flag, bool value, std::size_t& count) {
  count = count + (value ? 1 : 0) - (flag ? 1 : 0);
  flag = value;
}

}  // namespace moorage::core
