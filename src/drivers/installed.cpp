#include "drivers/installed.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "drivers/aws/aws.hpp"
#include "drivers/custom/custom.hpp"
#include "drivers/gcp/gcp.hpp"
#include "drivers/kubernetes/kubernetes.hpp"
#include "drivers/postgres/postgres.hpp"
#include "drivers/process/process.hpp"
#include "flow/flow.hpp"

namespace moorage::drivers {
namespace {

constexpr std::array drivers{&aws::athena,         &aws::emr_eks,       &aws::emr_serverless,
                             &aws::emr_step,       &aws::glue,          &aws::redshift,
                             &gcp::bigquery,       &gcp::dataflow,      &gcp::dataproc,
                             &gcp::dataproc_batch, &kubernetes::driver, &postgres::driver,
                             &custom::http,        &custom::plugin};
constexpr std::array vendors{&aws::vendor, &gcp::vendor, &kubernetes::vendor, &postgres::vendor};

}  // namespace

std::span<const Driver* const> all_drivers() { return drivers; }

const Driver* driver_named(std::string_view name) {
  const auto* found = std::ranges::find(drivers, name, &Driver::name);
  if (found == drivers.end() && name != flow::process_driver) {
    throw Fault(fmt::format(
        "the store has a job of the driver `{}`, which this moorage lacks; upgrade moorage", name));
  }
  return found != drivers.end() ? *found : nullptr;
}

flow::Vocabulary vocabulary() {
  flow::Vocabulary words;
  for (const Driver* driver : drivers) {
    words.drivers.emplace(driver->name, driver->usage());
  }
  return words;
}

Words connection_keys() {
  Words keys{"endpoint", "region"};
  for (const Vendor* vendor : vendors) {
    std::ranges::remove_copy(split(vendor->keys, ' '), std::back_inserter(keys), "");
  }
  return keys;
}

std::vector<const Vendor*> vendors_of(const Connection& connection) {
  const std::string endpoint = connection["endpoint"];
  const bool has_region = !connection["region"].empty();
  std::vector<const Vendor*> found;
  std::ranges::copy_if(vendors, std::back_inserter(found), [&](const Vendor* vendor) {
    return std::ranges::any_of(
               connection.settings,
               [&](const auto& entry) { return is_among(entry.first, vendor->keys); }) ||
           (!endpoint.empty() && vendor->owns_endpoint != nullptr &&
            vendor->owns_endpoint(endpoint));
  });
  if (!found.empty()) {
    return found;
  }
  // A signature is good for one request, but a bearer token must never go to an endpoint on a
  // guess.
  std::ranges::copy_if(vendors, std::back_inserter(found), [&](const Vendor* vendor) {
    const bool may_fit =
        vendor == &aws::vendor || (endpoint.empty() && (!has_region || vendor == &gcp::vendor));
    return may_fit && vendor->is_set_up();
  });
  return found.empty() && has_region ? std::vector{&aws::vendor} : found;
}

std::string console_link(const core::Job& job) {
  const Driver* driver = driver_named(job.driver);
  return driver == nullptr || driver->console == nullptr || job.handle.empty()
             ? ""
             : one_line(
                   driver->console(stored_object(job.target), stored_object(job.request), job));
}

Installed::Installed(std::string home, Connections connections, const Secrets& secrets,
                     process::Spawner& spawner, net::Reactor& reactor)
    : connections_(std::move(connections)),
      processes_(process::make_service(home, spawner, reactor)),
      facilities_{std::move(home), secrets, io_, keyrings_, *processes_},
      io_(reactor) {}

Result<std::string> Installed::locate(const core::Errand& errand) {
  const Driver* driver = driver_named(errand.driver);
  if (driver == nullptr) {
    return "{}";
  }
  const Pair route{errand.driver, errand.connection};
  if (const auto known = targets_.find(route); known != targets_.end()) {
    return known->second;
  }
  const auto named = connections_.find(errand.connection);
  if (!errand.connection.empty() && named == connections_.end()) {
    return fail("the home's config.yaml has no connection `{}`", errand.connection);
  }
  auto target = driver->locate(errand.connection.empty() ? Connection{} : named->second, errand);
  if (!target) {
    return std::unexpected(target.error());
  }
  (*target)["connection"] = errand.connection;
  std::string text = json::serialize(*target);
  if (driver->vendor != nullptr) {
    targets_[route] = text;
  }
  return text;
}

Service& Installed::service(const std::string& driver, const std::string& target) {
  if (driver == flow::process_driver) {
    return *processes_;
  }
  auto& service = services_[{driver, target}];
  if (!service) {
    const json::value where = stored_object(target);
    const auto connection = connections_.find(text_member(where, "connection"));
    service = driver_named(driver)->open(
        {facilities_, where, connection != connections_.end() ? connection->second : Connection{}});
  }
  return *service;
}

}  // namespace moorage::drivers
