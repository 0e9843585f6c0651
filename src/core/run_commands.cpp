#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "core/request.hpp"
#include "core/run.hpp"
#include "flow/graph.hpp"
#include "flow/params.hpp"

namespace moorage::core {
namespace {

using Action = Command::Verb;

/// "killed by ana: wrong day".
std::string attributed(std::string_view deed, const Command& command) {
  return fmt::format("{} by {}{}{}", deed, command.actor, command.reason.empty() ? "" : ": ",
                     command.reason);
}

std::string summary(const Command& command, RunNumber run) {
  std::vector<std::string> parts;
  const auto add_if = [&](bool applies, std::string_view part) {
    if (applies) {
      parts.emplace_back(part);
    }
  };
  add_if(command.verb == Action::mark, name_of(command.mark));
  add_if(command.verb == Action::resolve,
         fmt::format("{} {}", JobId{run, command.job}.text(), name_of(command.resolution)));
  add_if(command.force, "forced");
  add_if(command.upstream, "and upstream");
  add_if(command.downstream, "and downstream");
  add_if(command.version.has_value(), "with today's version of the flow");
  add_if(!command.reason.empty(), command.reason);
  return join(parts);
}

}  // namespace

Result<std::string> Run::apply(const Command& command, FlowPtr version, Time now) {
  now_ = now;
  const auto& tasks = (version ? version : flow_)->tasks;
  const auto named = std::ranges::find(tasks, command.task, &flow::Task::name);
  if (!command.task.empty() && named == tasks.end()) {
    return fail("{} has no task `{}`", version ? "today's version of the flow" : header().id,
                command.task);
  }
  if (!command.task.empty() && named->role != flow::Role::work && command.verb == Action::clear) {
    return fail("`{}` is a hook, which runs when it is called for and cannot be cleared",
                command.task);
  }
  const auto task = command.task.empty() ? no_task : static_cast<TaskIndex>(named - tasks.begin());
  Result<> allowed = check_allowed(command, header());
  if (allowed && version) {
    allowed = change_version(std::move(version));
  }
  if (!allowed) {
    return std::unexpected(allowed.error());
  }

  record(Event::Kind::command, command.task, name_of(command.verb),
         summary(command, header().number));
  changes_.events.back().actor = command.actor;
  auto reply = dispatch(command, task);
  if (!reply) {
    changes_.events.pop_back();
  }
  return reply;
}

Result<std::string> Run::dispatch(const Command& command, TaskIndex task) {
  Result<> outcome;
  switch (command.verb) {
    case Action::kill:
      return kill(command, task);
    case Action::clear:
    case Action::restart:
      return clear(tasks_to_clear(command, task), attributed("cleared", command));
    case Action::abort:
      return abort(command);
    case Action::mark:
      outcome = mark(command, task);
      break;
    case Action::resolve:
      return resolve(command);
    case Action::pause:
    case Action::resume:
      records_.header.is_paused = command.verb == Action::pause;
      changes_.header = true;
      refresh_run_state();
      touch_everything();
      break;
  }
  return outcome ? Result<std::string>() : std::unexpected(outcome.error());
}

std::string Run::kill(const Command& command, TaskIndex task) {
  const bool took_back_a_clear = take_back_clears(task);
  const std::string reason =
      command.by_signal ? "killed by " + command.reason : attributed("killed", command);
  if (task != no_task) {
    // A task that never ran would get its chance when a clear that is waiting takes effect.
    const bool may_yet_run = records_.tasks[task].is_derived && !cleared_tasks().empty();
    if (is_final(records_.tasks[task].state) && !may_yet_run) {
      const Job* job = records_.latest_job(records_.tasks[task]);
      return fmt::format("{} had already ended: {}{}", command.task,
                         name_of(records_.tasks[task].state),
                         job != nullptr && job->is_open()
                             ? ". Its job was left running on purpose; abort would cancel it"
                             : "");
    }
    stop_task(task, Verdict::killed, reason);
  } else if (header().phase == Phase::over &&
             (header().cause != Cause::signal || command.by_signal)) {
    return fmt::format("{} had already ended: {}", header().id, name_of(header().state));
  } else if (header().phase == Phase::closing && header().cause == Cause::none &&
             !took_back_a_clear) {
    return fmt::format("the tasks of {} had already ended; its hooks go on", header().id);
  } else {
    stop_run(command.by_signal ? Cause::signal : Cause::kill, reason);
  }
  return {};
}

/// Of one task, or of all.
bool Run::take_back_clears(TaskIndex task) {
  bool any = false;
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    if (records_.tasks[index].is_cleared && (task == no_task || task == index)) {
      edit(index).is_cleared = false;
      any = true;
    }
  }
  return any;
}

std::string Run::abort(const Command& command) {
  take_back_clears(no_task);
  const bool has_left_jobs = std::ranges::any_of(
      records_.jobs, [](const Job& job) { return job.is_open() && job.intent == Intent::leave; });
  if (header().state == RunState::succeeded && !has_left_jobs) {
    return fmt::format("{} had already succeeded, and has nothing to stop", header().id);
  }
  if (header().phase == Phase::over && has_left_jobs) {
    records_.header.phase = Phase::working;
    changes_.header = true;
  }
  stop_run(command.force ? Cause::forced_abort : Cause::abort, attributed("aborted", command));
  return {};
}

Result<> Run::mark(const Command& command, TaskIndex task) {
  const Task& marked = records_.tasks[task];
  if (is_final(marked.state) && marked.is_hook()) {
    return fail("the hook `{}` is not running, so there is nothing to mark", marked.name);
  }
  if (is_final(marked.state) && header().phase == Phase::closing) {
    return fail("{} is running its hooks; mark the task when they have ended", header().id);
  }
  if (marked.state == command.mark) {
    return {};
  }
  if (header().phase == Phase::over && !marked.is_hook()) {
    reopen();
  }
  take_back_clears(task);
  stop_task(task, command.mark == TaskState::succeeded ? Verdict::succeeded : Verdict::failed,
            attributed("marked", command));
  if (header().cause == Cause::none) {
    rederive(flow::reachable(flow_->tasks, {task}, &flow::Task::needed_by));
  }
  return {};
}

std::vector<TaskIndex> Run::tasks_to_clear(const Command& command, TaskIndex task) const {
  std::vector<TaskIndex> tasks;
  if (command.verb == Action::restart) {
    for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
      const Task& candidate = records_.tasks[index];
      const bool succeeds =
          candidate.state == TaskState::succeeded || candidate.verdict == Verdict::succeeded;
      if (!candidate.is_hook() && (command.everything || !succeeds)) {
        tasks.push_back(index);
      }
    }
    return tasks;
  }
  tasks = {task};
  for (const auto& [wanted, edges] : {std::pair{command.upstream, &flow::Task::needs},
                                      std::pair{command.downstream, &flow::Task::needed_by}}) {
    if (wanted) {
      std::ranges::copy(flow::reachable(flow_->tasks, {task}, edges), std::back_inserter(tasks));
    }
  }
  return tasks;
}

std::string Run::clear(const std::vector<TaskIndex>& tasks, const std::string& reason) {
  if (tasks.empty()) {
    return fmt::format("every task of {} succeeded, so nothing runs again", header().id);
  }
  if (header().phase == Phase::over) {
    reopen();
    // Tasks that today's version of the flow added are waiting too.
    rederive(cleared_tasks());
  }
  // A kill is seen through, hooks and all, before anything runs again.
  if (header().phase == Phase::closing || header().cause != Cause::none) {
    for (const TaskIndex index : tasks) {
      edit(index).is_cleared = true;
    }
    return fmt::format(
        "{} is ending; it will go on once its jobs have stopped and its hooks have run",
        header().id);
  }
  const auto below = flow::reachable(flow_->tasks, tasks, &flow::Task::needed_by);
  for (const TaskIndex index : tasks) {
    stop_task(index, Verdict::run_again, reason);
  }
  for (const TaskIndex index : below) {
    make_stale(index);
  }
  rederive(below);
  return {};
}

std::vector<TaskIndex> Run::cleared_tasks() const {
  std::vector<TaskIndex> cleared;
  for (TaskIndex index = 0; index < records_.tasks.size(); ++index) {
    if (records_.tasks[index].is_cleared) {
      cleared.push_back(index);
    }
  }
  return cleared;
}

/// Tasks that never ran, because of something that has now changed, get another chance.
void Run::rederive(const std::vector<TaskIndex>& tasks) {
  for (const TaskIndex index : tasks) {
    if (records_.tasks[index].is_derived) {
      reset(index);
    }
  }
}

Result<std::string> Run::resolve(const Command& command) {
  const std::string id = JobId{header().number, command.job}.text();
  if (command.job == JobNumber::none || std::to_underlying(command.job) > records_.jobs.size()) {
    return fail("there is no job {}", id);
  }
  const Job& job = records_.job(command.job);
  if (!job.is_open()) {
    return fail("{} has already ended: {}", id, name_of(job.state));
  }
  changes_.events.back().task = job.task;
  const bool was_running = job.state == JobState::active && job.last_error.empty();
  tally(command.job).custody.resolve(command.resolution, attributed("resolved", command), now_);
  account_for_job(command.job);
  return was_running
             ? fmt::format(
                   "{} was last seen running. It is no longer watched, and will not be cancelled",
                   job_label(job))
             : "";
}

Result<> Run::change_version(FlowPtr version) {
  std::unordered_map<std::string_view, flow::Role> kept;
  for (const auto& task : version->tasks) {
    kept.emplace(task.name, task.role);
  }
  const auto is_dropped = [&](const Task& task) {
    const auto found = kept.find(task.name);
    return found == kept.end() || found->second != task.role;
  };
  for (const Job& job : records_.jobs) {
    const TaskIndex task = tally(job.number).task;
    if ((job.is_open() || job.is_obligation()) && task != no_task &&
        is_dropped(records_.tasks[task])) {
      return fail(
          "today's version of the flow has no task `{}`, whose job {} is still in our care; "
          "wait for it, or use --same-version",
          job.task, job_label(job));
    }
  }

  json::object given;
  for (const auto& param : version->params) {
    if (const auto* value = params_->if_contains(param.name)) {
      given[param.name] = *value;
    }
  }
  auto params = flow::bind_params(*version, given, TaskScope(records_, given, nullptr, world_));
  if (!params) {
    return fail(
        "the run's parameters do not fit today's version of the flow, so use --same-version "
        "or start a new run: {}",
        params.error().message);
  }
  *params_ = std::move(*params);
  records_.header.params = json::serialize(*params_);
  records_.header.flow_path = version->source.path;
  bind(std::move(version));
  return {};
}

}  // namespace moorage::core
