#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "base/text.hpp"

namespace moorage::net {

using Parameters = std::vector<std::pair<std::string, std::string>>;

/// Repeats `name` for each of `values`, which have a space between each two.
void add_each(Parameters& parameters, std::string_view name, std::string_view values);

/// Sorted, as a signature needs, and without those that are empty. It serves for a form too.
std::string encode_query(Parameters parameters, bool keeps_empty = false);
std::string with_query(std::string_view url, Parameters parameters, bool keeps_empty = false);

/// An http or https URL that paths can be added to.
Result<std::string> base_url(std::string_view url);
/// Empty if it is no URL. An IPv6 address keeps its brackets.
std::string host_of(const std::string& url);
std::string with_host(const std::string& url, const std::string& host);
/// `Name: value`, unless either could be taken for more than that.
Result<std::string> header_line(std::string_view name, std::string_view value);

}  // namespace moorage::net
