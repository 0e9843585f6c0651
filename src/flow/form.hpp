#pragma once

#include <memory>

#include "base/json_fwd.hpp"
#include "base/result.hpp"
#include "flow/scope.hpp"

namespace moorage::flow {

struct Form;
using FormPtr = std::shared_ptr<const Form>;

/// Fills in a form. Secrets come out as their references. `has_default` lets a missing output be
/// null.
Result<json::value> render(const Form& form, const Scope& scope, bool has_default = false);
Result<bool> holds(const Form& condition, const Scope& scope);

}  // namespace moorage::flow
