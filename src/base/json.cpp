#include "base/json.hpp"

#include <cmath>

#include "base/text.hpp"

namespace moorage {

namespace {

constexpr std::size_t deepest = 128;
/// What we store may have the deepest outside value within the deepest of a flow's own.
constexpr std::size_t deepest_stored = 1024;

Result<json::value> parse(std::string_view text, std::size_t depth) {
  json::parse_options options;
  options.max_depth = depth;
  // File names, arguments and outputs are bytes, and must come back as they went in.
  options.allow_invalid_utf8 = true;
  json::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error) {
    return fail("not JSON ({})", error.message());
  }
  return value;
}

}  // namespace

Result<json::value> parse_json(std::string_view text) { return parse(text, deepest); }

json::object stored_object(std::string_view text) {
  auto value = parse(text, deepest_stored);
  if (!value || !value->is_object()) {
    throw Fault("the store is damaged: a record is not the JSON that was written");
  }
  return std::move(value->get_object());
}

const json::value& member(const json::value& object, std::string_view key) {
  static const json::value nothing;
  const auto* found = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return found != nullptr ? *found : nothing;
}

std::string text_member(const json::value& object, std::string_view key) {
  const auto* text = member(object, key).if_string();
  return text != nullptr ? std::string(*text) : std::string();
}

std::string text_member(const json::object& object, std::string_view key) {
  const auto* found = object.if_contains(key);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : std::string();
}

const json::array& array_member(const json::value& object, std::string_view key) {
  static const json::array nothing;
  const auto* array = member(object, key).if_array();
  return array != nullptr ? *array : nothing;
}

std::optional<double> number_member(const json::value& object, std::string_view key) {
  const auto& value = member(object, key);
  return value.is_number() ? std::optional(value.to_number<double>()) : std::nullopt;
}

const json::value& value_at(const json::value& root, std::string_view pointer) {
  static const json::value nothing;
  json::error_code absent;
  const json::value* found = root.find_pointer(pointer, absent);
  return found != nullptr ? *found : nothing;
}

std::string text_at(const json::value& root, std::string_view pointer) {
  const json::value& value = value_at(root, pointer);
  return value.is_null() ? "" : plain_text(value);
}

const json::array& array_at(const json::value& root, std::string_view pointer) {
  static const json::array nothing;
  const auto* array = value_at(root, pointer).if_array();
  return array != nullptr ? *array : nothing;
}

const json::object& object_at(const json::value& root, std::string_view pointer) {
  static const json::object nothing;
  const auto* object = value_at(root, pointer).if_object();
  return object != nullptr ? *object : nothing;
}

std::optional<double> number_at(const json::value& root, std::string_view pointer) {
  return parse_number<double>(text_at(root, pointer));
}

std::optional<Time> time_at(const json::value& root, std::string_view pointer) {
  constexpr double latest_second = 1e14;
  if (const auto seconds = number_at(root, pointer); seconds >= 0 && seconds < latest_second) {
    return Time(Duration(std::llround(*seconds * 1000)));
  }
  return parse_time(text_at(root, pointer));
}

json::object& inner_object(json::object& object, std::string_view key) {
  json::value& inner = object[key];
  return inner.is_object() ? inner.get_object() : inner.emplace_object();
}

json::value text_or_null(std::string_view text) {
  return text.empty() ? json::value() : json::value(text);
}

json::value time_or_null(const std::optional<Time>& time) {
  return text_or_null(time ? format_time(*time) : "");
}

std::string plain_text(const json::value& value) {
  if (value.is_string()) {
    return std::string(value.get_string());
  }
  // Boost.JSON would print 1.5 as 1.5E0.
  return value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
}

}  // namespace moorage
