#include "flow/value_type.hpp"

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace moorage::flow {
namespace {

constexpr std::size_t date_length = 10;

bool is_identifier(std::string_view text) {
  return std::ranges::all_of(split(text, '.'), [](std::string_view part) {
    return !part.empty() && std::isdigit(static_cast<unsigned char>(part.front())) == 0 &&
           std::ranges::all_of(part, [](char c) { return is_ascii_alnum(c) || c == '_'; });
  });
}

template <class T>
std::optional<json::value> as_value(const std::optional<T>& value) {
  return value ? std::optional<json::value>(*value) : std::nullopt;
}

std::optional<json::value> read_as(std::string_view text, ValueType type) {
  const auto text_if = [&](bool fits) {
    return fits ? std::optional<json::value>(text) : std::nullopt;
  };
  switch (type) {
    case ValueType::string:
    case ValueType::choice:
      return text_if(true);
    case ValueType::integer:
      return as_value(parse_number<std::int64_t>(trim(text)));
    case ValueType::number: {
      if (auto whole = read_as(text, ValueType::integer)) {
        return whole;
      }
      const auto number = parse_number<double>(trim(text));
      return number && std::isfinite(*number) ? as_value(number) : std::nullopt;
    }
    case ValueType::boolean:
      return as_value(parse_boolean(trim(text)));
    case ValueType::date:
      text = trim(text);
      return text_if(text.size() == date_length && parse_time(text));
    case ValueType::datetime: {
      const auto time = parse_time(trim(text));
      return time ? std::optional<json::value>(format_time(*time)) : std::nullopt;
    }
    case ValueType::identifier:
      return text_if(is_identifier(text));
    case ValueType::path:
      return text_if(is_safe_path(text));
    case ValueType::list:
    case ValueType::object: {
      auto value = parse_json(text);
      const bool fits = value && (type == ValueType::list ? value->is_array() : value->is_object());
      return fits ? std::optional(std::move(*value)) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::string_view description(ValueType type) {
  constexpr auto descriptions = std::to_array<std::string_view>({
      "a string",
      "an integer",
      "a number",
      "a boolean (true or false)",
      "a date such as 2027-01-31",
      "a datetime such as 2027-01-31T09:00:00Z",
      "an identifier (letters, digits and _, with dots between the parts)",
      "a path (letters, digits and _ - . / : = + @ , % with no `..` and no leading `-`)",
      "a choice",
      "a list, written as JSON",
      "an object, written as JSON",
  });
  return descriptions.at(static_cast<std::size_t>(type));
}

}  // namespace

Result<json::value> convert(const json::value& value, ValueType type) {
  if ((type == ValueType::list && value.is_array()) ||
      (type == ValueType::object && value.is_object())) {
    return value;
  }
  const std::string text = plain_text(value);
  if (auto converted = read_as(text, type)) {
    return std::move(*converted);
  }
  return fail("`{}` is not {}", one_line(text, 80), description(type));
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") {
    return true;
  }
  if (word == "false" || word == "no" || word == "off") {
    return false;
  }
  return std::nullopt;
}

bool is_safe_path(std::string_view text) {
  return !text.empty() && text.front() != '-' && std::ranges::all_of(text, is_inert) &&
         valid_utf8(text) == text && std::ranges::count(split(text, '/'), "..") == 0;
}

}  // namespace moorage::flow
