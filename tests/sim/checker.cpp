#include "sim/checker.hpp"

#include <algorithm>

namespace moorage::sim {
namespace {

using core::Intent;
using core::JobState;
using Action = core::Command::Verb;

const core::Job* entry_for(const core::RunRecords& run, const RealJob& real) {
  const auto found = std::ranges::find(run.jobs, real.id, &core::Job::remote_id);
  return found != run.jobs.end() ? &*found : nullptr;
}

bool was_resolved(const core::Job& job) { return job.detail.starts_with("resolved by"); }

}  // namespace

const flow::Task* Checker::definition(const std::string& task) const {
  const auto found = std::ranges::find(flow_.tasks, task, &flow::Task::name);
  return found != flow_.tasks.end() ? &*found : nullptr;
}

void Checker::on_command(const core::Command& command) {
  commands_.push_back({command, agenda_.now()});
}

/// Whether the latest word on the task, among those that the node knows of, is "stop".
bool Checker::is_killed(const std::string& task, std::size_t commands_known) const {
  bool killed = false;
  for (std::size_t index = 0; index < commands_.size(); ++index) {
    const core::Command& command = commands_[index].command;
    if (command.verb == Action::clear || command.verb == Action::restart ||
        command.verb == Action::mark) {
      killed = false;
    } else if (command.verb == Action::kill || command.verb == Action::abort) {
      killed |= index < commands_known && (command.task.empty() || command.task == task);
    }
  }
  return killed;
}

bool Checker::may_be_cancelled(const core::Job& job) const {
  const flow::Task* task = definition(job.task);
  if (job.is_stray || task == nullptr || task->timeout || flow_.timeout) {
    return true;
  }
  return std::ranges::any_of(commands_, [&](const Given& given) {
    const Action verb = given.command.verb;
    const bool is_for_it =
        given.command.task.empty() || given.command.task == job.task || verb == Action::clear;
    const bool stops = verb == Action::kill || verb == Action::mark || verb == Action::clear ||
                       verb == Action::restart;
    return verb == Action::abort || (stops && is_for_it && task->cancel_on_kill);
  });
}

void Checker::on_call(const Cloud::Request& request, std::size_t commands_known, bool is_owner) {
  const drivers::Call& call = request.call;
  if (request.verb != core::Verb::submit && request.verb != core::Verb::cancel) {
    return;
  }
  require(is_owner, "a node that has lost the run sent a {} for {}", name_of(request.verb),
          call.task);
  const auto jobs = store_.jobs_of_task(the_run, call.task);
  const auto job = std::ranges::find(jobs, call.number, &core::Job::number);
  require(job != jobs.end() && job->key == call.key, "{} was sent before it was in the ledger",
          call.key);
  if (request.verb == core::Verb::submit) {
    require(job->doubt_since && job->sends >= ++sends_[call.key],
            "a send of {} was not committed first", call.key);
    require(job->is_hook || !is_killed(call.task, commands_known),
            "{} was submitted after its kill", call.task);
  } else if (!call.handle.empty()) {
    require(job->intent == Intent::cancel && may_be_cancelled(*job),
            "{} was cancelled with no decision to", call.task);
  }
}

bool Checker::was_asked_for_again(const core::Job& job) const {
  return job.is_hook || job.intent == Intent::cancel || was_resolved(job) ||
         std::ranges::any_of(commands_, [](const Given& given) {
           return given.command.verb == Action::clear || given.command.verb == Action::restart;
         });
}

void Checker::before_start(const RealJob& job) {
  if (job.landed_late) {
    late_keys_.insert(job.key);
  }
  for (const RealJob& other : cloud_.jobs()) {
    if (other.task != job.task || is_excused(job.key) || is_excused(other.key)) {
      continue;
    }
    require(other.key != job.key, "{} ran twice under the key {}", job.task, job.key);
    require(!other.is_live(), "{} has two live jobs, {} and {}", job.task, other.id, job.id);
    if (other.state == JobState::succeeded) {
      const auto ledger = store_.jobs_of_task(the_run, job.task);
      const auto entry = std::ranges::find(ledger, other.key, &core::Job::key);
      require(entry != ledger.end() && was_asked_for_again(*entry),
              "{} succeeded as {}, and ran again unasked", job.task, other.id);
    }
  }
}

void Checker::on_records(const core::RunRecords& run) const {
  for (const RealJob& real : cloud_.jobs()) {
    if (!real.is_live() || is_excused(real.key)) {
      continue;
    }
    const auto job = std::ranges::find(run.jobs, real.key, &core::Job::key);
    require(job != run.jobs.end() && job->is_open(),
            "{} is running, but the ledger has no open job for it", real.id);
    const auto task = std::ranges::find(run.tasks, real.task, &core::Task::name);
    const bool was_left =
        job->intent == Intent::leave || (task != run.tasks.end() && task->stop_deadline);
    require(task != run.tasks.end() && (!is_final(task->state) || was_left),
            "{} reads final while {} is running", real.task, real.id);
    require(job->intent != Intent::cancel || !is_final(run.header.state) ||
                run.header.cause == core::Cause::forced_abort,
            "the run reads final while {} is still being cancelled", real.id);
  }
}

void Checker::at_end() const {
  const core::RunRecords run = store_.load(the_run);
  require(is_final(run.header.state), "the run has settled as {}", name_of(run.header.state));
  for (const RealJob& real : cloud_.jobs()) {
    require(!real.is_live(), "{} of {} was left running", real.id, real.task);
    const core::Job* job = entry_for(run, real);
    const bool was_left_to_a_person = std::ranges::any_of(run.jobs, [&](const core::Job& each) {
      return each.key == real.key && was_resolved(each);
    });
    require(was_left_to_a_person || (job != nullptr && job->state == real.state),
            "the ledger is wrong about {}, which {}", real.id, name_of(real.state));
  }
  for (const core::Task& task : run.tasks) {
    require(is_final(task.state) && !task.owes_on_kill, "{} is still {}", task.name,
            name_of(task.state));
    require(task.role != flow::Role::finally || task.attempt > 0 ||
                task.state == core::TaskState::killed,
            "`finally` never ran");
    const core::Job* job = run.latest_job(task);
    const bool was_marked = task.reason.starts_with("marked");
    require(task.state != core::TaskState::succeeded || was_marked || job == nullptr ||
                job->state == JobState::succeeded,
            "{} succeeded, but its job did not", task.name);
    require(run.header.state != core::RunState::succeeded || task.is_hook() ||
                task.state == core::TaskState::succeeded,
            "the run succeeded, but {} is {}", task.name, name_of(task.state));
  }
  for (const core::Job& job : run.jobs) {
    const auto hook = std::ranges::find(run.tasks, job.task + ".on_kill", &core::Task::name);
    require(job.intent != Intent::cancel || job.is_stray || hook == run.tasks.end() ||
                hook->attempt > 0,
            "the job of {} was cancelled, and its on_kill never ran", job.task);
  }
}

}  // namespace moorage::sim
