#include "drivers/aws/settings.hpp"

#include <algorithm>
#include <map>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::drivers::aws {
namespace {

/// A key that is nested under another reads `outer.inner`.
using Section = std::map<std::string, std::string, std::less<>>;

std::string variable(const std::string& name) {
  return std::string(trim(environment_variable(name).value_or("")));
}

std::string first_of(std::initializer_list<std::string> candidates) {
  const auto* found =
      std::ranges::find_if(candidates, [](const std::string& text) { return !text.empty(); });
  return found != candidates.end() ? *found : "";
}

Section read_section(const std::string& path, const Words& headings) {
  const std::string text = read_file(path, std::size_t{16} << 20).value_or("");
  Section section;
  bool is_inside = false;
  std::string outer;
  for (const auto line :
       split(std::string_view(text).substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0), '\n')) {
    const auto content = trim(line);
    if (content.starts_with('[')) {
      is_inside = std::ranges::count(headings, trim(content.substr(1, content.find(']') - 1))) > 0;
      outer.clear();
    } else if (is_inside && content.contains('=') && !content.starts_with('#') &&
               !content.starts_with(';')) {
      const std::string key = lower_case(trim(content.substr(0, content.find('='))));
      const auto value = trim(content.substr(content.find('=') + 1));
      const bool is_nested = !outer.empty() && content.begin() != line.begin();
      section[is_nested ? fmt::format("{}.{}", outer, key) : key] = value;
      if (!is_nested) {
        outer = value.empty() ? key : "";
      }
    }
  }
  return section;
}

std::string config_path() {
  return first_of({variable("AWS_CONFIG_FILE"), variable("HOME") + "/.aws/config"});
}

std::string profile_in_use(const std::string& named) {
  return first_of({named, variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"});
}

Section read_profile(const std::string& name) {
  const std::string heading = "profile " + name;
  Section profile = read_section(
      first_of({variable("AWS_SHARED_CREDENTIALS_FILE"), variable("HOME") + "/.aws/credentials"}),
      {name});
  profile.merge(
      read_section(config_path(), name == "default" ? Words{name, heading} : Words{heading}));
  return profile;
}

bool environment_has_keys() { return !variable("AWS_ACCESS_KEY_ID").empty(); }

std::string configured_endpoint(const ServiceName& service, Section& profile) {
  if (lower_case(first_of({variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                           profile["ignore_configured_endpoint_urls"]})) == "true") {
    return {};
  }
  const std::string heading = "services " + profile["services"];
  return first_of(
      {variable("AWS_ENDPOINT_URL_" + upper_case(service.id)), variable("AWS_ENDPOINT_URL"),
       read_section(config_path(), {heading})[fmt::format("{}.endpoint_url", service.id)],
       profile["endpoint_url"]});
}

}  // namespace

Result<Location> locate(const ServiceName& service, const Connection& connection) {
  const std::string name = profile_in_use(connection.profile);
  Section profile = read_profile(name);
  Location location{
      .endpoint = first_of({connection.endpoint, configured_endpoint(service, profile)}),
      // A connection that names a profile means that profile's region, whatever the shell has.
      .region =
          first_of({connection.region, connection.profile.empty() ? "" : profile["region"],
                    variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile["region"]}),
      .profile = connection.profile.empty() && environment_has_keys() ? "" : name,
  };
  if (location.region.empty()) {
    return fail(
        "no AWS region: set AWS_REGION, or `region` in the connection or in the profile `{}`",
        name);
  }
  if (!std::ranges::all_of(location.region, [](char c) { return is_ascii_alnum(c) || c == '-'; })) {
    return fail("`{}` is not an AWS region", one_line(location.region));
  }
  if (location.endpoint.empty()) {
    location.endpoint =
        fmt::format("https://{}.{}.amazonaws.com{}", service.prefix, location.region,
                    location.region.starts_with("cn-") ? ".cn" : "");
  }
  if (!location.endpoint.starts_with("https://") && !location.endpoint.starts_with("http://")) {
    return fail("the endpoint `{}` must start with https:// or http://",
                one_line(location.endpoint));
  }
  location.endpoint.erase(location.endpoint.find_last_not_of('/') + 1);
  return location;
}

Result<Credentials> read_credentials(const std::string& profile) {
  if (profile.empty() && environment_has_keys()) {
    Credentials keys{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                     one_line(variable("AWS_SESSION_TOKEN"), 65536)};
    return keys.secret_key.empty()
               ? fail("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")
               : Result<Credentials>(keys);
  }
  const std::string name = profile_in_use(profile);
  Section settings = read_profile(name);
  if (settings.empty()) {
    return fail("no AWS credentials: AWS_ACCESS_KEY_ID is not set, and there is no profile `{}`",
                name);
  }
  // Keys beside a role are only for assuming it: signing with them would be acting as someone else.
  if (!settings.contains("role_arn") && !settings["aws_access_key_id"].empty() &&
      !settings["aws_secret_access_key"].empty()) {
    return Credentials{settings["aws_access_key_id"], settings["aws_secret_access_key"],
                       settings["aws_session_token"]};
  }
  return fail(
      "no AWS credentials: the profile `{0}` has no keys of its own. For a role or SSO, run "
      "`eval \"$(aws configure export-credentials --profile {0} --format env)\"` first{1}",
      name, profile.empty() ? "" : ", and name no profile in the connection");
}

std::string ca_bundle(const std::string& profile) {
  return first_of({variable("AWS_CA_BUNDLE"), read_profile(profile_in_use(profile))["ca_bundle"]});
}

}  // namespace moorage::drivers::aws
