#pragma once

// What a flow may ask of BigQuery, and the job's configuration that it makes.

#include "base/json_fwd.hpp"
#include "base/result.hpp"
#include "flow/shape.hpp"

namespace moorage::drivers::gcp {

flow::Usage bigquery_usage();
Result<json::object> bigquery_configuration(const json::value& request);

}  // namespace moorage::drivers::gcp
