#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

#include "core/protocol.hpp"
#include "drivers/service.hpp"
#include "store/store.hpp"

namespace moorage::engine {

/// Names a job, under the epoch in which its run was held.
struct Ticket {
  core::RunNumber run{};
  store::Epoch epoch{};
  core::JobNumber job{};
};

/// Calls that go to a service together: one, or for a poll as many as it takes.
struct Dispatch {
  drivers::Service* service = nullptr;
  core::Verb verb{};
  std::vector<Ticket> tickets;
};

/// Holds wanted calls until their service's limits let them go. Each verb has a line of its own,
/// so a cancel never waits behind a poll.
class CallQueue {
 public:
  void push(drivers::Service& service, core::Verb verb, Ticket ticket, bool is_urgent);
  /// Takes all that may go now, cancels first. `begin` says whether a call is still wanted.
  std::vector<Dispatch> take(
      Time now, const std::function<bool(drivers::Service&, core::Verb, const Ticket&)>& begin);
  /// A call that was taken has been answered, or will not be made.
  void finish(drivers::Service& service, core::Verb verb);

  /// When `take` will next have something.
  [[nodiscard]] Time next_alarm() const;
  /// Whether any service is being waited for.
  [[nodiscard]] bool is_busy() const;
  [[nodiscard]] bool is_releasing() const;

 private:
  struct Line {
    /// Calls about jobs that are stopping.
    std::deque<Ticket> urgent;
    std::deque<Ticket> waiting;
    Time last_taken;
    std::size_t in_flight = 0;

    [[nodiscard]] bool is_empty() const { return urgent.empty() && waiting.empty(); }
    Ticket pop();
  };
  struct Lines {
    drivers::Service* service;
    core::ByVerb<Line> by_verb;

    [[nodiscard]] std::size_t batch(core::Verb verb) const;
    [[nodiscard]] Time ready_at(core::Verb verb) const;
  };

  Lines& lines_of(drivers::Service& service);

  /// In order of first use, so that a simulation replays exactly.
  std::deque<Lines> services_;
};

}  // namespace moorage::engine
