#pragma once

#include "base/secrets.hpp"

namespace moorage::drivers::process {

/// The life of a shim: it takes orders from `socket`, one at a time, until moorage has gone. A job
/// under way is seen to its end regardless. Call it with every signal blocked.
void serve_orders(int socket, const Secrets& secrets);

}  // namespace moorage::drivers::process
