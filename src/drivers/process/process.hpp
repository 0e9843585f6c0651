#pragma once

#include <memory>
#include <string>

#include "drivers/process/spawner.hpp"
#include "drivers/service.hpp"
#include "net/reactor.hpp"

namespace moorage::drivers::process {

/// Local processes, each under a shim that outlives moorage. `home` must be absolute.
std::unique_ptr<Service> make_service(std::string home, Spawner& spawner, net::Reactor& reactor);

}  // namespace moorage::drivers::process
