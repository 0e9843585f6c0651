#pragma once

// What a Job and its pods say of themselves.

#include <string>

#include "base/json_fwd.hpp"
#include "core/protocol.hpp"

namespace moorage::drivers::kubernetes {

/// From the Job alone, whose pods may still be running after it has ended.
core::Sighting read_job(const json::value& job);
/// The whole truth. `job` is null if it has gone, and then nothing is final.
core::Sighting read_job(const std::string& name, const json::value& job, const json::array& pods);

bool may_be_running(const json::value& pod);
/// The status of the pod's first container.
const json::value& main_status(const json::value& pod);

}  // namespace moorage::drivers::kubernetes
