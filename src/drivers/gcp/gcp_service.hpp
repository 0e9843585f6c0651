#pragma once

// Internal to the Google drivers.

#include <string>

#include "drivers/gcp/gcp.hpp"
#include "drivers/web_remote.hpp"

namespace moorage::drivers::gcp {

/// Where in Google Cloud a job is: as its request says, or else as its target does.
struct Place {
  std::string project;
  std::string location;

  Place(const json::value& target, const json::value& request);
  /// Only then may the location be part of a host's name.
  [[nodiscard]] bool is_well_formed() const;
};

/// What the Google drivers share: credentials, places, and the form of errors.
class GcpService : public WebRemote {
 public:
  GcpService(const Link& link, const Facts& facts);

  Result<std::string> identify() final;
  /// The target's own project, if it has one.
  Page<json::object> places(const std::string& page) override;

 protected:
  [[nodiscard]] Place place(const json::value& request) const { return {target_, request}; }
  /// What a URL starts with: nothing where the target has an `endpoint`, which is put before it.
  [[nodiscard]] std::string unless_endpoint(std::string host) const {
    return member(target_, "endpoint").is_null() ? std::move(host) : "";
  }
  /// A refusal if the place lacks a project, or a location where `field` names the one it needs.
  static std::optional<Answer> lack_of(const Place& place, std::string_view field);
  /// A listing that some regions were missing from proves nothing.
  static Page<Listed> whole(Page<Listed> page, const json::array& unreachable);

 private:
  [[nodiscard]] Complaint read_complaint(const net::HttpResponse& response,
                                         const json::value& body) const final;

  json::value target_;
};

/// The target has an `endpoint` only if the settings give one, so a driver can choose its host.
Result<json::object> locate(std::string_view api, const Connection& connection);

std::string console_page(std::string_view path, net::Parameters query);

}  // namespace moorage::drivers::gcp
