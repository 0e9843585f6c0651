#pragma once

// The sources of AWS credentials. Each function runs on a fiber.

#include <string>

#include "drivers/aws/settings.hpp"
#include "drivers/keyring.hpp"

namespace moorage::drivers::aws {

/// Whose credentials are wanted.
struct Identity {
  /// Empty for the usual one.
  std::string profile;
  /// A connection names the profile, so the environment's credentials are not meant.
  bool is_named = false;
  std::string region;
};

// credentials.cpp: the chain.

/// `principal` is left empty where only STS could say.
Result<Credentials> find_credentials(net::Io& io, const Identity& identity);
/// The same, with principals, again and again.
Keyring::Source credential_source(net::Io& io, Identity identity);
/// From a JSON object with `AccessKeyId`, `SecretAccessKey`, `SessionToken` or `Token`, and
/// `Expiration`.
Result<Credentials> read_keys(const Result<json::value>& keys, std::string source);

// sts.cpp

/// `caller` is null for a web identity, whose token is in `token_file`.
struct RoleRequest {
  std::string role;
  const Profile& profile;
  std::string region;
  const Credentials* caller = nullptr;
  std::string token_file;
  std::string session_name;
};
Result<Credentials> assume_role(net::Io& io, const RoleRequest& request);
Result<std::string> caller_arn(net::Io& io, const Credentials& credentials,
                               const Identity& identity);
/// One name for a role and for all its sessions. Any other ARN stays as it is.
std::string principal_of(const std::string& arn);

// sso.cpp

Result<Credentials> from_sso(net::Io& io, const Profile& profile);

// host_roles.cpp

bool has_container_role();
Result<Credentials> from_container(net::Io& io);
Result<Credentials> from_instance(net::Io& io, const Profile& profile);

}  // namespace moorage::drivers::aws
