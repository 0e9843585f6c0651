#include "drivers/remote.hpp"

namespace moorage::drivers {
namespace {

using core::Verb;

/// Calls do not arrive as evenly as they leave, so a quota that is used in full is overrun.
net::RateLimit within(Quota quota) { return {quota.rate * 0.9, quota.burst / 2}; }

}  // namespace

std::string place_of(const json::value& request, std::string_view names) {
  json::object place;
  for (const auto field : split(names, ' ')) {
    if (const auto& value = member(request, field); !value.is_null()) {
      place[field] = value;
    }
  }
  return json::serialize(place);
}

Sighting StateNames::sight(std::string id, std::string_view name, std::string_view reason) const {
  Sighting sighting{.remote_id = one_line(id), .detail = std::string(name)};
  sighting.handle = std::move(id);
  if (is_among(name, succeeded)) {
    sighting.state = JobState::succeeded;
  } else if (is_among(name, failed) || is_among(name, cancelled)) {
    sighting.state = is_among(name, failed) ? JobState::failed : JobState::cancelled;
    sighting.detail = first_of({reason, name});
  }
  return sighting;
}

std::string joined_reasons(std::vector<std::string> reasons) {
  std::erase(reasons, "");
  return join(reasons, ": ");
}

bool speaks_of_timeout(std::string_view reason) {
  const std::string words = lower_case(reason);
  return words.contains("timeout") || words.contains("timed out");
}

void copy_values(core::Outputs& outputs, const json::value& reply,
                 std::initializer_list<std::pair<const char*, std::string_view>> pointers) {
  for (const auto& [name, pointer] : pointers) {
    if (const auto& value = value_at(reply, pointer); !value.is_null()) {
      outputs[name] = plain_text(value);
    }
  }
}

Remote::Remote(const Link& link, const Facts& facts) : node_(link.node), facts_(facts) {
  core::Terms& terms = facts_.terms;
  terms.settle = link.connection.settle.value_or(terms.settle);
  terms.request_timeout = link.connection.request_timeout.value_or(terms.request_timeout);
  for (const auto& [verb, quota] :
       {std::pair{Verb::submit, facts.submit}, std::pair{Verb::poll, facts.poll},
        std::pair{Verb::find, facts.find}, std::pair{Verb::cancel, facts.cancel}}) {
    const auto& rate = link.connection.rate_limits[verb];
    limits_[verb] = rate ? net::RateLimit(*rate, *rate) : within(quota);
  }
  results_limit_ =
      link.connection.rate_limits[Verb::poll] ? limits_[Verb::poll] : within(facts.results);
}

Answer Remote::find(const Call& call, const json::value& request) {
  return found_in(list({request, call.key, false, call.created - clock_skew, call.page}), call.key);
}

Answer found_in(Page<Listed> page, const std::string& key) {
  if (page.trouble) {
    return *page.trouble;
  }
  std::vector<Sighting> found;
  for (auto& [its_key, sighting, is_retry] : page.items) {
    if (its_key == key && sighting.handle.empty()) {
      return Answer::in_doubt("the list of jobs lacks an id");
    }
    // A listing says too little to end a job by, so a poll follows.
    if (its_key == key && !is_retry) {
      found.push_back({std::move(sighting.handle), std::move(sighting.remote_id)});
    }
  }
  Answer answer = Answer::found(std::move(found));
  answer.next_page = std::move(page.next);
  return answer;
}

void Remote::wait_turn(net::RateLimit& limit) {
  const Time turn = std::max(limit.ready_at(), current_time());
  limit.take(turn);
  node_.io.sleep_until(turn);
}

}  // namespace moorage::drivers
