#include "core/custody.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/result.hpp"

namespace moorage::core {
namespace {

using Kind = Answer::Kind;

constexpr Duration first_backoff = 250ms;
constexpr Duration longest_backoff = 30s;
constexpr Duration late_arrival_watch = 20min;
/// How long a stop gives a submit in flight to answer before it goes looking.
constexpr Duration reply_patience = 200ms;
constexpr Duration shortest_stopping_poll = 20ms;
/// How long a timeout waits for a service that is failing to say how the job is.
constexpr Duration look_patience = 3s;
/// With backoff, about five minutes.
constexpr int most_tries_for_outputs = 16;
constexpr int most_pages = 10000;
/// One failed search is no reason to call for a person.
constexpr int most_failed_searches = 3;

bool is_same_id(const Sighting& sighting, const Job& job) {
  return !job.remote_id.empty() && sighting.remote_id == job.remote_id;
}

}  // namespace

Custody::Custody(Job& job, const Terms& terms, Time now)
    : job_(&job), terms_(terms), unknown_since_(now), stopping_since_(now) {
  if (is_unplaced() && job.doubt_since && terms.guard == Guard::none) {
    lose_track("it may or may not have started, and its service cannot be asked", now);
  }
}

// ---- Which calls are owed

bool Custody::wants(Verb verb, Time now) const {
  switch (verb) {
    case Verb::submit:
      return is_unplaced() && job_->intent == Intent::keep && may_send(now);
    case Verb::find:
      return must_search(now) || job_->search_until.has_value();
    case Verb::poll:
      return job_->is_open() && !job_->handle.empty();
    case Verb::cancel:
      return is_unplaced() ? job_->intent != Intent::keep && terms_.can_fence && key_is_unused_
                           : job_->is_open() && job_->intent == Intent::cancel;
  }
  return false;
}

bool Custody::may_send(Time now) const {
  if (!job_->doubt_since) {
    return true;
  }
  switch (terms_.guard) {
    case Guard::own_id:
    case Guard::transaction:
      return key_is_unused_;
    case Guard::token:
      return !replay_is_barred_ && token_holds(now);
    default:
      return false;
  }
}

// The token must still hold when the repeat lands, however late that is.
bool Custody::token_holds(Time now) const {
  return job_->doubt_since &&
         now + terms_.request_timeout + terms_.settle < *job_->doubt_since + terms_.token_life;
}

bool Custody::must_search(Time now) const {
  if (!is_unplaced() || !job_->doubt_since || terms_.guard == Guard::none) {
    return false;
  }
  // To stop we only ever look: a replay could be what starts the job.
  return job_->intent != Intent::keep || replay_has_failed_ || look_wanted_ ||
         (!is_sending() && !may_send(now));
}

bool Custody::is_sending() const { return lanes_[Verb::submit].stage == Lane::Stage::in_flight; }

Time Custody::due(Verb verb, Time now) const {
  const Lane& lane = lanes_[verb];
  return lane.stage == Lane::Stage::idle && wants(verb, now) ? lane.due : never;
}

bool Custody::take_due(Verb verb, Time now) {
  if (due(verb, now) > now) {
    return false;
  }
  lanes_[verb].stage = Lane::Stage::waiting;
  return true;
}

bool Custody::begin(Verb verb, const std::string& principal, Time now) {
  Lane& lane = lanes_[verb];
  ensure(lane.stage == Lane::Stage::waiting, "a call begins only after it was due");
  lane.stage = Lane::Stage::idle;
  if (!wants(verb, now) || (verb == Verb::submit && !begin_send(principal, now))) {
    return false;
  }
  if (verb == Verb::find) {
    if (search_page_.empty()) {
      search_began_ = now;
      searched_as_sender_ = true;
      pages_read_ = 0;
    }
    searched_as_sender_ &= principal == job_->principal;
  } else if (verb == Verb::cancel) {
    // Counting it makes it a write, which the store refuses to a node that lost the run.
    set(job_->cancels, job_->cancels + 1);
  }
  lane.stage = Lane::Stage::in_flight;
  lane.began = now;
  return true;
}

bool Custody::begin_send(const std::string& principal, Time now) {
  key_is_unused_ = false;
  // No guard reaches across accounts.
  if (job_->doubt_since && principal != job_->principal) {
    replay_is_barred_ = true;
    return false;
  }
  only_this_send_is_in_doubt_ = !job_->doubt_since;
  set(job_->doubt_since, job_->doubt_since.value_or(now));
  set(job_->principal, principal);
  set(job_->sends, job_->sends + 1);
  set(job_->send_deadline, now + terms_.request_timeout);
  return true;
}

// ---- What the answers mean

std::vector<Sighting> Custody::answer(Verb verb, Answer answer, Time now) {
  if (lanes_[verb].stage == Lane::Stage::in_flight) {
    lanes_[verb].stage = Lane::Stage::idle;
  }
  note_error(verb, answer);
  if (answer.is_trouble() && may_wait_for_outputs()) {
    answer.sightings.clear();
  }
  std::vector<Sighting> strays;
  for (Sighting& sighting : answer.sightings) {
    const bool is_this_job = verb == Verb::poll || verb == Verb::cancel || is_unplaced();
    if (is_this_job && job_->is_open()) {
      observe(std::move(sighting), now);
      // A search gives little more than the id.
      lanes_[Verb::poll].due = verb == Verb::find ? now : now + poll_pause(now);
    } else if (!is_this_job && sighting.handle != job_->handle && !is_same_id(sighting, *job_)) {
      strays.push_back(std::move(sighting));
    } else if (verb == Verb::submit && job_->is_open() && is_final(sighting.state)) {
      observe(std::move(sighting), now);
    }
  }
  switch (verb) {
    case Verb::submit:
      submit_ended(answer, now);
      break;
    case Verb::find:
      search_ended(answer, now);
      break;
    case Verb::poll:
      poll_ended(answer, now);
      break;
    case Verb::cancel:
      cancel_ended(answer, now);
      break;
  }
  note_look(verb, answer, now);
  return strays;
}

// Outputs are worth waiting for, but not at the price of hiding that the job has ended.
bool Custody::may_wait_for_outputs() const {
  return job_->intent != Intent::cancel && !look_wanted_ &&
         lanes_[Verb::poll].misses < most_tries_for_outputs;
}

void Custody::note_look(Verb verb, const Answer& answer, Time now) {
  // Finding a job tells us where it is, not how it went.
  const bool is_look = verb == Verb::poll || (verb == Verb::find && is_unplaced());
  if (is_look && !answer.is_trouble()) {
    looked_ = std::max(looked_, lanes_[verb].began);
  } else if (is_look && look_wanted_ && now >= *look_wanted_ + look_patience) {
    looked_ = now;
  }
}

bool Custody::has_looked_since(Time time, Time now) {
  if (looked_ >= time || !can_be_observed()) {
    look_wanted_.reset();
    return true;
  }
  if (!look_wanted_) {
    look_wanted_ = now;
    lanes_[Verb::poll].misses = lanes_[Verb::find].misses = 0;
  }
  for (const Verb verb : {Verb::poll, Verb::find}) {
    if (Lane& lane = lanes_[verb]; lane.began < time) {
      lane.due = now;
    }
  }
  return false;
}

void Custody::note_error(Verb verb, const Answer& answer) {
  if (!job_->is_open()) {
    return;
  }
  if (answer.is_trouble()) {
    // While a cancel is failing, that is the error to show.
    if (verb == Verb::cancel || !job_->last_error.starts_with(name_of(Verb::cancel))) {
      set(job_->last_error, fmt::format("{}: {}", name_of(verb), answer.message));
    }
  } else if (job_->last_error.starts_with(name_of(verb))) {
    set(job_->last_error, "");
  }
}

void Custody::submit_ended(const Answer& answer, Time now) {
  if (!is_unplaced()) {
    return;
  }
  back_off(Verb::submit, now);
  const bool had_no_effect = answer.kind == Kind::refused || answer.kind == Kind::try_later;
  if (had_no_effect && only_this_send_is_in_doubt_) {
    set(job_->doubt_since, std::nullopt);
    if (job_->intent != Intent::keep) {
      end(JobState::abandoned, "never started", now);
    } else if (answer.kind == Kind::refused) {
      end(JobState::failed, answer.message, now);
    }
    return;
  }
  // A refusal says nothing of an earlier send, and may even be caused by the job that it started.
  replay_has_failed_ = !only_this_send_is_in_doubt_;
  replay_is_barred_ = answer.kind == Kind::refused;
  lanes_[Verb::find].due = std::min(lanes_[Verb::find].due, now);
  if (terms_.guard == Guard::none) {
    lose_track("it may or may not have started, and its service cannot be asked", now);
  }
}

/// True if the search has more to read. A page that is throttled is asked for again.
bool Custody::turn_page(Answer& answer, Time now) {
  if (answer.kind == Kind::try_later) {
    return false;
  }
  const std::string page = std::exchange(search_page_, {});
  if (answer.next_page.empty()) {
    return false;
  }
  if (answer.next_page == page || ++pages_read_ > most_pages) {
    answer = Answer::in_doubt("the list of jobs does not end");
    return false;
  }
  search_page_ = answer.next_page;
  lanes_[Verb::find].due = now;
  return true;
}

void Custody::search_ended(Answer& answer, Time now) {
  if (turn_page(answer, now)) {
    return;
  }
  back_off(Verb::find, now);
  failed_searches_ = answer.is_trouble() ? std::min(failed_searches_ + 1, most_failed_searches) : 0;
  if (const auto until = job_->search_until) {
    const bool was_complete =
        !answer.is_trouble() && searched_as_sender_ && search_began_ >= *until;
    if (was_complete || now > *until + terms_.retention) {
      set(job_->search_until, std::nullopt);
    }
  }
  if (!is_unplaced() || !job_->doubt_since) {
    return;
  }
  const Time settled = job_->send_deadline + terms_.settle;
  if (search_began_ < settled) {
    lanes_[Verb::find].due = std::min(lanes_[Verb::find].due, settled);
  }
  if (answer.kind == Kind::absent) {
    search_was_empty(now);
  } else if (answer.kind != Kind::try_later && search_began_ >= settled &&
             failed_searches_ == most_failed_searches) {
    lose_track("it may have started, and the search for it fails: " + answer.message, now);
  }
}

void Custody::search_was_empty(Time now) {
  const Time last_sent = job_->send_deadline - terms_.request_timeout;
  if (!searched_as_sender_) {
    lose_track(
        fmt::format("it may have started, and was sent as {}, which we are not", job_->principal),
        now);
  } else if (now > job_->doubt_since.value_or(now) + terms_.retention) {
    lose_track("it may have started, longer ago than its service remembers", now);
  } else if (search_began_ >= job_->send_deadline + terms_.settle && !is_sending()) {
    end_doubt(now);
  } else if (search_began_ >= last_sent) {
    key_is_unused_ = true;
    refresh_state();
  }
}

void Custody::end_doubt(Time now) {
  set(job_->doubt_since, std::nullopt);
  set(job_->search_until, now + late_arrival_watch);
  replay_has_failed_ = replay_is_barred_ = false;
  lanes_[Verb::submit].due = now;
  if (job_->intent == Intent::keep) {
    refresh_state();
  } else {
    end(JobState::abandoned, "never started", now);
  }
}

void Custody::poll_ended(const Answer& answer, Time now) {
  if (answer.kind == Kind::seen) {
    lanes_[Verb::poll].misses = 0;
    return;
  }
  back_off(Verb::poll, now);
  if (answer.kind == Kind::absent && job_->is_open()) {
    lose_track(answer.message.empty() ? "its service does not know it" : answer.message, now);
  }
}

// Whatever the answer, the cancel stays owed: only a final state ends it.
void Custody::cancel_ended(const Answer& answer, Time now) {
  back_off(Verb::cancel, now);
  if (!is_unplaced()) {
    lanes_[Verb::poll].due = now;
  } else if (answer.kind == Kind::fenced) {
    end(JobState::abandoned, "never started", now);
  } else if (!answer.is_trouble()) {
    key_is_unused_ = false;
  }
}

void Custody::observe(Sighting sighting, Time now) {
  ensure(!sighting.handle.empty(), "a sighting has a handle");
  // Whatever we sent before did not reach what the handle now names.
  if (job_->handle != sighting.handle) {
    set(job_->last_error, "");
    lanes_[Verb::cancel].due = now;
    lanes_[Verb::cancel].misses = 0;
  }
  set(job_->handle, std::move(sighting.handle));
  set(job_->remote_id, std::move(sighting.remote_id));
  set(job_->doubt_since, std::nullopt);
  if (!sighting.logs.empty()) {
    set(job_->logs, std::move(sighting.logs));
  }
  if (is_final(sighting.state)) {
    job_->usage = std::move(sighting.usage);
    job_->exit_code = sighting.exit_code;
    job_->outputs = std::move(sighting.outputs);
    end(sighting.state, std::move(sighting.detail), now);
  } else {
    refresh_state();
    set(job_->detail, std::move(sighting.detail));
  }
}

// ---- Decisions

void Custody::stop(Intent intent, Time now) {
  if (!job_->is_open() || intent <= job_->intent) {
    return;
  }
  set(job_->intent, intent);
  stopping_since_ = now;
  if (is_unplaced() && !job_->doubt_since) {
    end(JobState::abandoned, "never started", now);
    return;
  }
  lanes_[Verb::find].misses = 0;
  lanes_[Verb::find].due = is_sending() ? now + reply_patience : now;
  if (job_->state != JobState::unknown) {
    refresh_state();
  }
}

void Custody::keep() {
  ensure(job_->intent != Intent::cancel, "a cancel is never taken back");
  set(job_->intent, Intent::keep);
}

void Custody::resolve(JobState state, std::string detail, Time now) {
  end(state, std::move(detail), now);
}

// ---- The record's state

void Custody::refresh_state() {
  if (job_->state == JobState::unknown) {
    set(job_->detail, "");
  }
  if (job_->intent == Intent::cancel) {
    set(job_->state, JobState::cancelling);
  } else {
    set(job_->state, job_->handle.empty() ? JobState::submitting : JobState::active);
  }
}

void Custody::lose_track(std::string why, Time now) {
  if (job_->state != JobState::unknown) {
    unknown_since_ = now;
  }
  set(job_->state, JobState::unknown);
  set(job_->detail, std::move(why));
}

void Custody::end(JobState state, std::string detail, Time now) {
  set(job_->state, state);
  job_->detail = std::move(detail);
  job_->last_error.clear();
  job_->doubt_since.reset();
  job_->ended = now;
}

// ---- Pacing

void Custody::back_off(Verb verb, Time now) {
  constexpr int most_doublings = 10;
  Lane& lane = lanes_[verb];
  lane.due =
      now + std::min(first_backoff * (1 << std::min(lane.misses, most_doublings)), longest_backoff);
  ++lane.misses;
}

// A fraction of the job's age: what polling adds to its time stays in proportion.
Duration Custody::poll_pause(Time now) const {
  const Duration usual = poll_interval_.value_or(
      std::clamp((now - job_->created) / 8, terms_.shortest_poll, terms_.longest_poll));
  if (job_->intent != Intent::cancel) {
    return usual;
  }
  return std::min(usual,
                  std::clamp((now - stopping_since_) / 4, shortest_stopping_poll, longest_backoff));
}

bool Custody::needs_a_person(Time now) const {
  return job_->state == JobState::unknown &&
         (!can_be_observed() || now >= unknown_since_ + terms_.settle);
}

bool Custody::can_be_observed() const {
  return job_->is_open() &&
         (!job_->handle.empty() || (job_->doubt_since && terms_.guard != Guard::none));
}

}  // namespace moorage::core
