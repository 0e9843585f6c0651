#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace moorage::net {

/// A token bucket, kept as the time at which it would be full again.
class RateLimit {
 public:
  /// No limit.
  RateLimit() = default;
  RateLimit(double per_second, double burst)
      : spacing_(std::chrono::ceil<Fine>(std::chrono::duration<double>(1 / per_second))),
        slack_(std::chrono::floor<Fine>(spacing_ * (std::max(burst, 1.0) - 1))) {}

  /// When a call may next be made.
  [[nodiscard]] Time ready_at() const { return std::chrono::ceil<Duration>(full_at_ - slack_); }
  void take(Time now) { full_at_ = std::max<FineTime>(full_at_, now) + spacing_; }
  /// The call that was last taken was not made.
  void give_back() { full_at_ -= spacing_; }
  [[nodiscard]] Duration spacing() const { return std::chrono::ceil<Duration>(spacing_); }

 private:
  using Fine = std::chrono::microseconds;
  using FineTime = std::chrono::sys_time<Fine>;

  Fine spacing_{0};
  Fine slack_{0};
  FineTime full_at_;
};

}  // namespace moorage::net
