#pragma once

#include <memory>
#include <string>

#include "api/home.hpp"
#include "flow/flow.hpp"

namespace moorage::api {

struct CheckedFlow {
  /// Null if there are errors.
  std::shared_ptr<const flow::Flow> flow;
  flow::Diagnostics diagnostics;
};

/// Reads and checks a flow file. Fails only if the file or the config cannot be read.
Result<CheckedFlow> check_flow(const Home& home, const std::string& file);

}  // namespace moorage::api
