#include "drivers/aws/settings.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "net/url.hpp"

namespace moorage::drivers::aws {
namespace {

std::string config_path() {
  return user_path(first_of({setting("AWS_CONFIG_FILE"), "~/.aws/config"}));
}

bool is_heading_of(std::string_view line, std::string_view kind, std::string_view name) {
  std::string_view heading = trim(line.substr(1, line.find(']') - 1));
  if (!heading.starts_with(kind)) {
    return false;
  }
  heading = trim(heading.substr(kind.size()));
  return heading == name || heading == fmt::format("\"{}\"", name);
}

}  // namespace

Profile::Profile(const std::string& name)
    : name_(first_of({name, setting("AWS_PROFILE"), setting("AWS_DEFAULT_PROFILE"), "default"})) {
  read(user_path(first_of({setting("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"})), "");
  read(config_path(), "profile");
  if (name_ == "default") {
    read(config_path(), "");
  }
}

Profile Profile::section(std::string_view kind, std::string_view name) {
  Profile section;
  section.name_ = name;
  section.read(config_path(), kind);
  return section;
}

void Profile::read(const std::string& path, std::string_view kind) {
  const std::string text = read_text(path).value_or("");
  decltype(values_) values;
  bool is_inside = false;
  std::string outer;
  std::ptrdiff_t outer_indent = 0;
  for (const auto line : split(text, '\n')) {
    const auto content = trim(line);
    if (content.starts_with('[')) {
      is_inside = is_heading_of(content, kind, name_);
      exists_ |= is_inside;
      outer.clear();
    } else if (is_inside && content.contains('=') && !content.starts_with('#') &&
               !content.starts_with(';')) {
      const std::string key = lower_case(trim(content.substr(0, content.find('='))));
      const auto value = trim(content.substr(content.find('=') + 1));
      const auto indent = content.begin() - line.begin();
      const bool is_nested = !outer.empty() && indent > outer_indent;
      values[is_nested ? fmt::format("{}.{}", outer, key) : key] = value;
      if (!is_nested) {
        outer = value.empty() ? key : "";
        outer_indent = indent;
      }
    }
  }
  values_.merge(values);
}

std::string Profile::operator[](std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() ? found->second : "";
}

Result<std::string> Profile::endpoint(const ServiceName& service, std::string_view region) const {
  const Profile& self = *this;
  const bool is_ignored = lower_case(first_of({setting("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                                               self["ignore_configured_endpoint_urls"]})) == "true";
  const std::string configured =
      first_of({setting("AWS_ENDPOINT_URL_" + upper_case(service.id)), setting("AWS_ENDPOINT_URL"),
                section("services", self["services"])[fmt::format("{}.endpoint_url", service.id)],
                self["endpoint_url"]});
  return net::base_url(configured.empty() || is_ignored
                           ? fmt::format("https://{}.{}.amazonaws.com{}", service.prefix, region,
                                         region.starts_with("cn-") ? ".cn" : "")
                           : configured);
}

std::string Profile::ca_bundle() const {
  return user_path(first_of({setting("AWS_CA_BUNDLE"), (*this)["ca_bundle"]}));
}

}  // namespace moorage::drivers::aws
