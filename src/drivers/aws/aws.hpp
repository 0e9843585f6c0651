#pragma once

#include <memory>
#include <string_view>

#include "drivers/aws/settings.hpp"
#include "drivers/connection.hpp"
#include "drivers/service.hpp"
#include "flow/shape.hpp"
#include "net/http.hpp"

namespace moorage::drivers::aws {

/// How to reach one service.
struct Link {
  net::HttpClient& http;
  ServiceName name;
  Location location;
  Connection connection;
};

struct Driver {
  /// What `uses` takes.
  std::string_view name;
  ServiceName service;
  flow::Shape (*request)();
  std::unique_ptr<Service> (*open)(Link link);
};

extern const Driver redshift;
extern const Driver emr_serverless;

}  // namespace moorage::drivers::aws
