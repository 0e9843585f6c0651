#include "drivers/aws/credentials.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "net/program.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Duration program_patience = 1min;

Result<Credentials> fixed_keys(std::string_view id, std::string_view secret, std::string_view token,
                               std::string source) {
  auto keys =
      read_keys(json::object{{"AccessKeyId", id}, {"SecretAccessKey", secret}, {"Token", token}},
                std::move(source));
  if (keys) {
    keys->is_reread = true;
  }
  return keys;
}

Result<Credentials> from_environment() {
  if (setting("AWS_SECRET_ACCESS_KEY").empty() || setting("AWS_ACCESS_KEY_ID").empty()) {
    return fail("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must both be set");
  }
  return fixed_keys(setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"),
                    setting("AWS_SESSION_TOKEN"), "the environment");
}

class Chain {
 public:
  Chain(net::Io& io, const Identity& identity) : io_(io), identity_(identity) {}

  Result<Credentials> find() {
    if (!identity_.is_named && !setting("AWS_ACCESS_KEY_ID").empty()) {
      return from_environment();
    }
    const Profile profile(identity_.profile);
    if (!profile.exists() && profile.name() != "default") {
      return fail("no AWS credentials: there is no profile `{}`", profile.name());
    }
    if (const std::string token_file = setting("AWS_WEB_IDENTITY_TOKEN_FILE");
        !identity_.is_named && !token_file.empty() && profile["role_arn"].empty()) {
      return assume_role(io_, {setting("AWS_ROLE_ARN"), profile, identity_.region, nullptr,
                               token_file, setting("AWS_ROLE_SESSION_NAME")});
    }
    if (auto own = of_profile(profile)) {
      return std::move(*own);
    }
    if (has_container_role()) {
      return from_container(io_);
    }
    auto instance = from_instance(io_, profile);
    if (!instance) {
      instance.error().message =
          fmt::format("no AWS credentials in the environment or the profile `{}`, and {}",
                      profile.name(), instance.error().message);
    }
    return instance;
  }

 private:
  /// Nothing if the profile names no source.
  std::optional<Result<Credentials>> of_profile(const Profile& profile) {
    if (!profile["role_arn"].empty()) {
      return of_role(profile);
    }
    if (!profile["sso_role_name"].empty() || !profile["sso_account_id"].empty()) {
      return from_sso(io_, profile);
    }
    return without_role(profile);
  }

  std::optional<Result<Credentials>> without_role(const Profile& profile) {
    const std::string source = "the profile " + profile.name();
    if (!profile["aws_access_key_id"].empty()) {
      return fixed_keys(profile["aws_access_key_id"], profile["aws_secret_access_key"],
                        profile["aws_session_token"], source);
    }
    if (const std::string command = profile["credential_process"]; !command.empty()) {
      return of_program({"/bin/sh", "-c", command}, "the credential_process of " + source);
    }
    if (!profile["login_session"].empty()) {
      return of_program({"aws", "configure", "export-credentials", "--format=process",
                         "--profile=" + profile.name()},
                        "the login of " + source);
    }
    return std::nullopt;
  }

  Result<Credentials> of_program(std::vector<std::string> arguments, const std::string& source) {
    auto printed = net::run_program(
        io_, {.arguments = std::move(arguments), .deadline = current_time() + program_patience});
    if (!printed) {
      return fail("{} failed: {}", source, printed.error().message);
    }
    const auto keys = read_object(printed, "the output of " + source);
    if (keys && first_of({text_at(*keys, "/Version"), "1"}) != "1") {
      return fail("the output of {} has a Version other than 1", source);
    }
    return read_keys(keys, source);
  }

  Result<Credentials> of_role(const Profile& profile) {
    if (!profile["mfa_serial"].empty()) {
      return fail(
          "the profile `{0}` needs an MFA code (mfa_serial), which moorage cannot ask for. Run "
          "`eval \"$(aws configure export-credentials --profile {0} --format env)\"` first, and "
          "name no profile in the connection",
          profile.name());
    }
    RoleRequest request{profile["role_arn"],
                        profile,
                        identity_.region,
                        nullptr,
                        user_path(profile["web_identity_token_file"]),
                        profile["role_session_name"]};
    if (!request.token_file.empty()) {
      return assume_role(io_, request);
    }
    const auto caller = caller_for(profile);
    request.caller = caller ? &*caller : nullptr;
    return caller ? assume_role(io_, request) : caller;
  }

  /// The credentials with which a profile's role is assumed.
  Result<Credentials> caller_for(const Profile& profile) {
    const std::string kind = lower_case(profile["credential_source"]);
    if (kind == "environment") {
      return from_environment();
    }
    if (kind == "ecscontainer" || kind == "ec2instancemetadata") {
      return kind == "ecscontainer" ? from_container(io_) : from_instance(io_, profile);
    }
    if (profile["source_profile"].empty()) {
      return fail(
          "the profile `{}` has a role_arn, so it needs a source_profile, a "
          "web_identity_token_file, or a credential_source of Environment, EcsContainer or "
          "Ec2InstanceMetadata",
          profile.name());
    }
    visited_.push_back(profile.name());
    const Profile source(profile["source_profile"]);
    // A source that has keys is used for those, even if it has a role too.
    const bool has_keys = !source["aws_access_key_id"].empty();
    if (!has_keys && std::ranges::count(visited_, source.name()) > 0) {
      return fail("these profiles are each other's source_profile, in a cycle: {} -> {}",
                  join(visited_, " -> "), source.name());
    }
    return (has_keys ? without_role(source) : of_profile(source))
        .value_or(fail("the source_profile `{}` of the profile `{}` {}", source.name(),
                       profile.name(), source.exists() ? "has no credentials" : "does not exist"));
  }

  net::Io& io_;
  const Identity& identity_;
  std::vector<std::string> visited_;
};

}  // namespace

Result<Credentials> read_keys(const Result<json::value>& keys, std::string source) {
  if (!keys) {
    return std::unexpected(keys.error());
  }
  Credentials read{.source = std::move(source),
                   .access = {.key_id = one_line(text_member(*keys, "AccessKeyId")),
                              .secret_key = text_member(*keys, "SecretAccessKey")},
                   .expires = time_at(*keys, "/Expiration").value_or(never)};
  if (read.access.key_id.empty() || read.access.secret_key.empty()) {
    return fail("{} lacks the {}", read.source,
                read.access.key_id.empty() ? "access key id" : "secret access key");
  }
  if (read.expires == never && !text_at(*keys, "/Expiration").empty()) {
    return fail("{} has an Expiration that is not a time", read.source);
  }
  const std::string token =
      first_of({text_member(*keys, "SessionToken"), text_member(*keys, "Token")});
  if (token.empty()) {
    read.principal = read.access.key_id;
  } else if (const auto carried = read.carry("X-Amz-Security-Token", "", token); !carried) {
    return std::unexpected(carried.error());
  }
  return read;
}

Result<Credentials> find_credentials(net::Io& io, const Identity& identity) {
  auto found = Chain(io, identity).find();
  if (found) {
    found->access.ca_bundle = Profile(identity.profile).ca_bundle();
  }
  return found;
}

Keyring::Source credential_source(net::Io& io, Identity identity) {
  return [&io, identity = std::move(identity), last = Credentials{}]() mutable {
    auto found = find_credentials(io, identity);
    if (found && found->principal.empty()) {
      if (found->access.key_id != last.access.key_id) {
        // If STS cannot say, the key stands for itself: that can only make a doubt harder to
        // settle.
        last = *found;
        last.principal = principal_of(caller_arn(io, last, identity).value_or(last.access.key_id));
      }
      found->principal = last.principal;
    }
    return found;
  };
}

}  // namespace moorage::drivers::aws
