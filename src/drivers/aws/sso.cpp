// IAM Identity Center, from the token that `aws sso login` leaves in its cache.

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/aws/credentials.hpp"
#include "net/crypto.hpp"
#include "net/url.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Duration refresh_lead = 15min;

Time expiry_of(const json::value& login) {
  std::string text = text_member(login, "expiresAt");
  if (text.ends_with("UTC")) {
    text.replace(text.size() - 3, 3, "Z");
  }
  return parse_time(text).value_or(Time{});
}

/// The refresh token may be good only once, so the new one goes back where the AWS tools look.
Result<> refresh(net::Io& io, const Profile& profile, const std::string& region, json::value& login,
                 const std::string& cache) {
  const auto endpoint = profile.endpoint({"oidc", "sso_oidc"}, region);
  if (!endpoint) {
    return std::unexpected(endpoint.error());
  }
  json::object request{{"grantType", "refresh_token"}};
  for (const char* name : {"clientId", "clientSecret", "refreshToken"}) {
    request[name] = member(login, name);
  }
  const auto reply = ask_for_json(io, "SSO",
                                  {.method = "POST",
                                   .url = *endpoint + "/token",
                                   .headers = {"Content-Type: application/json"},
                                   .body = json::serialize(request),
                                   .access = {.ca_bundle = profile.ca_bundle()}},
                                  text_member(login, "refreshToken"));
  if (!reply || text_member(*reply, "accessToken").empty()) {
    return std::unexpected(reply ? Error{"the reply of SSO has no token", true} : reply.error());
  }
  json::object& fields = login.as_object();
  fields["accessToken"] = text_member(*reply, "accessToken");
  fields["refreshToken"] =
      first_of({text_member(*reply, "refreshToken"), text_member(login, "refreshToken")});
  fields["expiresAt"] =
      format_time(std::chrono::floor<std::chrono::seconds>(expiry_after(*reply, "/expiresIn")));
  std::ignore = replace_file(cache, json::serialize(login));
  return {};
}

Result<std::string> access_token(net::Io& io, const Profile& profile, const std::string& region,
                                 const std::string& login_name) {
  const std::string cache =
      user_path(fmt::format("~/.aws/sso/cache/{}.json", net::hex(net::sha1(login_name))));
  const std::string advice =
      fmt::format("run `aws sso login --profile {}`", shell_word(profile.name()));
  auto login = read_object(read_text(cache), cache);
  if (!login) {
    return fail("{}; {}", login.error().message, advice);
  }
  const bool is_due = expiry_of(*login) < current_time() + refresh_lead &&
                      !text_member(*login, "refreshToken").empty();
  const Result<> refreshed = is_due ? refresh(io, profile, region, *login, cache) : Result<>();
  if (expiry_of(*login) > current_time()) {
    return text_member(*login, "accessToken");
  }
  return std::unexpected(
      Error{fmt::format("the SSO session has expired{}; {}",
                        refreshed ? "" : ", and " + refreshed.error().message, advice),
            !refreshed && refreshed.error().may_pass});
}

}  // namespace

Result<Credentials> from_sso(net::Io& io, const Profile& profile) {
  const std::string session_name = profile["sso_session"];
  const Profile session =
      session_name.empty() ? profile : Profile::section("sso-session", session_name);
  const std::string region = session["sso_region"];
  if (region.empty() || session["sso_start_url"].empty() || profile["sso_account_id"].empty() ||
      profile["sso_role_name"].empty()) {
    return fail(
        "the profile `{}` needs sso_account_id and sso_role_name, and {} needs sso_start_url and "
        "sso_region",
        profile.name(),
        session_name.empty() ? "it also" : fmt::format("[sso-session {}]", session_name));
  }
  const auto endpoint = profile.endpoint({"portal.sso", "sso"}, region);
  const auto token = endpoint ? access_token(io, profile, region,
                                             first_of({session_name, session["sso_start_url"]}))
                              : endpoint;
  const auto header = token ? net::header_line("x-amz-sso_bearer_token", *token) : token;
  if (!header) {
    return std::unexpected(header.error());
  }
  auto reply = ask_for_json(io, "SSO",
                            {.url = net::with_query(*endpoint + "/federation/credentials",
                                                    {{"account_id", profile["sso_account_id"]},
                                                     {"role_name", profile["sso_role_name"]}}),
                             .headers = {*header},
                             .access = {.ca_bundle = profile.ca_bundle()}},
                            *token);
  if (!reply) {
    reply.error().message +=
        fmt::format("; `aws sso login --profile {}` may help", shell_word(profile.name()));
    return std::unexpected(reply.error());
  }
  const json::value& keys = member(*reply, "roleCredentials");
  return read_keys(json::object{{"AccessKeyId", member(keys, "accessKeyId")},
                                {"SecretAccessKey", member(keys, "secretAccessKey")},
                                {"SessionToken", member(keys, "sessionToken")},
                                {"Expiration", number_at(keys, "/expiration").value_or(0) / 1000}},
                   "the SSO role of the profile " + profile.name());
}

}  // namespace moorage::drivers::aws
