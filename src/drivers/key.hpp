#pragma once

// A key is `moorage-INSTALLATION-RANDOM`: lower-case letters, digits and hyphens, which every
// service takes as a token, a name or an id.

#include <string>
#include <string_view>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::drivers {

inline constexpr std::size_t key_length = 33;
inline constexpr std::size_t random_length = 16;

inline std::string key_prefix(std::string_view installation) {
  return fmt::format("moorage-{}-", installation);
}

/// Random, so that a store restored from a backup never gives one out again.
inline std::string new_key(std::string_view installation) {
  return key_prefix(installation) + random_token(random_length);
}

inline std::string prefix_of(std::string_view key) {
  return std::string(key.substr(0, key_length - random_length));
}

/// `name`, cut to leave room within `limit` bytes, and then the key.
inline std::string name_with_key(std::string_view name, std::string_view key, std::size_t limit) {
  return fmt::format("{}-{}", first_bytes(name, limit - key.size() - 1), key);
}

inline std::string key_at_end(std::string_view name) {
  return std::string(name.substr(name.size() - std::min(name.size(), key_length)));
}

}  // namespace moorage::drivers
