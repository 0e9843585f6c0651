#include "core/run.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace moorage::core {

using flow::Role;

Run::Run(RunRecords records, FlowPtr flow, World& world, Time now)
    : records_(std::move(records)),
      world_(world),
      params_(std::make_unique<json::object>(stored_object(records_.header.params))),
      now_(now) {
  if (records_.tasks.empty()) {
    record(Event::Kind::run, "", name_of(header().state), "");
  }
  for (Job& job : records_.jobs) {
    watch(job);
    job_tallies_.back().is_inherited = true;
  }
  bind(std::move(flow));
}

Run::~Run() = default;

/// Lines the task records up with the flow's tasks, by name.
void Run::bind(FlowPtr flow) {
  const auto& definitions = flow->tasks;
  task_by_name_.clear();
  task_by_name_.reserve(definitions.size());
  for (TaskIndex index = 0; index < definitions.size(); ++index) {
    task_by_name_.emplace(definitions[index].name, index);
  }
  const bool same_tasks =
      std::ranges::equal(records_.tasks, definitions, {}, &Task::name, &flow::Task::name);
  if (flow_ || !same_tasks) {
    std::vector<Task> tasks(definitions.size());
    for (Task& task : records_.tasks) {
      const auto found = task_by_name_.find(task.name);
      if (found != task_by_name_.end() && definitions[found->second].role == task.role) {
        tasks[found->second] = std::move(task);
      }
    }
    for (TaskIndex index = 0; index < tasks.size(); ++index) {
      Task& task = tasks[index];
      if (task.name.empty()) {
        task.name = definitions[index].name;
        task.role = definitions[index].role;
        // While the run is ending, a new task waits as one that was cleared does.
        task.is_cleared =
            !task.is_hook() && (header().phase != Phase::working || header().cause != Cause::none);
        task.is_derived = task.is_cleared;
        task.state = task.is_cleared ? TaskState::killed : TaskState::pending;
        if (task.is_hook()) {
          task.state = TaskState::skipped;
        }
      }
      task.needs = definitions[index].needs;
    }
    records_.tasks = std::move(tasks);
    changes_.tasks.clear();
    changes_.flow = changes_.header = true;
  }
  flow_ = std::move(flow);
  recount();
}

/// Works out every tally from the records, and has everything looked at.
void Run::recount() {
  task_tallies_.assign(records_.tasks.size(), {});
  touched_tasks_.clear();
  waiting_for_slot_.clear();
  task_alarms_.clear();
  open_tasks_ = stalled_tasks_ = tasks_lacking_secrets_ = local_jobs_ = unknown_jobs_ = 0;
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    count_need(index, +1);
    touch(index);
  }
  for (const Job& job : records_.jobs) {
    JobTally& watched = tally(job.number);
    const auto found = task_by_name_.find(job.task);
    watched.task = found != task_by_name_.end() ? found->second : no_task;
    watched.state = JobState::abandoned;
    if (watched.task != no_task) {
      watched.custody.set_poll_interval(flow_->tasks[watched.task].poll_interval);
    }
    account_for_job(job.number);
  }
}

void Run::set_caretaker(bool is_caretaker) {
  if (std::exchange(is_caretaker_, is_caretaker) != is_caretaker) {
    touch_everything();
  }
}

void Run::advance(Time now) {
  now_ = now;
  for (auto alarm = task_alarms_.begin(); alarm != task_alarms_.end() && alarm->first <= now;
       ++alarm) {
    touch(alarm->second);
  }
  for (auto alarm = job_alarms_.begin(); alarm != job_alarms_.end() && alarm->first <= now;
       ++alarm) {
    touch(alarm->second);
  }
  for (bool moved = true; moved;) {
    if (!waiting_for_slot_.empty() && has_free_slot()) {
      advance_task(waiting_for_slot_.extract(waiting_for_slot_.begin()).value());
    } else if (!touched_tasks_.empty()) {
      const TaskIndex index = touched_tasks_.front();
      touched_tasks_.pop_front();
      task_tallies_[index].is_touched = false;
      advance_task(index);
    } else {
      moved = advance_run();
    }
  }
  // Jobs come last: by now every task has said what it wants of them.
  for (const JobNumber number : std::exchange(touched_jobs_, {})) {
    advance_job(number);
  }
  refresh_run_state();
}

/// Takes the run's own next step, if it has one.
bool Run::advance_run() {
  // A job that will not stop must not keep the hooks that might stop it from running.
  const std::size_t not_waited_for = header().cause != Cause::none ? stalled_tasks_ : 0;
  if (header().phase == Phase::working && open_tasks_ == not_waited_for) {
    begin_closing();
    return true;
  }
  if (has_timed_out()) {
    stop_run(Cause::timeout, "timeout after " + format_duration(flow_->timeout.value_or(0ms)));
    return true;
  }
  if (header().phase == Phase::closing && open_tasks_ == 0) {
    finish();
    return true;
  }
  return false;
}

Time Run::run_deadline() const {
  const bool applies = header().phase == Phase::working && header().cause == Cause::none;
  return applies && flow_->timeout ? header().started + *flow_->timeout : never;
}

bool Run::has_timed_out() {
  const Time deadline = run_deadline();
  if (now_ < deadline) {
    return false;
  }
  bool knows_all = true;
  for (const Job& job : records_.jobs) {
    knows_all &= job.intent != Intent::keep || has_looked_since(job.number, deadline);
  }
  return knows_all;
}

void Run::stop_run(Cause cause, const std::string& reason) {
  RunHeader& run = records_.header;
  if (cause > run.cause) {
    run.cause = cause;
    run.reason = reason;
    run.is_paused = false;
    changes_.header = true;
  }
  refresh_run_state();
  const bool cancels_all = cause == Cause::timeout || cause >= Cause::abort;
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    const Task& task = records_.tasks[index];
    if (task.is_hook()) {
      continue;
    }
    if (cancels_all) {
      stop_job_of(index, Intent::cancel);
    }
    const bool is_marked = task.verdict == Verdict::succeeded || task.verdict == Verdict::failed;
    if (task.state == TaskState::pending) {
      derive(index, TaskState::killed, "never started");
    } else if (!is_final(task.state) && !is_marked) {
      stop_task(index, Verdict::killed, reason);
    }
  }
}

RunState Run::outcome() const {
  if (header().cause != Cause::none) {
    if (header().cause == Cause::timeout) {
      return RunState::failed;
    }
    return header().cause >= Cause::abort ? RunState::aborted : RunState::killed;
  }
  const auto any_task = [&](TaskState state) {
    return std::ranges::any_of(
        records_.tasks, [&](const Task& task) { return !task.is_hook() && task.state == state; });
  };
  if (any_task(TaskState::failed)) {
    return RunState::failed;
  }
  return any_task(TaskState::killed) || any_task(TaskState::upstream_failed) ? RunState::killed
                                                                             : RunState::succeeded;
}

void Run::begin_closing() {
  RunHeader& run = records_.header;
  const RunState ending = outcome();
  run.phase = Phase::closing;
  run.is_paused = false;
  changes_.header = true;
  if (run.cause == Cause::none && ending != RunState::succeeded) {
    const auto state = ending == RunState::failed ? TaskState::failed : TaskState::killed;
    const auto culprit = std::ranges::find(records_.tasks, state, &Task::state);
    if (culprit != records_.tasks.end()) {
      run.reason = fmt::format("{} {}: {}", culprit->name, name_of(state), culprit->reason);
    }
  }

  // A run that timed out was stopped and has failed, so it gets both kinds of hook.
  const bool was_stopped = run.cause != Cause::none || ending == RunState::killed;
  const std::array owed{
      std::pair{Role::on_kill, was_stopped},
      std::pair{Role::on_failure, ending == RunState::failed},
      std::pair{Role::on_success, ending == RunState::succeeded},
      std::pair{Role::kill_script, was_stopped && !world_.kill_script().empty()},
      std::pair{Role::finally, true},
  };
  for (const auto& [role, is_owed] : owed) {
    if (is_owed) {
      call_hook(flow_->hooks[role]);
    }
  }
}

void Run::finish() {
  records_.header.phase = Phase::over;
  changes_.header = true;
  if (const auto cleared = cleared_tasks(); !cleared.empty()) {
    clear(cleared, "cleared");
  }
}

void Run::reopen() {
  RunHeader& run = records_.header;
  run.phase = Phase::working;
  run.cause = Cause::none;
  run.reason.clear();
  run.started = now_;
  changes_.header = true;
  refresh_run_state();
}

void Run::refresh_run_state() {
  RunHeader& run = records_.header;
  RunState state = run.is_paused ? RunState::paused : RunState::running;
  if (run.phase == Phase::over || run.cause == Cause::forced_abort) {
    // Only a command changes a final state, and each such command changes the header.
    state = is_final(run.state) && !changes_.header ? run.state : outcome();
  } else if (run.cause != Cause::none) {
    state = RunState::killing;
  }
  if (state != run.state) {
    run.state = state;
    run.ended = is_final(state) ? std::optional(now_) : std::nullopt;
    changes_.header = true;
    record(Event::Kind::run, "", name_of(state), run.reason);
  }
}

Time Run::next_alarm() const {
  return std::min({run_deadline() > now_ ? run_deadline() : never,
                   task_alarms_.empty() ? never : task_alarms_.begin()->first,
                   job_alarms_.empty() ? never : job_alarms_.begin()->first});
}

bool Run::needs_a_person(Time now) const {
  if (unknown_jobs_ + tasks_lacking_secrets_ == 0 || is_final(header().state) ||
      header().is_paused) {
    return false;
  }
  const auto may_yet_move = [&](const Job& job) {
    const JobTally& watched = tally(job.number);
    const bool is_waited_for = watched.task != no_task && task_tallies_[watched.task].is_open;
    return job.is_open() && is_waited_for && !watched.custody.needs_a_person(now) &&
           !task_tallies_[watched.task].lacks_secret;
  };
  return std::ranges::none_of(records_.jobs, may_yet_move) &&
         std::ranges::count(records_.tasks, TaskState::retrying, &Task::state) == 0;
}

Changes Run::take_changes() {
  for (const TaskIndex index : changes_.tasks) {
    task_tallies_[index].is_changed = false;
  }
  for (const JobNumber number : changes_.jobs) {
    tally(number).is_changed = false;
  }
  return std::exchange(changes_, {});
}

void Run::record(Event::Kind kind, std::string task, std::string_view what, std::string detail) {
  changes_.events.push_back(
      {now_, kind, std::move(task), std::string(what), std::move(detail), {}});
}

Task& Run::edit(TaskIndex index) {
  if (!std::exchange(task_tallies_[index].is_changed, true)) {
    changes_.tasks.push_back(index);
  }
  touch(index);
  return records_.tasks[index];
}

Job& Run::edit(JobNumber number) {
  if (!std::exchange(tally(number).is_changed, true)) {
    changes_.jobs.push_back(number);
  }
  return records_.job(number);
}

void Run::touch(TaskIndex index) {
  if (index != no_task && !std::exchange(task_tallies_[index].is_touched, true)) {
    touched_tasks_.push_back(index);
  }
}

void Run::touch(JobNumber number) {
  if (!std::exchange(tally(number).is_touched, true)) {
    touched_jobs_.push_back(number);
  }
}

void Run::touch_everything() {
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    touch(index);
  }
  for (const Job& job : records_.jobs) {
    touch(job.number);
  }
}

}  // namespace moorage::core
