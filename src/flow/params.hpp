#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.hpp"
#include "base/result.hpp"
#include "flow/flow.hpp"

namespace moorage::flow {

/// The value as the parameter's type, if it is one.
Result<json::value> accept_value(const Param& param, const json::value& value);

/// Checks the `given` values, fills in defaults, and returns them all in the flow's order.
/// `scope` answers for whatever a default names other than the parameters before it.
Result<json::object> bind_params(const Flow& flow, const json::object& given, const Scope& scope);

}  // namespace moorage::flow
