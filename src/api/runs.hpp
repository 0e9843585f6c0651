#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/session.hpp"
#include "flow/flow.hpp"

namespace moorage::api {

struct RunRequest {
  std::shared_ptr<const flow::Flow> flow;
  /// Each as `name=value`.
  std::vector<std::string> params;
  /// With an id, the request is safe to repeat.
  std::string id;
  /// Run it again even if it has succeeded.
  bool again = false;
};

struct OpenedRun {
  enum class How : std::uint8_t {
    started,
    resumed,
    followed,
    restarted,
    /// It had ended, and stays so.
    left_alone,
    /// Nothing was started, because this earlier run of the same thing has no owner.
    blocked_by,
  };
  How how = How::started;
  core::RunHeader header;
  /// Where its history stood before.
  std::int64_t last_event = 0;
  bool has_new_version = false;
};

/// Starts a run, or does with the one that has its id what a repeat should.
Result<OpenedRun> open_run(Session& session, const RunRequest& request);

}  // namespace moorage::api
