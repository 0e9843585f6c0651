#include "drivers/aws/aws_service.hpp"

#include <algorithm>

#include "base/secrets.hpp"

namespace moorage::drivers::aws {
namespace {

/// Keys in a profile may be replaced while a long job runs.
constexpr Duration credentials_life = 5s;

bool is_one_of(std::string_view name, const Words& names) {
  return std::ranges::count(names, name) > 0;
}

bool is_temporary(std::string_view error) {
  static const Words names{"Throttling",
                           "ThrottlingException",
                           "ThrottledException",
                           "RequestThrottledException",
                           "TooManyRequestsException",
                           "RequestLimitExceeded",
                           "LimitExceededException",
                           "ExpiredToken",
                           "ExpiredTokenException"};
  return is_one_of(error, names);
}

bool blames_credentials(std::string_view error) {
  return error.starts_with("ExpiredToken") ||
         is_one_of(error, {"AccessDeniedException", "UnrecognizedClientException",
                           "InvalidSignatureException"});
}

/// From `namespace#Name:uri`, in the body or a header.
std::string error_name(const net::HttpResponse& response, const json::value& body) {
  const auto header = response.headers.find("x-amzn-errortype");
  std::string name = header != response.headers.end() ? header->second : "";
  name = name.empty() ? text_member(body, "__type") : name;
  name = name.substr(0, name.find(':'));
  return name.substr(name.rfind('#') + 1);
}

}  // namespace

Answer Reply::absent_or_trouble() const {
  if (error == "ResourceNotFoundException") {
    return {.kind = Answer::Kind::absent};
  }
  return trouble.value_or(Answer::in_doubt("the reply lacks the job's state"));
}

AwsService::AwsService(Link link, Facts facts)
    : link_(std::move(link)),
      facts_(std::move(facts)),
      ca_bundle_(ca_bundle(link_.location.profile)) {
  facts_.terms.settle = link_.connection.settle.value_or(facts_.terms.settle);
  facts_.terms.request_timeout =
      link_.connection.request_timeout.value_or(facts_.terms.request_timeout);
}

net::RateLimit AwsService::rate_limit(core::Verb verb) const {
  const auto& configured = link_.connection.rate_limits[verb];
  const Quota quota = configured ? Quota{*configured, *configured} : facts_.quotas[verb];
  return {quota.rate, quota.burst};
}

// Credentials change only here, so a call is signed by the principal that was recorded for it.
std::string AwsService::principal() {
  if (const Time now = current_time(); now >= credentials_read_ + credentials_life) {
    credentials_ = read_credentials(link_.location.profile);
    credentials_read_ = now;
  }
  return credentials_ ? credentials_->key_id : "nobody";
}

void AwsService::send(Operation operation, OnReply done, std::optional<Time> deadline) {
  if (!credentials_) {
    done({.trouble = Answer{.kind = Answer::Kind::refused,
                            .message = credentials_.error().message,
                            .is_denied = true}});
    return;
  }
  net::HttpRequest request{
      .method = std::move(operation.method),
      .url = link_.location.endpoint + operation.path,
      .body = std::move(operation.body),
      .deadline = deadline.value_or(current_time() + facts_.terms.request_timeout),
      .ca_bundle = ca_bundle_,
      .signing_scope = fmt::format("aws:amz:{}:{}", link_.location.region, link_.name.prefix),
      .key_id = credentials_->key_id,
      .secret_key = credentials_->secret_key,
  };
  if (!operation.target.empty()) {
    request.headers = {"Content-Type: application/x-amz-json-1.1",
                       "X-Amz-Target: " + operation.target};
  } else if (request.method == "POST") {
    request.headers = {"Content-Type: application/json"};
  }
  if (!credentials_->session_token.empty()) {
    request.headers.push_back("X-Amz-Security-Token: " + credentials_->session_token);
  }
  link_.http.send(
      std::move(request),
      [this, done = std::move(done)](const net::HttpResponse& response) { done(sort(response)); });
}

Reply AwsService::sort(const net::HttpResponse& response) const {
  if (response.status == 0) {
    return {.trouble = response.may_have_arrived ? Answer::in_doubt(response.error)
                                                 : Answer::try_later(response.error),
            .was_too_large = response.was_too_large};
  }
  json::value body = parse_json(response.body).value_or(json::value());
  const long status_class = response.status / 100;
  if (status_class == 2) {
    return body.is_object() ? Reply{.body = std::move(body)}
                            : Reply{.trouble = Answer::in_doubt(
                                        fmt::format("the reply is not JSON: `{}`", response.body))};
  }
  Reply reply{.error = error_name(response, body)};
  const std::string said = text_member(body, "message") + text_member(body, "Message");
  std::string message = fmt::format("{}HTTP {}: {}", reply.error.empty() ? "" : reply.error + ", ",
                                    response.status, said.empty() ? response.body : said);
  if (credentials_) {
    // A complaint about a signature quotes the headers that were signed.
    message = Secrets({{"token", credentials_->session_token}}).mask(message);
  }
  if (status_class == 4 && (response.status == 429 || is_temporary(reply.error) ||
                            is_one_of(reply.error, facts_.capacity_errors))) {
    reply.trouble = Answer::try_later(std::move(message));
  } else if (status_class == 4 && response.status != 408 && response.status < 460 &&
             !reply.error.contains("Timeout")) {
    reply.trouble = Answer::refused(std::move(message));
  } else {
    reply.trouble = Answer::in_doubt(std::move(message));
  }
  reply.trouble->is_denied =
      response.status == 401 || response.status == 403 || blames_credentials(reply.error);
  return reply;
}

Answer AwsService::accepted(const Reply& reply, std::string_view id_member) {
  const std::string id = text_member(reply.body, id_member);
  if (id.empty()) {
    return reply.trouble.value_or(Answer::in_doubt("the reply lacks the job's id"));
  }
  return Answer::seen({.handle = id, .remote_id = one_line(id)});
}

void AwsService::search(Operation page, Listing listing, std::function<void(Answer)> done) {
  send(std::move(page), [listing = std::move(listing), done = std::move(done)](const Reply& reply) {
    std::vector<core::Sighting> found;
    bool is_whole = member(reply.body, listing.items).is_array();
    for (const auto& item : array_member(reply.body, listing.items)) {
      if (const auto id = listing.match(item)) {
        is_whole &= !id->empty();
        found.push_back({.handle = *id, .remote_id = one_line(*id)});
      }
    }
    Answer answer = Answer::found(std::move(found));
    answer.next_page = text_member(reply.body, listing.next_token);
    done(is_whole ? std::move(answer)
                  : reply.trouble.value_or(Answer::in_doubt("the reply is not a list of jobs")));
  });
}

}  // namespace moorage::drivers::aws
