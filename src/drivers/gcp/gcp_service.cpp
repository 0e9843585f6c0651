#include "drivers/gcp/gcp_service.hpp"

#include <algorithm>

#include "base/system.hpp"
#include "drivers/gcp/credentials.hpp"

namespace moorage::drivers::gcp {
namespace {

Keyring* keyring_for(const Link& link) {
  const std::string file = text_member(link.target, "credentials");
  const std::string impersonate = text_member(link.target, "impersonate");
  if (member(link.target, "is_emulated") == true && file.empty() &&
      usual_credentials_file().empty()) {
    return nullptr;
  }
  const auto source = [&io = link.node.io, file, impersonate] {
    return find_credentials(io, file, impersonate);
  };
  return &link.node.keyrings
              .try_emplace(fmt::format("gcp {} {}", impersonate, file), link.node.io, source)
              .first->second;
}

std::string usual_project(const std::string& file) {
  const std::string path = first_of({file, usual_credentials_file()});
  const json::value account = read_object(read_text(path), path).value_or(json::value());
  return first_of({setting("GOOGLE_CLOUD_PROJECT"), setting("CLOUDSDK_CORE_PROJECT"),
                   text_member(account, "project_id"), text_member(account, "quota_project_id")});
}

}  // namespace

constexpr Vendor vendor{"gcp", "project credentials impersonate", [] {
                          return !usual_credentials_file().empty() || !usual_project("").empty();
                        }};

Place::Place(const json::value& target, const json::value& request)
    : project(first_of({text_member(request, "projectId"), text_member(target, "project")})),
      location(first_of({text_member(request, "location"), text_member(request, "region"),
                         text_member(target, "region")})) {}

bool Place::is_well_formed() const {
  return std::ranges::all_of(location, [](char c) { return is_ascii_alnum(c) || c == '-'; });
}

Result<json::object> locate(std::string_view api, const Connection& connection) {
  json::object target;
  const auto keep = [&](const char* name, const std::string& value) {
    if (!value.empty()) {
      target[name] = value;
    }
  };
  keep("project", first_of({connection["project"], usual_project(connection["credentials"])}));
  for (const char* name : {"region", "credentials", "impersonate"}) {
    keep(name, connection[name]);
  }
  std::string endpoint = first_of({connection["endpoint"], overridden_endpoint(api)});
  if (const std::string emulator = setting("BIGQUERY_EMULATOR_HOST");
      api == "bigquery" && connection["endpoint"].empty() && !emulator.empty()) {
    endpoint = emulator.contains("://") ? emulator : "http://" + emulator;
    target["is_emulated"] = true;
  }
  const auto url = endpoint.empty() ? endpoint : net::base_url(endpoint);
  if (!url) {
    return std::unexpected(url.error());
  }
  keep("endpoint", *url);
  return target;
}

GcpService::GcpService(const Link& link, const Facts& facts)
    : WebRemote(link, facts, keyring_for(link)), target_(link.target) {}

Result<std::string> GcpService::identify() {
  if (keyring() == nullptr) {
    return "nobody, to the emulator";
  }
  return fmt::format("{}, from {}", keyring()->principal(), keyring()->current()->source);
}

Page<json::object> GcpService::places(const std::string& /*page*/) {
  return lack_of(place({}), "") ? Page<json::object>{} : Page<json::object>{.items = {{}}};
}

std::optional<Answer> GcpService::lack_of(const Place& place, std::string_view field) {
  if (place.project.empty()) {
    return Answer::refused(
        "no Google Cloud project: give `projectId`, or `project` in the connection, or set "
        "GOOGLE_CLOUD_PROJECT");
  }
  if (!field.empty() && place.location.empty()) {
    return Answer::refused(
        fmt::format("no region: give `{}`, or `region` in the connection", field));
  }
  if (!place.is_well_formed()) {
    return Answer::refused(
        fmt::format("`{}` is not a Google Cloud location", one_line(place.location)));
  }
  return std::nullopt;
}

Page<Listed> GcpService::whole(Page<Listed> page, const json::array& unreachable) {
  if (!unreachable.empty()) {
    page.trouble = Answer::in_doubt("the list leaves out " + json::serialize(unreachable));
  }
  return page;
}

Complaint GcpService::read_complaint(const net::HttpResponse& response,
                                     const json::value& body) const {
  const std::string status = text_at(body, "/error/status");
  const std::string reason = text_at(body, "/error/errors/0/reason");
  return {
      .name = first_of({status, reason}),
      .message = text_at(body, "/error/message"),
      .is_absent = response.status == 404 && member(body, "error").is_object(),
      .is_temporary = status == "RESOURCE_EXHAUSTED" ||
                      is_among(reason, "rateLimitExceeded userRateLimitExceeded quotaExceeded")};
}

std::string console_page(std::string_view path, net::Parameters query) {
  return net::with_query(fmt::format("https://console.cloud.google.com/{}", path),
                         std::move(query));
}

}  // namespace moorage::drivers::gcp
