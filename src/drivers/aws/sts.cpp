#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/aws/credentials.hpp"
#include "net/url.hpp"

namespace moorage::drivers::aws {
namespace {

/// Work waits for this call, and can do without its answer.
constexpr Duration identity_patience = 5s;

/// `secret` is kept out of errors.
Result<std::string> call(net::Io& io, const Profile& profile, const std::string& region,
                         net::Parameters parameters, net::HttpRequest request,
                         const std::string& secret) {
  const auto endpoint = profile.endpoint({"sts", "sts"}, region);
  if (!endpoint) {
    return endpoint;
  }
  parameters.emplace_back("Version", "2011-06-15");
  request.method = "POST";
  request.url = *endpoint + "/";
  request.headers = {"Content-Type: application/x-www-form-urlencoded"};
  request.body = net::encode_query(std::move(parameters));
  request.access.ca_bundle = profile.ca_bundle();
  request.signing_scope =
      request.access.key_id.empty() ? "" : fmt::format("aws:amz:{}:sts", region);
  return ask(io, "STS", std::move(request), secret);
}

}  // namespace

Result<Credentials> assume_role(net::Io& io, const RoleRequest& request) {
  if (request.role.empty()) {
    return fail("AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
  }
  const bool is_web = request.caller == nullptr;
  const auto token = is_web ? read_text(request.token_file) : request.caller->token;
  if (!token) {
    return std::unexpected(token.error());
  }
  auto reply = call(io, request.profile, request.region,
                    {{"Action", is_web ? "AssumeRoleWithWebIdentity" : "AssumeRole"},
                     {"RoleArn", request.role},
                     {"RoleSessionName", first_of({request.session_name, "moorage"})},
                     {"DurationSeconds", request.profile["duration_seconds"]},
                     {"ExternalId", is_web ? "" : request.profile["external_id"]},
                     {"WebIdentityToken", is_web ? *token : ""}},
                    {.access = is_web ? net::Access{} : request.caller->access}, *token);
  if (!reply) {
    reply.error().message.insert(0, fmt::format("cannot assume the role {}: ", request.role));
    return std::unexpected(reply.error());
  }
  json::object keys;
  for (const char* name : {"AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"}) {
    keys[name] = xml_element(*reply, name);
  }
  auto assumed = read_keys(keys, request.profile["role_arn"].empty()
                                     ? "the web identity in " + request.token_file
                                     : "the profile " + request.profile.name());
  if (!assumed) {
    return std::unexpected(Error{"the reply of STS has no credentials", true});
  }
  assumed->principal = principal_of(request.role);
  return assumed;
}

Result<std::string> caller_arn(net::Io& io, const Credentials& credentials,
                               const Identity& identity) {
  const auto reply =
      call(io, Profile(identity.profile), identity.region, {{"Action", "GetCallerIdentity"}},
           {.deadline = current_time() + identity_patience, .access = credentials.access},
           credentials.token);
  if (!reply) {
    return reply;
  }
  const std::string arn = one_line(xml_element(*reply, "Arn"));
  return arn.empty() ? fail("the reply of STS names nobody") : Result<std::string>(arn);
}

// arn:aws:iam::ACCOUNT:role/PATH/NAME, or arn:aws:sts::ACCOUNT:assumed-role/NAME/SESSION.
std::string principal_of(const std::string& arn) {
  const Words parts = split(arn, ':');
  const Words resource = split(parts.back(), '/');
  if (parts.size() != 6 || resource.size() < 2 ||
      !is_among(resource.front(), "role assumed-role")) {
    return arn;
  }
  return fmt::format("arn:{}:iam::{}:role/{}", parts[1], parts[4],
                     resource.front() == "role" ? resource.back() : resource[1]);
}

}  // namespace moorage::drivers::aws
