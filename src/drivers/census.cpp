#include "drivers/census.hpp"

#include <algorithm>

namespace moorage::drivers {
namespace {

/// A page is dearer than a poll: it is larger, and its quota is smaller.
constexpr std::size_t polls_for_a_page = 4;
constexpr Duration shortest_interval = 1s;
constexpr Duration pause_after_failure = 30s;

}  // namespace

std::size_t Census::fingerprint(std::string_view remote_id) {
  return std::hash<std::string_view>()(remote_id);
}

std::optional<std::string> Census::consult(const Call& call, Duration longest_poll, Time now) {
  ++polls_;
  oldest_ = std::min(oldest_, call.created);
  // As with polls themselves, what this adds to a job's time stays in proportion.
  const Duration oldest_usable =
      std::min((now - call.created) / 4, std::max(2 * longest_poll, 3 * roll_took_));
  const auto found = roll_.find(fingerprint(call.remote_id));
  return found != roll_.end() && now - roll_began_ <= oldest_usable ? std::optional(found->second)
                                                                    : std::nullopt;
}

void Census::note(const Call& call, bool is_active, std::size_t crowd) {
  const std::size_t job = fingerprint(call.remote_id);
  if (!is_active) {
    roll_.erase(job);
    unlisted_.erase(job);
  } else if (unlisted_.size() < crowd && !roll_.contains(job)) {
    unlisted_.insert(job);
  }
}

bool Census::take_due(std::size_t crowd, Time now) {
  if (now < next_ || roll_.size() + unlisted_.size() < crowd ||
      polls_ < polls_for_a_page * pages_) {
    return false;
  }
  polls_ = 0;
  oldest_wanted_ = std::exchange(oldest_, never);
  began_ = now;
  next_ = never;
  return true;
}

void Census::finish(std::optional<Roll> roll, std::size_t pages, Time now) {
  next_ = roll ? began_ + shortest_interval : now + pause_after_failure;
  if (roll) {
    roll_ = std::move(*roll);
    roll_began_ = began_;
    roll_took_ = now - began_;
    pages_ = pages;
    unlisted_.clear();
  }
}

}  // namespace moorage::drivers
