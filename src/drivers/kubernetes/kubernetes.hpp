#pragma once

#include "drivers/driver.hpp"

namespace moorage::drivers::kubernetes {

extern const Vendor vendor;
extern const Driver driver;

}  // namespace moorage::drivers::kubernetes
