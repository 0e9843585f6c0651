#pragma once

// The commands that ask the services themselves, and not the store.

#include <string>
#include <vector>

#include "api/home.hpp"
#include "drivers/installed.hpp"

namespace moorage::api {

/// The drivers, for a command that is no node.
class Services {
 public:
  Services(const Home& home, drivers::Connections connections);

  drivers::Installed& installed() { return installed_; }
  /// The config's connections, after the one with no name that stands for the usual settings.
  [[nodiscard]] const drivers::Connections& connections() const { return connections_; }

 private:
  drivers::Connections connections_;
  Secrets secrets_ = Secrets::from_environment();
  drivers::process::Spawner spawner_{secrets_};
  net::Reactor reactor_;
  drivers::Installed installed_;
};

struct ConnectionTest {
  /// Empty for a vendor's usual settings.
  std::string connection;
  /// Empty if there is no telling whom the connection is for.
  std::string vendor;
  Result<std::string> who;
};

/// With no `names`, all of them.
Result<std::vector<ConnectionTest>> test_connections(const Home& home,
                                                     const std::vector<std::string>& names);

}  // namespace moorage::api
