#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/protocol.hpp"

namespace moorage::drivers {

/// An entry under `connections` in the config. What it leaves out comes from the vendor's usual
/// settings.
struct Connection {
  /// `endpoint`, `region`, and the keys of its vendor.
  std::map<std::string, std::string, std::less<>> settings;
  std::optional<Duration> settle;
  std::optional<Duration> request_timeout;
  /// Calls a second.
  core::ByVerb<std::optional<double>> rate_limits;

  /// Empty if it is left out.
  std::string operator[](std::string_view key) const {
    const auto found = settings.find(key);
    return found != settings.end() ? found->second : "";
  }
};

using Connections = std::map<std::string, Connection, std::less<>>;

}  // namespace moorage::drivers
