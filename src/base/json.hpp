#pragma once

// Boost.JSON is heavy: include this from source files only, and `json_fwd.hpp` from headers.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/json_fwd.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace moorage {

Result<json::value> parse_json(std::string_view text);
/// Parses an object that moorage itself wrote. Anything else is damage, and a `Fault`.
json::object stored_object(std::string_view text);

/// Members of a reply that may have any shape: what is missing or of another kind reads as empty.
const json::value& member(const json::value& object, std::string_view key);
std::string text_member(const json::value& object, std::string_view key);
std::string text_member(const json::object& object, std::string_view key);
const json::array& array_member(const json::value& object, std::string_view key);
std::optional<double> number_member(const json::value& object, std::string_view key);

/// The same, by JSON Pointer. Here a number reads as text too, and digits as a number.
const json::value& value_at(const json::value& root, std::string_view pointer);
std::string text_at(const json::value& root, std::string_view pointer);
const json::array& array_at(const json::value& root, std::string_view pointer);
const json::object& object_at(const json::value& root, std::string_view pointer);
std::optional<double> number_at(const json::value& root, std::string_view pointer);
/// From RFC 3339, or seconds since the epoch.
std::optional<Time> time_at(const json::value& root, std::string_view pointer);

/// A member to fill in, which is made an object if it is not one.
json::object& inner_object(json::object& object, std::string_view key);

json::value text_or_null(std::string_view text);
json::value time_or_null(const std::optional<Time>& time);

/// A string as it is, and anything else as JSON.
std::string plain_text(const json::value& value);

}  // namespace moorage
