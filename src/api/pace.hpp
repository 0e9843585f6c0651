#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace moorage::api {

/// For a command that waits on another process by reading the store: often at first, then less.
class Pace {
 public:
  /// When to look again.
  Time next() {
    const Time now = current_time();
    return now + std::clamp<Duration>((now - began_) / 4, 1ms, 100ms);
  }

 private:
  Time began_ = current_time();
};

}  // namespace moorage::api
