#include "drivers/aws/aws_service.hpp"

#include <algorithm>

#include "base/system.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr std::string_view throttles =
    "Throttling ThrottlingException ThrottledException RequestThrottledException "
    "TooManyRequestsException RequestLimitExceeded LimitExceededException";

Identity identity_of(const json::value& target) {
  return {text_member(target, "profile"), member(target, "is_named") == true,
          text_member(target, "region")};
}

Keyring& keyring_for(const Link& link) {
  const Identity identity = identity_of(link.target);
  const std::string name =
      fmt::format("aws {} {} {}", identity.is_named, identity.region, identity.profile);
  return link.node.keyrings
      .try_emplace(name, link.node.io, credential_source(link.node.io, identity))
      .first->second;
}

std::string usual_region(const Profile& profile) {
  return first_of({setting("AWS_REGION"), setting("AWS_DEFAULT_REGION"), profile["region"]});
}

}  // namespace

constexpr Vendor vendor{"aws", "profile", [] { return !usual_region(Profile("")).empty(); }};

Result<json::object> locate(const ServiceName& service, const Connection& connection) {
  const bool is_named = !connection["profile"].empty();
  const Profile profile(connection["profile"]);
  // A connection that names a profile means that profile's region, whatever the shell has.
  const std::string region =
      first_of({connection["region"], is_named ? profile["region"] : "", usual_region(profile)});
  if (region.empty()) {
    return is_named && !profile.exists() ? fail("there is no AWS profile `{}`", profile.name())
                                         : fail(
                                               "no AWS region: set AWS_REGION, or `region` in the "
                                               "connection or in the profile `{}`",
                                               profile.name());
  }
  if (!std::ranges::all_of(region, [](char c) { return is_ascii_alnum(c) || c == '-'; })) {
    return fail("`{}` is not an AWS region", one_line(region));
  }
  const auto endpoint = connection["endpoint"].empty() ? profile.endpoint(service, region)
                                                       : net::base_url(connection["endpoint"]);
  if (!endpoint) {
    return std::unexpected(endpoint.error());
  }
  json::object target{{"endpoint", *endpoint}, {"region", region}};
  if (is_named || (profile.name() != "default" && setting("AWS_ACCESS_KEY_ID").empty())) {
    target["profile"] = profile.name();
    target["is_named"] = is_named;
  }
  return target;
}

AwsService::AwsService(const Link& link, const Api& api, const Facts& facts)
    : WebRemote(link, facts, &keyring_for(link)), api_(api), identity_(identity_of(link.target)) {}

Result<std::string> AwsService::identify() {
  const Credentials credentials = *keyring()->current();
  const auto arn = caller_arn(node().io, credentials, identity_);
  return arn ? fmt::format("{}, from {}", *arn, credentials.source) : arn;
}

Reply AwsService::invoke(std::string_view operation, json::object request) {
  for (auto* entry = request.begin(); entry != request.end();) {
    entry = entry->value() == "" ? request.erase(entry) : entry + 1;
  }
  return invoke(operation, request, {});
}

Reply AwsService::invoke(std::string_view operation, const json::object& request, Time deadline) {
  return send({.method = "POST",
               .url = "/",
               .headers = {"Content-Type: application/x-amz-json-1.1",
                           fmt::format("X-Amz-Target: {}.{}", api_.target, operation)},
               .body = json::serialize(request),
               .deadline = deadline});
}

void AwsService::finish(net::HttpRequest& request) const {
  request.signing_scope = fmt::format("aws:amz:{}:{}", identity_.region, api_.name.prefix);
}

Complaint AwsService::read_complaint(const net::HttpResponse& response,
                                     const json::value& body) const {
  // From `namespace#Name:uri`, in a header or the body.
  const auto header = response.headers.find("x-amzn-errortype");
  std::string name = first_of(
      {header != response.headers.end() ? header->second : "", text_member(body, "__type")});
  name = name.substr(0, name.find(':'));
  name = name.substr(name.rfind('#') + 1);
  return {.name = name,
          .message = first_of({text_member(body, "message"), text_member(body, "Message")}),
          .is_absent = is_among(name, "ResourceNotFoundException EntityNotFoundException"),
          .is_temporary = is_among(name, throttles) || is_among(name, api_.capacity_errors),
          .is_timeout = name.contains("Timeout"),
          .blames_credentials = name == "AccessDeniedException",
          .wants_new_credentials =
              is_among(name, "UnrecognizedClientException InvalidSignatureException"),
          .says_expired = name.starts_with("ExpiredToken")};
}

std::string console_page(const json::value& target, std::string_view service,
                         std::string_view fragment) {
  const std::string region = text_member(target, "region");
  std::string_view host = region.starts_with("cn-") ? "amazonaws.cn" : "aws.amazon.com";
  host = region.starts_with("us-gov-") ? "amazonaws-us-gov.com" : host;
  return fmt::format("https://console.{}/{}/home?region={}#{}", host, service, region, fragment);
}

std::string query_time(Time time) {
  return time == Time{} ? "" : format_time(std::chrono::floor<std::chrono::seconds>(time));
}

// The page itself must show the order: stopping early in any other could miss the job.
bool has_passed(const json::array& items, std::string_view pointer, Time since) {
  std::vector<Time> times;
  for (const json::value& item : items) {
    times.push_back(time_at(item, pointer).value_or(never));
  }
  return !times.empty() && times.front() > times.back() && times.back() < since &&
         std::ranges::is_sorted(times, std::greater());
}

std::int64_t minutes(Duration timeout, std::int64_t most) {
  return std::min(std::chrono::ceil<std::chrono::minutes>(timeout).count(), most);
}

Shape configurations_shape(int levels) {
  return Shape::list(Shape::object(
      required("classification") + text_maps("properties") +
      fields("configurations", levels > 1 ? configurations_shape(levels - 1) : Shape::any())));
}

}  // namespace moorage::drivers::aws
