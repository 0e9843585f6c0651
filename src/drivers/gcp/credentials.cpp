#include "drivers/gcp/credentials.hpp"

#include <unistd.h>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "net/crypto.hpp"
#include "net/url.hpp"

namespace moorage::drivers::gcp {
namespace {

constexpr const char* scope = "https://www.googleapis.com/auth/cloud-platform";
constexpr std::string_view usual_token_url = "https://oauth2.googleapis.com/token";
/// Off Google Cloud nothing answers, and everyone without credentials would wait this long to hear
/// so.
constexpr Duration metadata_patience = 3s;

struct Token {
  std::string value;
  Time expires;
  std::string principal;
};

std::int64_t seconds_of(Time time) {
  return std::chrono::floor<std::chrono::seconds>(time.time_since_epoch()).count();
}

/// Whom a user's login is for: its address if the reply says, and else a name for the login itself.
std::string user_of(const json::value& reply, const json::value& account) {
  const std::string id_token = text_member(reply, "id_token");
  const Words parts = split(id_token, '.');
  const auto claims = parse_json(net::from_base64(parts.size() == 3 ? parts[1] : "").value_or(""));
  return first_of(
      {claims ? text_member(*claims, "email") : "", text_member(account, "account"),
       "the login " + net::hex(net::sha256(text_member(account, "refresh_token"))).substr(0, 12)});
}

class Chain {
 public:
  explicit Chain(net::Io& io) : io_(io) {}

  Result<Token> of_account(const json::value& account) {
    const std::string type = text_member(account, "type");
    if (type == "service_account") {
      return of_key(account);
    }
    if (is_among(type, "authorized_user external_account_authorized_user")) {
      return of_user(account);
    }
    if (type == "external_account") {
      return impersonate(of_federation(account), account);
    }
    if (type == "impersonated_service_account") {
      const json::value& source = member(account, "source_credentials");
      return source.is_object() ? impersonate(of_account(source), account)
                                : fail("it has no `source_credentials`");
    }
    return fail("its `type` is {}, which is no kind of credentials that moorage knows",
                type.empty() ? "missing" : "`" + one_line(type) + "`");
  }

  Result<Token> of_metadata_server() {
    constexpr std::string_view name = "the metadata server";
    if (lower_case(setting("NO_GCE_CHECK")) == "true") {
      return fail("{} is turned off", name);
    }
    const std::string account =
        fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/",
                    first_of({setting("GCE_METADATA_HOST"), "metadata.google.internal"}));
    net::HttpRequest request{.url = account + "email",
                             .headers = {"Metadata-Flavor: Google"},
                             .deadline = current_time() + metadata_patience,
                             .access = {.proxy = ""}};
    const auto email = ask(io_, name, request);
    if (!email) {
      return std::unexpected(email.error());
    }
    request.url = account + "token";
    request.deadline = {};
    return token_in(ask_for_json(io_, name, std::move(request)), std::string(trim(*email)));
  }

  /// `account` has `service_account_impersonation_url`, or the caller's own token is the result.
  Result<Token> impersonate(Result<Token> caller, const json::value& account) {
    const std::string url = text_member(account, "service_account_impersonation_url");
    if (!caller || url.empty()) {
      return caller;
    }
    const auto header = net::header_line("Authorization", "Bearer " + caller->value);
    if (!header) {
      return std::unexpected(header.error());
    }
    json::object request{
        {"scope", json::array{scope}},
        {"lifetime",
         first_of(
             {text_at(account, "/service_account_impersonation/token_lifetime_seconds"), "3600"}) +
             "s"}};
    if (const auto& delegates = array_member(account, "delegates"); !delegates.empty()) {
      request["delegates"] = delegates;
    }
    const std::string email = impersonated_by(url);
    const auto reply = ask_for_json(io_, fmt::format("IAM, asked to impersonate {},", email),
                                    {.method = "POST",
                                     .url = url,
                                     .headers = {*header, "Content-Type: application/json"},
                                     .body = json::serialize(request)},
                                    caller->value);
    if (!reply) {
      return std::unexpected(reply.error());
    }
    return Token{text_member(*reply, "accessToken"),
                 time_at(*reply, "/expireTime").value_or(Time{}), email};
  }

 private:
  static Result<Token> token_in(const Result<json::value>& reply, std::string principal) {
    if (!reply || text_member(*reply, "access_token").empty()) {
      return std::unexpected(reply ? Error{"the reply to a request for a token has none", true}
                                   : reply.error());
    }
    return Token{text_member(*reply, "access_token"), expiry_after(*reply, "/expires_in"),
                 std::move(principal)};
  }

  static std::string token_url(const json::value& account) {
    return first_of(
        {text_member(account, "token_uri"), text_member(account, "token_url"), usual_token_url});
  }

  /// `secret` is the value in the form that must stay out of errors.
  Result<json::value> grant(const json::value& account, net::Parameters form,
                            const std::string& secret) {
    net::HttpRequest request{.method = "POST",
                             .url = token_url(account),
                             .headers = {"Content-Type: application/x-www-form-urlencoded"}};
    const std::string client = text_member(account, "client_id");
    if (text_member(account, "type") == "authorized_user") {
      form.emplace_back("client_id", client);
      form.emplace_back("client_secret", text_member(account, "client_secret"));
    } else if (text_member(account, "type").starts_with("external") && !client.empty()) {
      request.headers.push_back("Authorization: Basic " +
                                net::base64(client + ":" + text_member(account, "client_secret")));
    }
    request.body = net::encode_query(std::move(form));
    return ask_for_json(io_, "Google's token service", std::move(request), secret);
  }

  Result<Token> of_key(const json::value& account) {
    const std::string email = text_member(account, "client_email");
    const json::object header{
        {"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_member(account, "private_key_id")}};
    const Time now = current_time();
    const json::object claims{{"iss", email},
                              {"scope", scope},
                              {"aud", token_url(account)},
                              {"iat", seconds_of(now)},
                              {"exp", seconds_of(now + 1h)}};
    const std::string unsigned_part =
        net::base64_url(json::serialize(header)) + "." + net::base64_url(json::serialize(claims));
    const auto signature = net::sign_rs256(text_member(account, "private_key"), unsigned_part);
    if (email.empty() || !signature) {
      return email.empty()
                 ? fail("it has no `client_email`")
                 : fail("its `private_key` cannot be used: {}", signature.error().message);
    }
    const std::string assertion = unsigned_part + "." + net::base64_url(*signature);
    return token_in(grant(account,
                          {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                           {"assertion", assertion}},
                          assertion),
                    email);
  }

  Result<Token> of_user(const json::value& account) {
    const std::string refresh_token = text_member(account, "refresh_token");
    if (refresh_token.empty()) {
      return fail("it has no `refresh_token`");
    }
    auto reply = grant(account, {{"grant_type", "refresh_token"}, {"refresh_token", refresh_token}},
                       refresh_token);
    if (!reply && !reply.error().may_pass) {
      reply.error().message += "; `gcloud auth application-default login` may help";
    }
    return token_in(reply, reply ? user_of(*reply, account) : "");
  }

  Result<Token> of_federation(const json::value& account) {
    const auto subject = subject_token(io_, account);
    if (!subject) {
      return std::unexpected(subject.error());
    }
    const std::string project = text_member(account, "workforce_pool_user_project");
    const bool names_project = !project.empty() && text_member(account, "client_id").empty();
    return token_in(
        grant(account,
              {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
               {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
               {"audience", text_member(account, "audience")},
               {"scope", scope},
               {"subject_token", *subject},
               {"subject_token_type", text_member(account, "subject_token_type")},
               {"options", names_project
                               ? url_encode(json::serialize(json::object{{"userProject", project}}))
                               : ""}},
              *subject),
        text_member(account, "audience"));
  }

  net::Io& io_;
};

}  // namespace

std::string usual_credentials_file() {
  const std::string login =
      first_of({setting("CLOUDSDK_CONFIG"), setting("HOME") + "/.config/gcloud"}) +
      "/application_default_credentials.json";
  return first_of(
      {setting("GOOGLE_APPLICATION_CREDENTIALS"), ::access(login.c_str(), F_OK) == 0 ? login : ""});
}

// gcloud's own value for BigQuery has the API's path on it.
std::string overridden_endpoint(std::string_view api) {
  const std::string url = setting("CLOUDSDK_API_ENDPOINT_OVERRIDES_" + upper_case(api));
  return url.substr(0, std::min(url.find("/bigquery/v2"), url.find_last_not_of('/') + 1));
}

std::string impersonated_by(const std::string& url) {
  const std::string last = url.substr(url.rfind('/') + 1);
  return last.substr(0, last.find(':'));
}

Result<Credentials> find_credentials(net::Io& io, const std::string& file,
                                     const std::string& impersonate) {
  const std::string path = first_of({file, usual_credentials_file()});
  const auto account = path.empty() ? json::value() : read_object(read_text(path), path);
  if (!account) {
    return std::unexpected(account.error());
  }
  Chain chain(io);
  auto token = path.empty() ? chain.of_metadata_server() : chain.of_account(*account);
  if (!token) {
    token.error().message.insert(0, path.empty()
                                        ? "no Google credentials: GOOGLE_APPLICATION_CREDENTIALS "
                                          "is not set, gcloud has no login, and "
                                        : path + ": ");
  } else if (!impersonate.empty()) {
    const std::string url = fmt::format(
        "{}/v1/projects/-/serviceAccounts/{}:generateAccessToken",
        first_of({overridden_endpoint("iamcredentials"), "https://iamcredentials.googleapis.com"}),
        impersonate);
    token = chain.impersonate(std::move(token),
                              json::object{{"service_account_impersonation_url", url}});
  }
  if (!token) {
    return std::unexpected(token.error());
  }
  Credentials found{.principal = one_line(token->principal),
                    .source = first_of({path, "the metadata server"}),
                    .expires = token->expires};
  if (const std::string project = first_of(
          {setting("GOOGLE_CLOUD_QUOTA_PROJECT"), text_member(*account, "quota_project_id")});
      !project.empty()) {
    found.access.headers.push_back("X-Goog-User-Project: " + one_line(project));
  }
  const auto carried = found.carry("Authorization", "Bearer ", token->value);
  return carried ? Result<Credentials>(std::move(found)) : std::unexpected(carried.error());
}

}  // namespace moorage::drivers::gcp
