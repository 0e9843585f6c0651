#pragma once

// Internal to the AWS drivers.

#include <string>

#include "drivers/aws/aws.hpp"
#include "drivers/aws/credentials.hpp"
#include "drivers/web_remote.hpp"

namespace moorage::drivers::aws {

struct Api {
  ServiceName name;
  /// What `X-Amz-Target` starts with; empty for a REST service.
  std::string_view target;
  /// Errors that mean "not now", beyond the throttles that every service has.
  std::string_view capacity_errors;
};

/// What the AWS drivers share: credentials, signing, and the names of errors.
class AwsService : public WebRemote {
 public:
  AwsService(const Link& link, const Api& api, const Facts& facts);

  Result<std::string> identify() final;

 protected:
  /// An operation of the JSON protocol. Members that are empty text are left out.
  Reply invoke(std::string_view operation, json::object request);
  /// The same for the user's own request, which goes as it is.
  Reply invoke(std::string_view operation, const json::object& request, Time deadline);

  [[nodiscard]] Complaint read_complaint(const net::HttpResponse& response,
                                         const json::value& body) const override;

 private:
  void finish(net::HttpRequest& request) const final;

  const Api& api_;
  Identity identity_;
};

Result<json::object> locate(const ServiceName& service, const Connection& connection);
template <const Api& Its>
Result<json::object> locate(const Connection& connection, const core::Errand& /*errand*/) {
  return locate(Its.name, connection);
}

/// A page of the console, in the target's region.
std::string console_page(const json::value& target, std::string_view service,
                         std::string_view fragment);

/// As a query takes it; empty for the epoch.
std::string query_time(Time time);
/// Whether a list that runs from new to old has got past `since`. `pointer` is to an item's time.
bool has_passed(const json::array& items, std::string_view pointer, Time since);
/// For a service's timeout, which is in whole minutes.
std::int64_t minutes(Duration timeout, std::int64_t most);

/// EMR's settings, which nest.
Shape configurations_shape(int levels);

}  // namespace moorage::drivers::aws
