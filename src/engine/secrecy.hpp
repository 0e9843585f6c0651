#pragma once

// Secrets go into a request as it leaves, and are taken out of whatever comes back.

#include <string>

#include "base/secrets.hpp"
#include "core/protocol.hpp"

namespace moorage::engine {

/// Puts each secret's value in a stored request.
Result<> reveal(std::string& request, const Secrets& secrets);
/// Services quote requests back in their errors, and queries can select anything.
void mask(core::Answer& answer, const core::Job& job, const Secrets& secrets);

}  // namespace moorage::engine
