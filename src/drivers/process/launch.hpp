#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.hpp"
#include "base/result.hpp"
#include "drivers/process/order.hpp"

namespace moorage::drivers::process {

/// Starts a job's command in a process group of its own, with `output` as its standard output and
/// error. Returns its pid. For a shim only: it relies on having one thread and no signal handlers.
Result<int> launch(const Order& order, const json::value& request, int output);

}  // namespace moorage::drivers::process
