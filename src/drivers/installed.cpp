#include "drivers/installed.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "drivers/aws/aws.hpp"
#include "drivers/process/process.hpp"
#include "flow/flow.hpp"

namespace moorage::drivers {
namespace {

constexpr std::array aws_drivers{&aws::redshift, &aws::emr_serverless};

const aws::Driver& driver_named(std::string_view name) {
  const auto* found = std::ranges::find(aws_drivers, name, &aws::Driver::name);
  if (found == aws_drivers.end()) {
    throw Fault(fmt::format(
        "the store has a job of the driver `{}`, which this moorage lacks; upgrade moorage", name));
  }
  return **found;
}

}  // namespace

flow::Vocabulary vocabulary() {
  flow::Vocabulary words;
  for (const aws::Driver* driver : aws_drivers) {
    words.drivers.emplace(driver->name, driver->request());
  }
  return words;
}

Installed::Installed(std::string home, Connections connections, process::Spawner& spawner,
                     net::Reactor& reactor)
    : connections_(std::move(connections)),
      http_(reactor),
      processes_(process::make_service(std::move(home), spawner, reactor)) {}

Result<std::string> Installed::locate(const std::string& driver, const std::string& connection) {
  if (driver == flow::process_driver) {
    return "{}";
  }
  if (const auto known = targets_.find({driver, connection}); known != targets_.end()) {
    return known->second;
  }
  const auto named = connections_.find(connection);
  if (!connection.empty() && named == connections_.end()) {
    return fail("the home's config.yaml has no connection `{}`", connection);
  }
  const auto location =
      aws::locate(driver_named(driver).service, connection.empty() ? Connection{} : named->second);
  if (!location) {
    return std::unexpected(location.error());
  }
  return targets_[{driver, connection}] =
             json::serialize(json::object{{"connection", connection},
                                          {"endpoint", location->endpoint},
                                          {"region", location->region},
                                          {"profile", location->profile}});
}

Service& Installed::service(const std::string& driver, const std::string& target) {
  if (driver == flow::process_driver) {
    return *processes_;
  }
  auto& service = services_[{driver, target}];
  if (!service) {
    // The job stays where it was sent. Only the pacing follows today's config.
    const json::value where = stored_object(target);
    const auto connection = connections_.find(text_member(where, "connection"));
    service = driver_named(driver).open({
        .http = http_,
        .name = driver_named(driver).service,
        .location = {text_member(where, "endpoint"), text_member(where, "region"),
                     text_member(where, "profile")},
        .connection = connection != connections_.end() ? connection->second : Connection{},
    });
  }
  return *service;
}

}  // namespace moorage::drivers
