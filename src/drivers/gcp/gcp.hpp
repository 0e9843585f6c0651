#pragma once

#include "drivers/driver.hpp"

namespace moorage::drivers::gcp {

extern const Vendor vendor;

extern const Driver bigquery;
extern const Driver dataflow;
extern const Driver dataproc;
extern const Driver dataproc_batch;

}  // namespace moorage::drivers::gcp
