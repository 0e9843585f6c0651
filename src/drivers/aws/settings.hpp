#pragma once

// Where the AWS tools keep their settings: the environment, then the shared files.

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "drivers/connection.hpp"

namespace moorage::drivers::aws {

struct Credentials {
  std::string key_id;
  std::string secret_key;
  std::string session_token;
};

struct Location {
  std::string endpoint;
  std::string region;
  /// Empty when the keys come from the environment.
  std::string profile;
};

struct ServiceName {
  /// In its host name and its signatures: `redshift-data`.
  std::string_view prefix;
  /// In settings, in lower case: `redshift_data`.
  std::string_view id;
};

Result<Location> locate(const ServiceName& service, const Connection& connection);
Result<Credentials> read_credentials(const std::string& profile);
/// Empty for the system's own certificates.
std::string ca_bundle(const std::string& profile);

}  // namespace moorage::drivers::aws
