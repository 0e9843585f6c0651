#pragma once

// Google's application default credentials.

#include <string>

#include "drivers/keyring.hpp"

namespace moorage::drivers::gcp {

/// The file that is meant when none is named. Empty if there is none.
std::string usual_credentials_file();
/// An API's scheme and host, where gcloud's variable for it gives one.
std::string overridden_endpoint(std::string_view api);

/// The service account in a URL that ends `/ACCOUNT:generateAccessToken`.
std::string impersonated_by(const std::string& url);

// These run on a fiber.

/// `file` and `impersonate` may be empty.
Result<Credentials> find_credentials(net::Io& io, const std::string& file,
                                     const std::string& impersonate);
/// What an `external_account` exchanges for a token of Google's.
Result<std::string> subject_token(net::Io& io, const json::value& account);

}  // namespace moorage::drivers::gcp
