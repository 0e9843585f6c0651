#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/session.hpp"

namespace moorage::api {

struct FollowPlan {
  std::vector<core::RunNumber> runs;
  /// Set to wait for a stop: of one task's job, or with an empty name of all the run's. If the run
  /// has another owner that is all; if it is ours, it is also seen to its end.
  std::optional<std::string> stopping;
  /// Stay until every cancel that we take up has worked or is overdue, whoever's it is.
  bool sees_cancels_through = false;
  /// Whether each signal kills the runs that we own. If not, it only detaches from them.
  bool interrupt_kills = false;
  bool terminate_kills = false;
};

struct Ending {
  enum class Kind : std::uint8_t {
    done,
    /// An `unknown` job holds a run up.
    needs_a_person,
    /// A job is past its `kill_timeout`.
    overdue,
    detached,
    /// A second Ctrl-C.
    left_with_kill_stored,
  };
  Kind kind = Kind::done;
  int signal = 0;
};

/// Waits on runs, and carries on each that has no owner or loses it.
Result<Ending> follow(Session& session, const FollowPlan& plan);

}  // namespace moorage::api
