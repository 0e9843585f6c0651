#pragma once

#include <string_view>

#include "drivers/driver.hpp"

namespace moorage::drivers::postgres {

extern const Vendor vendor;
extern const Driver driver;

/// The argument that makes this program the client, which reads its order from standard input.
inline constexpr std::string_view client_command = "postgres-client";
/// Returns its exit code.
int be_client();

}  // namespace moorage::drivers::postgres
