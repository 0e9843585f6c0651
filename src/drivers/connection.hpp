#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/protocol.hpp"

namespace moorage::drivers {

/// An entry under `connections` in the config. What it leaves out comes from the vendor's usual
/// settings.
struct Connection {
  std::string endpoint;
  std::string region;
  std::string profile;
  std::optional<Duration> settle;
  std::optional<Duration> request_timeout;
  /// Calls a second.
  core::ByVerb<std::optional<double>> rate_limits;
};

using Connections = std::map<std::string, Connection, std::less<>>;

}  // namespace moorage::drivers
