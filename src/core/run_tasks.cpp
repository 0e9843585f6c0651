#include <algorithm>
#include <cmath>

#include "core/request.hpp"
#include "core/run.hpp"
#include "core/waiting.hpp"

namespace moorage::core {
namespace {

using flow::Role;

constexpr Duration longest_backoff = 1h;

Duration retry_delay(const flow::Task& task, int retries_spent) {
  const double grown = static_cast<double>(task.retry_delay.count()) *
                       std::pow(task.retry_backoff, std::min(retries_spent, 100));
  const auto cap = static_cast<double>(std::max(task.retry_delay, longest_backoff).count());
  return Duration(static_cast<Duration::rep>(std::min(grown, cap)));
}

bool has_failed(TaskState state) {
  return state == TaskState::failed || state == TaskState::killed ||
         state == TaskState::upstream_failed;
}

}  // namespace

void Run::advance_task(TaskIndex index) {
  set_counted(task_tallies_[index].lacks_secret, false, tasks_lacking_secrets_);
  advance_cleanup(index);
  const Task& task = records_.tasks[index];
  switch (task.state) {
    case TaskState::pending:
    case TaskState::queued:
    case TaskState::retrying:
      advance_waiting(index);
      break;
    case TaskState::running:
    case TaskState::unknown:
      advance_running(index);
      break;
    case TaskState::killing:
      if (!task.stop_deadline && !has_open_hook(index)) {
        conclude(index);
      }
      break;
    default:
      break;
  }
  account_for_task(index);
}

// ---- Before an attempt

void Run::advance_waiting(TaskIndex index) {
  const Task& task = records_.tasks[index];
  const TaskTally& tally = task_tallies_[index];
  if (tally.failed_needs > 0) {
    derive(index, TaskState::upstream_failed, "");
  } else if (tally.open_needs > 0) {
    set_state(index, TaskState::pending);
  } else if (tally.skipped_needs > 0) {
    derive(index, TaskState::skipped, "a task that it needs was skipped");
  } else if (task.retry_at > now_) {
    set_state(index, TaskState::retrying);
  } else {
    set_state(index, TaskState::queued);
    if (!is_held_back(index) && has_secrets(index) && knows_earlier_job(index)) {
      try_start(index);
    }
  }
}

bool Run::is_held_back(TaskIndex index) const {
  const flow::Task& definition = flow_->tasks[index];
  if (is_caretaker_) {
    return true;
  }
  if (definition.role == Role::work) {
    return header().is_paused || now_ >= run_deadline() || records_.tasks[index].owes_on_kill ||
           has_open_hook(index);
  }
  // The flow's hooks run one at a time, in the order of their roles.
  return definition.owner == no_task &&
         std::ranges::any_of(flow_->hooks.all(), [&](TaskIndex other) {
           return other != no_task && flow_->tasks[other].role < definition.role &&
                  !is_final(records_.tasks[other].state) && !records_.tasks[other].is_overdue;
         });
}

bool Run::has_open_hook(TaskIndex index) const {
  return std::ranges::any_of(flow_->tasks[index].hooks.all(), [&](TaskIndex hook) {
    return hook != no_task && !is_final(records_.tasks[hook].state);
  });
}

/// A node that lacks a secret leaves the task to one that has it, and does not fail it.
bool Run::has_secrets(TaskIndex index) {
  const auto& secrets = flow_->tasks[index].secrets;
  const auto missing = std::ranges::find_if_not(
      secrets, [&](const std::string& name) { return world_.has_secret(name); });
  const std::string reason = missing == secrets.end() ? "" : missing_secret(*missing);
  if (const Task& task = records_.tasks[index];
      task.reason != reason && (!reason.empty() || is_missing_secret(task.reason))) {
    edit(index).reason = reason;
  }
  set_counted(task_tallies_[index].lacks_secret, !reason.empty(), tasks_lacking_secrets_);
  return reason.empty();
}

/// A job that was left may have failed since, and a new attempt must not inherit that failure.
bool Run::knows_earlier_job(TaskIndex index) {
  const Job* earlier = records_.latest_job(records_.tasks[index]);
  if (earlier == nullptr || !can_take_over(index, *earlier)) {
    return true;
  }
  Time& ready_since = task_tallies_[index].ready_since;
  ready_since = std::min(ready_since, now_);
  return has_looked_since(earlier->number, ready_since);
}

void Run::try_start(TaskIndex index) {
  const flow::Task& definition = flow_->tasks[index];
  const Job* earlier = records_.latest_job(records_.tasks[index]);
  const bool may_take_over = earlier != nullptr && can_take_over(index, *earlier);
  const auto must_wait = [&] {
    if (task_tallies_[index].open_jobs > 0) {
      return true;
    }
    const bool lacks_slot =
        definition.role == Role::work && definition.is_process && !has_free_slot();
    if (lacks_slot) {
      waiting_for_slot_.insert(index);
    }
    return lacks_slot;
  };
  const auto cannot_start = [&](const Error& error) {
    begin_attempt(index);
    fail_attempt(index, error.message, false);
  };

  const TaskScope scope(records_, *params_, &definition, world_);
  const auto is_wanted = definition.condition ? flow::holds(*definition.condition, scope) : true;
  if (!is_wanted) {
    cannot_start({"in `if`: " + is_wanted.error().message});
    return;
  }
  if (!*is_wanted) {
    derive(index, TaskState::skipped, "its `if` is false");
    return;
  }
  if (!may_take_over && must_wait()) {
    return;
  }
  if (definition.driver.empty()) {
    begin_attempt(index);
    set_state(index, TaskState::succeeded);
    return;
  }
  auto request = scope.request();
  auto target =
      request
          ? world_.locate({definition.driver, definition.connection, *request, header().flow_path})
          : request;
  if (!target) {
    cannot_start(target.error());
  } else if (may_take_over && earlier->driver == definition.driver &&
             earlier->request == *request && earlier->target == *target) {
    begin_attempt(index);
    take_over(index, earlier->number);
  } else if (!must_wait()) {
    begin_attempt(index);
    set_state(index, TaskState::running);
    edit(index).job = add_job({.key = world_.new_key(),
                               .driver = definition.driver,
                               .target = std::move(*target),
                               .request = std::move(*request),
                               .timeout = definition.timeout},
                              index);
  }
}

bool Run::can_take_over(TaskIndex index, const Job& job) const {
  return flow_->tasks[index].durable && !job.is_hook && job.has_work_to_give() &&
         job.intent != Intent::cancel && !job.is_stale;
}

void Run::take_over(TaskIndex index, JobNumber number) {
  set_state(index, TaskState::running);
  Job& job = edit(number);
  job.attempt = records_.tasks[index].attempt;
  job.is_taken = false;
  tally(number).custody.keep();
  account_for_job(number);
  record(Event::Kind::job, job.task, "reattached", job_label(job));
}

void Run::begin_attempt(TaskIndex index) {
  Task& task = edit(index);
  task_tallies_[index].ready_since = never;
  ++task.attempt;
  task.started = now_;
  task.retry_at.reset();
  task.reason.clear();
  task.outputs.clear();
}

// ---- During an attempt

Time Run::attempt_deadline(TaskIndex index) const {
  const Task& task = records_.tasks[index];
  const auto& timeout = flow_->tasks[index].timeout;
  const bool is_attempting = task.state == TaskState::running || task.state == TaskState::unknown;
  // The clock starts with the first send: a wait in our own queue is not the job's doing.
  return is_attempting && timeout && task.started && records_.job(task.job).sends > 0
             ? *task.started + *timeout
             : never;
}

void Run::advance_running(TaskIndex index) {
  const Job& job = records_.job(records_.tasks[index].job);
  if (job.state == JobState::succeeded) {
    take_outputs(index);
    edit(job.number).is_taken = true;
    edit(index).reason.clear();
    set_state(index, TaskState::succeeded);
  } else if (job.state == JobState::cancelled) {
    take_outputs(index);
    // Somebody meant to stop it, so it is not started again.
    fail_attempt(
        index,
        "its job was cancelled outside moorage" + (job.detail.empty() ? "" : ": " + job.detail),
        false);
  } else if (!job.is_open()) {
    take_outputs(index);
    fail_attempt(index, with_logs(job.detail, job), true);
  } else if (const Time deadline = attempt_deadline(index);
             now_ >= deadline && has_looked_since(job.number, deadline)) {
    stop_job_of(index, Intent::cancel);
    stop_task(index, Verdict::timed_out,
              "timeout after " + format_duration(flow_->tasks[index].timeout.value_or(0ms)));
  } else {
    set_state(index, job.state == JobState::unknown ? TaskState::unknown : TaskState::running);
    if (job.handle.empty() && !is_caretaker_) {
      has_secrets(index);
    }
  }
}

void Run::take_outputs(TaskIndex index) {
  Task& task = edit(index);
  if (const Job* job = records_.latest_job(task); job != nullptr && job->attempt == task.attempt) {
    task.outputs = job->outputs;
    task.outputs.insert(job->usage.begin(), job->usage.end());
    if (!job->is_local() && !job->remote_id.empty()) {
      task.outputs["remote_id"] = job->remote_id;
    }
  }
}

void Run::fail_attempt(TaskIndex index, std::string reason, bool may_retry) {
  const flow::Task& definition = flow_->tasks[index];
  Task& task = edit(index);
  task.reason = std::move(reason);
  if (may_retry && task.retries_spent < definition.retries) {
    task.retry_at = now_ + retry_delay(definition, task.retries_spent++);
    set_state(index, TaskState::retrying);
    call_hook(definition.hooks[Role::on_retry]);
  } else {
    set_state(index, TaskState::failed);
    call_hook(definition.hooks[Role::on_failure]);
  }
}

// ---- Stopping

void Run::stop_task(TaskIndex index, Verdict verdict, const std::string& reason) {
  stop_job_of(index, flow_->tasks[index].cancel_on_kill ? Intent::cancel : Intent::leave);
  Task& task = edit(index);
  task.verdict = verdict;
  task.reason = reason;
  task.retry_at.reset();
  task.is_derived = false;
  if (task.stop_deadline || task.state == TaskState::killing) {
    set_state(index, TaskState::killing);
  } else {
    conclude(index);
  }
}

void Run::stop_job_of(TaskIndex index, Intent intent) {
  const Job* job = records_.latest_job(records_.tasks[index]);
  if (job == nullptr || !job->is_open() || intent <= job->intent) {
    return;
  }
  const flow::Task& definition = flow_->tasks[index];
  tally(job->number).custody.stop(intent, now_);
  account_for_job(job->number);
  if (job->is_open()) {
    record(Event::Kind::job, job->task, intent == Intent::cancel ? "cancelling" : "left",
           job_label(*job) +
               (intent == Intent::cancel ? "" : ": it runs on, as cancel_on_kill is false"));
  }
  Task& task = edit(index);
  task.owes_on_kill = intent == Intent::cancel && definition.hooks[Role::on_kill] != no_task;
  if (job->is_stopping() || task.owes_on_kill) {
    task.stop_deadline = now_ + definition.kill_timeout;
    task.is_overdue = false;
  }
}

/// Follows a job that was asked to stop. The task may be final already, if it had left the job.
void Run::advance_cleanup(TaskIndex index) {
  const Task& task = records_.tasks[index];
  if (!task.stop_deadline) {
    return;
  }
  const Job& job = records_.job(task.job);
  if (!job.is_stopping()) {
    edit(index).stop_deadline.reset();
    edit(index).is_overdue = false;
  } else if (task.is_overdue || now_ < *task.stop_deadline ||
             !has_looked_since(task.job, *task.stop_deadline)) {
    return;
  } else {
    edit(index).is_overdue = true;
    touch_those_waiting_for(index);
    record(Event::Kind::alert, task.name, "kill_timeout",
           fmt::format("{} has not stopped in time; moorage keeps cancelling it", job_label(job)));
  }
  if (task.owes_on_kill) {
    edit(index).owes_on_kill = false;
    take_outputs(index);
    call_hook(flow_->tasks[index].hooks[Role::on_kill]);
  }
}

/// Gives a stopped task the verdict that was asked for, whatever became of its job.
void Run::conclude(TaskIndex index) {
  take_outputs(index);
  Task& task = edit(index);
  switch (std::exchange(task.verdict, Verdict::none)) {
    case Verdict::succeeded:
      if (task.job != JobNumber::none) {
        edit(task.job).is_taken = true;
      }
      set_state(index, TaskState::succeeded);
      break;
    case Verdict::failed:
      set_state(index, TaskState::failed);
      break;
    case Verdict::timed_out:
      fail_attempt(index, task.reason, true);
      break;
    case Verdict::run_again:
      reset(index);
      break;
    default:
      set_state(index, TaskState::killed);
  }
}

void Run::reset(TaskIndex index) {
  Task& task = edit(index);
  task.retries_spent = 0;
  task.is_derived = task.is_cleared = false;
  task.reason.clear();
  task.outputs.clear();
  task.started.reset();
  set_state(index, TaskState::pending);
}

void Run::derive(TaskIndex index, TaskState state, std::string reason) {
  Task& task = edit(index);
  task.is_derived = true;
  task.retry_at.reset();
  task.reason = std::move(reason);
  set_state(index, state);
}

void Run::call_hook(TaskIndex hook) {
  if (hook == no_task || !is_final(records_.tasks[hook].state)) {
    return;
  }
  reset(hook);
  // A hook may undo what a job did, so no later attempt can count on that job's work.
  if (const TaskIndex owner = flow_->tasks[hook].owner; owner != no_task) {
    make_stale(owner);
    return;
  }
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    make_stale(index);
  }
}

// ---- Bookkeeping

void Run::set_state(TaskIndex index, TaskState state) {
  const TaskState before = records_.tasks[index].state;
  if (before == state) {
    return;
  }
  Task& task = edit(index);
  const bool matters_to_others = is_final(before) || is_final(state);
  if (matters_to_others) {
    count_need(index, -1);
  }
  task.state = state;
  task.ended = is_final(state) ? std::optional(now_) : std::nullopt;
  if (matters_to_others) {
    count_need(index, +1);
    touch_those_waiting_for(index);
  }
  if (state == TaskState::retrying) {
    record(Event::Kind::task, task.name, name_of(state),
           fmt::format("{}; retry {} of {} in {}", task.reason, task.retries_spent,
                       flow_->tasks[index].retries,
                       format_duration(task.retry_at.value_or(now_) - now_)));
  } else if (state == TaskState::running) {
    record(Event::Kind::task, task.name, name_of(state),
           task.attempt > 1 ? fmt::format("attempt {}", task.attempt) : "");
  } else if (state != TaskState::pending && state != TaskState::queued) {
    record(Event::Kind::task, task.name, name_of(state), task.reason);
  }
}

void Run::touch_those_waiting_for(TaskIndex index) {
  const flow::Task& definition = flow_->tasks[index];
  for (const TaskIndex child : definition.needed_by) {
    touch(child);
  }
  touch(definition.owner);
  if (definition.role != Role::work && definition.owner == no_task) {
    for (const TaskIndex hook : flow_->hooks.all()) {
      touch(hook);
    }
  }
}

/// Adds the task's state to the tallies of those that need it, or takes it off them.
void Run::count_need(TaskIndex index, int sign) {
  const TaskState state = records_.tasks[index].state;
  if (state == TaskState::succeeded) {
    return;
  }
  auto count = &TaskTally::open_needs;
  if (is_final(state)) {
    count = has_failed(state) ? &TaskTally::failed_needs : &TaskTally::skipped_needs;
  }
  for (const TaskIndex child : flow_->tasks[index].needed_by) {
    task_tallies_[child].*count += static_cast<std::uint32_t>(sign);
  }
}

void Run::account_for_task(TaskIndex index) {
  const Task& task = records_.tasks[index];
  TaskTally& tally = task_tallies_[index];
  set_counted(tally.is_open, !is_final(task.state) || task.stop_deadline, open_tasks_);
  set_counted(tally.is_stalled, task.is_overdue, stalled_tasks_);

  Time alarm = never;
  for (const Time time : {attempt_deadline(index), task.retry_at.value_or(never),
                          task.stop_deadline.value_or(never)}) {
    alarm = time > now_ ? std::min(alarm, time) : alarm;
  }
  set_alarm(task_alarms_, index, tally.alarm, alarm);
}

}  // namespace moorage::core
