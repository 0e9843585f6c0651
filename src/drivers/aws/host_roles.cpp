// The roles that ECS, EKS and EC2 give to whatever runs on them.

#include <arpa/inet.h>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/aws/credentials.hpp"
#include "net/url.hpp"

namespace moorage::drivers::aws {
namespace {

/// Off EC2 nothing answers, and everyone without credentials would wait this long to hear so.
constexpr Duration instance_patience = 2s;

/// Only these may be sent the container's token in the clear.
bool is_local(const std::string& host) {
  in_addr address{};
  return is_among(host, "localhost [::1] 169.254.170.2 169.254.170.23 [fd00:ec2::23]") ||
         (host.starts_with("127.") && ::inet_pton(AF_INET, host.c_str(), &address) == 1);
}

}  // namespace

bool has_container_role() {
  return !setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").empty() ||
         !setting("AWS_CONTAINER_CREDENTIALS_FULL_URI").empty();
}

Result<Credentials> from_container(net::Io& io) {
  const std::string relative = setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  net::HttpRequest request{.url = relative.empty() ? setting("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                                   : "http://169.254.170.2" + relative,
                           .access = {.proxy = ""}};
  if (!request.url.starts_with("https://") && !is_local(net::host_of(request.url))) {
    return fail(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or on loopback or the container host's "
        "address");
  }
  const std::string file = setting("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const auto token = file.empty() ? setting("AWS_CONTAINER_AUTHORIZATION_TOKEN") : read_text(file);
  const auto header = token ? net::header_line("Authorization", *token) : token;
  if (!header) {
    return std::unexpected(header.error());
  }
  if (!token->empty()) {
    request.headers = {*header};
  }
  const auto reply =
      ask_for_json(io, "the container's credential service", std::move(request), *token);
  auto keys = read_keys(reply, "the container's role");
  if (keys && text_member(*reply, "RoleArn").starts_with("arn:")) {
    keys->principal = principal_of(one_line(text_member(*reply, "RoleArn")));
  }
  return keys;
}

Result<Credentials> from_instance(net::Io& io, const Profile& profile) {
  constexpr std::string_view name = "the instance's metadata service";
  if (lower_case(setting("AWS_EC2_METADATA_DISABLED")) == "true") {
    return fail("{} is turned off", name);
  }
  const bool is_ipv6 =
      lower_case(first_of({setting("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"),
                           profile["ec2_metadata_service_endpoint_mode"]})) == "ipv6";
  const auto endpoint = net::base_url(first_of(
      {setting("AWS_EC2_METADATA_SERVICE_ENDPOINT"), profile["ec2_metadata_service_endpoint"],
       is_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254"}));
  const auto token =
      endpoint ? ask(io, name,
                     {.method = "PUT",
                      .url = *endpoint + "/latest/api/token",
                      .headers = {"X-aws-ec2-metadata-token-ttl-seconds: 300", "Content-Length: 0"},
                      .deadline = current_time() + instance_patience,
                      .access = {.proxy = ""}})
               : endpoint;
  const auto header = token ? net::header_line("X-aws-ec2-metadata-token", *token) : token;
  if (!header) {
    return std::unexpected(header.error());
  }
  net::HttpRequest request{.url = *endpoint + "/latest/meta-data/iam/security-credentials/",
                           .headers = {*header},
                           .access = {.proxy = ""}};
  const auto role = ask(io, name, request, *token);
  if (!role) {
    return std::unexpected(role.error());
  }
  request.url += one_line(trim(*role));
  return read_keys(ask_for_json(io, name, std::move(request), *token), "the instance's role");
}

}  // namespace moorage::drivers::aws
