#pragma once

// What `http` and `plugin` share: the user says what the service guarantees.

#include "drivers/custom/custom.hpp"
#include "drivers/remote.hpp"

namespace moorage::drivers::custom {

flow::Fields common_fields();
/// A target that holds the request's terms, so that they last as long as the job.
Result<json::object> declare(const json::value& request, core::Guard usual_guard);
Facts declared_facts(const json::value& target);

/// Puts the job's key and id where the author wrote `job.key` and `job.id`.
json::value filled(json::value value, std::string_view key, std::string_view id);
/// Whether `job.NAME` is written anywhere in `value`.
bool mentions(const json::value& value, std::string_view name);

std::string console(const json::value& target, const json::value& request, const core::Job& job);

}  // namespace moorage::drivers::custom
