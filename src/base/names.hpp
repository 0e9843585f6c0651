#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

namespace moorage {

/// An enum gets names by declaring, beside itself, `names_of(Enum)`: an array in its own order.
template <class Enum>
concept Named = std::is_enum_v<Enum> && requires(Enum value) { names_of(value); };

template <Named Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <Named Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  constexpr auto names = names_of(Enum{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names.at(index) == name) {
      return static_cast<Enum>(index);
    }
  }
  return std::nullopt;
}

}  // namespace moorage
