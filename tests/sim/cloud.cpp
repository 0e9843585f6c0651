#include "sim/cloud.hpp"

#include <algorithm>

namespace moorage::sim {
namespace {

using core::Answer;
using core::Guard;
using core::JobState;
using core::Verb;

constexpr Duration longest_hop = 400ms;
constexpr Duration longest_job = 40s;

core::Terms terms(Guard guard, bool can_fence = false, Duration token_life = 8h) {
  return {.guard = guard,
          .can_fence = can_fence,
          .token_life = token_life,
          .retention = 1h,
          .settle = 20s,
          .request_timeout = 5s,
          .shortest_poll = 3s,
          .longest_poll = 30s};
}

core::Sighting sight(const RealJob& job, bool with_state) {
  return {
      .handle = job.id, .remote_id = job.id, .state = with_state ? job.state : JobState::active};
}

}  // namespace

const std::map<std::string, core::Terms>& service_terms() {
  static const std::map<std::string, core::Terms> all{
      {"own-id", terms(Guard::own_id)},  {"own-id-with-fence", terms(Guard::own_id, true)},
      {"token", terms(Guard::token)},    {"short-token", terms(Guard::token, false, 45s)},
      {"marker", terms(Guard::marker)},  {"transaction", terms(Guard::transaction, true)},
      {"unguarded", terms(Guard::none)},
  };
  return all;
}

void Cloud::receive(const Request& request, const std::function<void(Answer)>& reply) {
  const core::Terms& limits = service_terms().at(request.driver);
  const auto answer_after = [this, reply](Duration delay, const Answer& answer) {
    agenda_.after(delay, [reply, answer] { reply(answer); });
  };
  if (agenda_.chance(weather.throttled)) {
    answer_after(agenda_.up_to(longest_hop), Answer::try_later("throttled"));
    return;
  }
  if (agenda_.chance(weather.refused)) {
    answer_after(
        agenda_.up_to(longest_hop),
        {.kind = Answer::Kind::refused, .message = "denied", .is_denied = agenda_.chance(50)});
    return;
  }
  const bool is_lost = agenda_.chance(weather.request_lost);
  const bool is_delayed = agenda_.chance(weather.delayed);
  const bool times_out = is_lost || is_delayed || agenda_.chance(weather.reply_lost);
  if (times_out) {
    answer_after(agenda_.up_to(limits.request_timeout), Answer::in_doubt("no reply"));
  }
  if (is_lost) {
    return;
  }

  // Past `settle` there is a promise only where the key goes on being searched for.
  const bool is_watched = limits.guard != Guard::none && request.driver != "short-token";
  const bool is_late = is_delayed && is_watched && agenda_.chance(weather.delayed_past_settle);
  const Duration in_time = limits.request_timeout + limits.settle - 1ms;
  const Duration delay =
      is_late ? in_time + agenda_.up_to(10min) : agenda_.up_to(is_delayed ? in_time : longest_hop);
  const auto travel = travelling_.insert(request.verb == Verb::submit ? request.call.key : "");
  agenda_.after(delay, [=, this] {
    travelling_.erase(travel);
    const Answer answer = handle(request, is_late);
    if (!times_out) {
      answer_after(agenda_.up_to(longest_hop), answer);
    }
  });
}

std::vector<RealJob*> Cloud::visible(const Request& request) {
  std::vector<RealJob*> found;
  const bool by_handle =
      request.verb == Verb::poll || (request.verb == Verb::cancel && !request.call.handle.empty());
  for (RealJob& job : jobs_) {
    if (job.account == request.account &&
        (by_handle ? job.id == request.call.handle && !job.is_forgotten
                   : job.key == request.call.key)) {
      found.push_back(&job);
    }
  }
  return found;
}

Answer Cloud::handle(const Request& request, bool is_late) {
  if (request.verb == Verb::submit) {
    return submit(request, is_late);
  }
  if (request.verb == Verb::cancel) {
    return cancel(request);
  }
  require(request.verb == Verb::poll || request.driver != "unguarded",
          "a service that cannot be searched was");
  if (request.verb == Verb::find && request.call.page.empty() && agenda_.chance(30)) {
    return {.kind = Answer::Kind::absent, .next_page = "the rest"};
  }
  std::vector<core::Sighting> sightings;
  for (const RealJob* job : visible(request)) {
    sightings.push_back(sight(*job, request.verb == Verb::poll));
  }
  return Answer::found(std::move(sightings));
}

Answer Cloud::submit(const Request& request, bool is_late) {
  const core::Terms& limits = service_terms().at(request.driver);
  if (fenced_keys_.contains(request.call.key)) {
    return Answer::refused("the id is taken");
  }
  for (const RealJob* job : visible(request)) {
    const bool token_holds =
        limits.guard == Guard::token && agenda_.now() <= job->started + limits.token_life;
    if (token_holds || limits.guard == Guard::own_id || limits.guard == Guard::transaction) {
      return Answer::seen(sight(*job, false));
    }
  }
  RealJob started{.id = fmt::format("remote-{}", jobs_.size()),
                  .key = request.call.key,
                  .task = request.call.task,
                  .driver = request.driver,
                  .account = request.account,
                  .started = agenda_.now(),
                  .landed_late = is_late};
  agenda_.trace("service: {} of {} starts with {}{}", started.id, started.task, started.key,
                is_late ? ", late" : "");
  before_start(started);
  RealJob& job = jobs_.emplace_back(std::move(started));
  agenda_.after(agenda_.up_to(longest_job), [this, &job] {
    if (job.is_live() && !is_stubborn(job)) {
      const JobState unaided =
          agenda_.chance(weather.failing) ? JobState::failed : JobState::succeeded;
      end(job, agenda_.chance(weather.cancelled_by_others) ? JobState::cancelled : unaided);
    }
  });
  return Answer::seen(sight(job, false));
}

Answer Cloud::cancel(const Request& request) {
  const auto found = visible(request);
  if (request.call.handle.empty()) {
    require(service_terms().at(request.driver).can_fence, "a cancel with no handle went to {}",
            request.driver);
    if (found.empty()) {
      fenced_keys_.insert(request.call.key);
    }
    return {.kind = found.empty() ? Answer::Kind::fenced : Answer::Kind::received};
  }
  if (found.empty() || !found.front()->is_live()) {
    return Answer::refused("it is not running");
  }
  agenda_.after(agenda_.up_to(agenda_.chance(20) ? 30s : 1s),
                [this, job = found.front()] { end(*job, JobState::cancelled); });
  return {.kind = Answer::Kind::received};
}

void Cloud::end(RealJob& job, JobState state) {
  if (job.is_live()) {
    job.state = state;
    job.is_forgotten = agenda_.chance(weather.forgotten);
    agenda_.trace("service: {} {}{}", job.id, name_of(state),
                  job.is_forgotten ? ", and is forgotten" : "");
  }
}

std::optional<JobState> Cloud::stop_by_hand(const std::string& key, const std::string& id) {
  std::optional<JobState> outcome;
  for (RealJob& job : jobs_) {
    if (job.key == key && (id.empty() || job.id == id)) {
      end(job, JobState::cancelled);
      outcome = job.state;
    }
  }
  return outcome;
}

}  // namespace moorage::sim
