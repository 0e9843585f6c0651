#include <algorithm>

#include "core/run.hpp"
#include "core/waiting.hpp"

namespace moorage::core {

JobNumber Run::add_job(Job job, TaskIndex task) {
  const JobNumber number{static_cast<std::uint32_t>(records_.jobs.size() + 1)};
  job.number = number;
  job.task = records_.tasks[task].name;
  job.is_hook = records_.tasks[task].is_hook();
  job.attempt = records_.tasks[task].attempt;
  job.created = now_;
  watch(records_.jobs.emplace_back(std::move(job)));
  tally(number).task = task;
  tally(number).custody.set_poll_interval(flow_->tasks[task].poll_interval);
  edit(number);
  account_for_job(number);
  return number;
}

void Run::watch(Job& job) {
  job_tallies_.push_back({.custody = Custody(job, world_.terms(job), now_)});
}

bool Run::begin(const Want& call, const std::string& principal, Time now) {
  now_ = now;
  JobTally& watched = tally(call.job);
  const bool is_held_back = call.verb == Verb::submit && !may_send(call.job);
  const bool is_wanted = !is_held_back && watched.custody.begin(call.verb, principal, now);
  if (is_held_back) {
    watched.custody.withdraw(call.verb);
  } else if (is_wanted && call.verb == Verb::submit && records_.job(call.job).sends == 1) {
    edit(watched.task).started = now;
  }
  account_for_job(call.job);
  return is_wanted;
}

void Run::answer(const Want& call, Answer answer, Time now) {
  now_ = now;
  JobTally& watched = tally(call.job);
  const Job& job = records_.job(call.job);
  const Before before{job.state, job.handle.empty(), !watched.custody.is_first_doubt(),
                      job.last_error};
  set_counted(watched.is_denied, answer.is_denied || (watched.is_denied && answer.is_trouble()),
              denied_jobs_);
  auto strays = watched.custody.answer(call.verb, std::move(answer), now);
  announce(job, before, call.verb);
  watched.is_inherited = false;
  touch(watched.task);
  account_for_job(call.job);
  for (Sighting& stray : strays) {
    add_stray(call.job, std::move(stray));
  }
}

void Run::add_stray(JobNumber original, Sighting sighting) {
  const Job& first = records_.job(original);
  const bool is_known = std::ranges::any_of(records_.jobs, [&](const Job& job) {
    return job.is_stray && job.key == first.key && job.remote_id == sighting.remote_id;
  });
  if (is_known) {
    return;
  }
  const JobNumber number = add_job({.key = first.key,
                                    .driver = first.driver,
                                    .target = first.target,
                                    .request = first.request,
                                    .state = JobState::cancelling,
                                    .intent = Intent::cancel,
                                    .handle = std::move(sighting.handle),
                                    .remote_id = std::move(sighting.remote_id),
                                    .principal = first.principal,
                                    .is_stray = true},
                                   tally(original).task);
  record(Event::Kind::alert, first.task, "late_arrival",
         fmt::format("a request that was given up on has started {}; cancelling it",
                     job_label(records_.job(number))));
}

/// Tells the history whatever an answer changed that the task's own state will not show.
void Run::announce(const Job& job, const Before& before, Verb verb) {
  const auto tell = [&](Event::Kind kind, std::string_view what, const std::string& detail) {
    record(kind, job.task, what,
           detail.empty() ? job_label(job) : fmt::format("{}: {}", job_label(job), detail));
  };
  if (before.was_unplaced && !job.handle.empty() && (verb != Verb::submit || !job.is_local())) {
    tell(Event::Kind::job, verb == Verb::submit && !before.was_in_doubt ? "submitted" : "adopted",
         "");
  } else if (tally(job.number).is_inherited && job.is_open() && job.intent == Intent::keep &&
             verb == Verb::poll && job.state == JobState::active && job.last_error.empty()) {
    tell(Event::Kind::job, "reattached", "");
  }
  // A service's messages often differ only in a request id: one line for each spell of trouble.
  if (!job.last_error.empty() &&
      !before.last_error.starts_with(job.last_error.substr(0, job.last_error.find(':')))) {
    tell(Event::Kind::job, "error", job.last_error);
  }
  if (job.state == before.state) {
    return;
  }
  if (job.state == JobState::unknown) {
    tell(Event::Kind::alert, name_of(job.state), job.detail);
  } else if (!job.is_open() && job.intent != Intent::keep) {
    const bool beat_the_cancel = job.intent == Intent::cancel && job.state < JobState::cancelled;
    tell(Event::Kind::job, name_of(job.state),
         beat_the_cancel ? "it ended before the cancel landed" : job.detail);
  }
}

/// Brings the tallies up to date with a job's record, after anything that may have changed it.
void Run::account_for_job(JobNumber number) {
  JobTally& watched = tally(number);
  const Job& job = records_.job(number);
  touch(number);
  if (watched.custody.take_changed()) {
    edit(number);
    touch(watched.task);
  }
  const JobState before = std::exchange(watched.state, job.state);
  const auto follow = [](auto& count, bool was, bool is) {
    count = count + (is ? 1U : 0U) - (was ? 1U : 0U);
  };
  follow(unknown_jobs_, before == JobState::unknown, job.state == JobState::unknown);
  if (watched.task != no_task) {
    if (flow_->tasks[watched.task].is_process && !job.is_hook) {
      follow(local_jobs_, !is_final(before), job.is_open());
    }
    follow(task_tallies_[watched.task].open_jobs, !is_final(before), job.is_open());
  }
  set_counted(watched.is_obligation, job.is_obligation(), obligations_);
  set_counted(watched.is_denied, watched.is_denied && (job.is_open() || job.is_obligation()),
              denied_jobs_);
}

void Run::advance_job(JobNumber number) {
  JobTally& watched = tally(number);
  watched.is_touched = false;
  Time alarm = never;
  for (const Verb verb : all_verbs) {
    if (verb == Verb::submit && !may_send(number)) {
      continue;
    }
    if (watched.custody.take_due(verb, now_)) {
      wants_.push_back({number, verb});
    }
    alarm = std::min(alarm, watched.custody.due(verb, now_));
  }
  set_alarm(job_alarms_, number, watched.alarm, alarm);
}

/// What the run has to say about a send that the job's own rules would allow.
bool Run::may_send(JobNumber number) const {
  const Job& job = records_.job(number);
  const TaskIndex task = tally(number).task;
  if (is_caretaker_ || task == no_task || task_tallies_[task].lacks_secret ||
      now_ >= attempt_deadline(task)) {
    return false;
  }
  return job.is_hook || (now_ < run_deadline() && (!header().is_paused || job.doubt_since));
}

bool Run::has_looked_since(JobNumber number, Time time) {
  const bool has_looked = tally(number).custody.has_looked_since(time, now_);
  if (!has_looked) {
    touch(number);
  }
  return has_looked;
}

void Run::make_stale(TaskIndex index) {
  const Job* job = records_.latest_job(records_.tasks[index]);
  if (job != nullptr && !job->is_stale && job->has_work_to_give()) {
    edit(job->number).is_stale = true;
  }
}

std::string Run::job_label(const Job& job) const { return label(header().number, job); }

}  // namespace moorage::core
