#pragma once

// The drivers whose four verbs the user supplies.

#include "drivers/driver.hpp"

namespace moorage::drivers::custom {

extern const Driver http;
extern const Driver plugin;

}  // namespace moorage::drivers::custom
