#include "net/url.hpp"

#include <algorithm>
#include <memory>

#include <curl/curl.h>

#include "base/text.hpp"

namespace moorage::net {
namespace {

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string adopt(char* text) {
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return owned ? owned.get() : "";
}

Url parse(const std::string& text) {
  Url url(curl_url(), curl_url_cleanup);
  curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0);
  return url;
}

std::string part_of(const Url& url, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(url.get(), part, &text, 0);
  return adopt(text);
}

}  // namespace

void add_each(Parameters& parameters, std::string_view name, std::string_view values) {
  for (const auto value : split(values, ' ')) {
    parameters.emplace_back(name, value);
  }
}

std::string encode_query(Parameters parameters, bool keeps_empty) {
  std::ranges::sort(parameters);
  std::vector<std::string> pairs;
  for (const auto& [name, value] : parameters) {
    if (keeps_empty || !value.empty()) {
      pairs.push_back(url_encode(name) + "=" + url_encode(value));
    }
  }
  return join(pairs, "&");
}

std::string with_query(std::string_view url, Parameters parameters, bool keeps_empty) {
  const std::string query = encode_query(std::move(parameters), keeps_empty);
  return query.empty() ? std::string(url)
                       : fmt::format("{}{}{}", url, url.contains('?') ? '&' : '?', query);
}

Result<std::string> base_url(std::string_view url) {
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    return fail("the endpoint must start with https:// or http://, and not with `{}`",
                one_line(url.substr(0, url.find_first_of(": ")), 60));
  }
  if (!part_of(parse(std::string(url)), CURLUPART_USER).empty()) {
    return fail(
        "an endpoint is stored, so it may not hold a user and password; send them in a header");
  }
  if (host_of(std::string(url)).empty()) {
    return fail("the endpoint `{}` is not a URL", one_line(url));
  }
  return std::string(url.substr(0, url.find_last_not_of('/') + 1));
}

std::string host_of(const std::string& url) { return part_of(parse(url), CURLUPART_HOST); }

std::string with_host(const std::string& url, const std::string& host) {
  const Url parsed = parse(url);
  curl_url_set(parsed.get(), CURLUPART_HOST, host.c_str(), 0);
  return part_of(parsed, CURLUPART_URL);
}

Result<std::string> header_line(std::string_view name, std::string_view value) {
  value = trim(value);
  if (name.empty() || !std::ranges::all_of(name, [](char c) { return c > ' ' && c != ':'; })) {
    return fail("`{}` cannot be a header's name", one_line(name));
  }
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' && c != '\t'; })) {
    return fail("the value for the header {} holds a line break or a control character", name);
  }
  return fmt::format("{}: {}", name, value);
}

}  // namespace moorage::net
