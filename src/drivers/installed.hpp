#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/text.hpp"
#include "drivers/driver.hpp"
#include "drivers/process/spawner.hpp"

namespace moorage::drivers {

/// Every driver that `uses` can name.
std::span<const Driver* const> all_drivers();
/// Null for local processes.
const Driver* driver_named(std::string_view name);
/// The drivers, with any connection name allowed.
flow::Vocabulary vocabulary();
/// What a connection may say of where to go and who to be.
Words connection_keys();
/// Whom a connection is for: by its keys, or else by whose usual settings are there.
std::vector<const Vendor*> vendors_of(const Connection& connection);
/// A page where a person can see the job; empty if there is none.
std::string console_link(const core::Job& job);

/// The drivers that are built in, reaching the real services.
class Installed final : public Catalog {
 public:
  Installed(std::string home, Connections connections, const Secrets& secrets,
            process::Spawner& spawner, net::Reactor& reactor);

  Result<std::string> locate(const core::Errand& errand);
  Service& service(const std::string& driver, const std::string& target) override;

  net::Io& io() { return io_; }

 private:
  using Pair = std::pair<std::string, std::string>;

  Connections connections_;
  Keyrings keyrings_;
  std::unique_ptr<Service> processes_;
  Facilities facilities_;
  /// By driver and connection.
  std::map<Pair, std::string> targets_;
  /// By driver and target.
  std::map<Pair, std::unique_ptr<Service>> services_;
  /// Last, so that its fibers are unwound while what they use is still there.
  net::Io io_;
};

}  // namespace moorage::drivers
