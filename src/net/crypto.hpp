#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace moorage::net {

std::string base64(std::string_view bytes);
/// With no padding, as JSON Web Tokens have it.
std::string base64_url(std::string_view bytes);
/// Reads either alphabet, with or without padding.
std::optional<std::string> from_base64(std::string_view text);
std::string hex(std::string_view bytes);

std::string sha1(std::string_view bytes);
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
Result<std::string> sign_rs256(std::string_view private_key_pem, std::string_view bytes);

}  // namespace moorage::net
