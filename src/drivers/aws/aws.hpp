#pragma once

#include "drivers/driver.hpp"

namespace moorage::drivers::aws {

extern const Vendor vendor;

extern const Driver athena;
extern const Driver emr_eks;
extern const Driver emr_serverless;
extern const Driver emr_step;
extern const Driver glue;
extern const Driver redshift;

}  // namespace moorage::drivers::aws
