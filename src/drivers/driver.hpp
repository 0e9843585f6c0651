#pragma once

// How a driver is made known. `installed.cpp` lists them.

#include <memory>
#include <string>
#include <string_view>

#include "base/json_fwd.hpp"
#include "base/secrets.hpp"
#include "drivers/connection.hpp"
#include "drivers/keyring.hpp"
#include "drivers/service.hpp"
#include "flow/shape.hpp"

namespace moorage::drivers {

/// What a node lends to every service.
struct Facilities {
  std::string home;
  const Secrets& secrets;
  net::Io& io;
  Keyrings& keyrings;
  Service& processes;
};

/// What one service is opened with. The target lasts only until it is open.
struct Link {
  const Facilities& node;
  const json::value& target;
  /// As it is today, so only for what may change under a job, such as pacing.
  const Connection& connection;
};

/// Drivers that share their settings and credentials.
struct Vendor {
  std::string_view name;
  /// The keys of a connection that are its alone, with a space between each two.
  std::string_view keys;
  /// Whether its usual settings are there to fall back on.
  bool (*is_set_up)();
  /// For a vendor whose endpoints can be told by their form.
  bool (*owns_endpoint)(const std::string& endpoint) = nullptr;
};

struct Driver {
  /// What `uses` takes.
  std::string_view name;
  /// Null if the request itself says how to reach the service.
  const Vendor* vendor = nullptr;
  flow::Usage (*usage)() = nullptr;
  /// Works out, from today's settings, a target that will mean the same place from then on. It is
  /// stored, so it holds no credential. With a vendor, the errand is only the connection.
  Result<json::object> (*locate)(const Connection& connection,
                                 const core::Errand& errand) = nullptr;
  std::unique_ptr<Service> (*open)(const Link& link) = nullptr;
  /// The fields of a request that say which of the service's lists has its job.
  std::string_view place_fields;
  /// A page where a person can see the job.
  std::string (*console)(const json::value& target, const json::value& request,
                         const core::Job& job) = nullptr;
};

/// Those of the named fields that a request has, as JSON.
std::string place_of(const json::value& request, std::string_view names);

}  // namespace moorage::drivers
