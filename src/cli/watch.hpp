#pragma once

#include <vector>

#include "api/follow.hpp"
#include "cli/options.hpp"
#include "cli/progress.hpp"

namespace moorage::cli {

/// A run as it stands, to be shown from here on.
Shown from_now(api::Session& session, const core::RunHeader& run);

/// Follows runs with live progress, then says how each ended and what is still open. The plan's
/// `runs` are filled in from `runs`. The session must have been catching signals already.
Outcome watch(api::Session& session, const Options& options, const std::vector<Shown>& runs,
              api::FollowPlan plan);

/// Names what no process will be looking after when this one has gone: any run's cleanup and
/// obligations, and the work of `ours`.
void report_loose_ends(api::Session& session, const Options& options,
                       const std::vector<core::RunNumber>& ours);

}  // namespace moorage::cli
