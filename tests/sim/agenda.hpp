#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <string>

#include <fmt/core.h>

#include "base/time.hpp"

namespace moorage::sim {

/// A promise was broken.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) {
    throw Violation(fmt::format(format, std::forward<Args>(args)...));
  }
}

/// The simulation's only clock and only source of chance, so a seed replays exactly.
class Agenda {
 public:
  Agenda(std::uint64_t seed, bool traces) : random_(seed), traces_(traces) {}

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] Duration elapsed() const { return now_ - start; }

  void at(Time time, std::function<void()> action) {
    actions_.emplace(std::max(time, now_), std::move(action));
  }
  void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }
  void run_next() {
    const auto next = actions_.extract(actions_.begin());
    now_ = next.key();
    next.mapped()();
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool chance(std::size_t percent) { return below(100) < percent; }
  Duration up_to(Duration longest) {
    return Duration(below(static_cast<std::size_t>(longest.count()) + 1));
  }
  template <class List>
  const auto& pick(const List& list) {
    return list.at(below(list.size()));
  }

  template <class... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (traces_) {
      fmt::print("{:>9} {}\n", elapsed().count(), fmt::format(format, std::forward<Args>(args)...));
    }
  }

 private:
  static constexpr Time start{24h * 365 * 57};

  std::mt19937_64 random_;
  bool traces_;
  Time now_ = start;
  std::multimap<Time, std::function<void()>> actions_;
};

}  // namespace moorage::sim
