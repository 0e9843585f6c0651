#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/json_fwd.hpp"
#include "base/result.hpp"

namespace moorage::flow {

/// The types of parameters, casts and request fields.
enum class ValueType : std::uint8_t {
  string,
  integer,
  number,
  boolean,
  date,
  datetime,
  identifier,
  path,
  choice,
  list,
  object,
};
constexpr auto names_of(ValueType /*tag*/) {
  return std::to_array<std::string_view>({"string", "integer", "number", "boolean", "date",
                                          "datetime", "identifier", "path", "choice", "list",
                                          "object"});
}

/// Whether a value of this type could change the meaning of a script or of SQL around it.
constexpr bool can_carry_code(ValueType type) {
  return type == ValueType::string || type == ValueType::list || type == ValueType::object;
}

/// The value as that type, read from text where need be, or the reason why it is not one.
Result<json::value> convert(const json::value& value, ValueType type);

std::optional<bool> parse_boolean(std::string_view text);
bool is_safe_path(std::string_view text);

}  // namespace moorage::flow
