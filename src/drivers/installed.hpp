#pragma once

#include <map>
#include <memory>
#include <string>

#include "drivers/connection.hpp"
#include "drivers/process/spawner.hpp"
#include "drivers/service.hpp"
#include "flow/shape.hpp"
#include "net/http.hpp"

namespace moorage::drivers {

/// The drivers that a flow can use, with any connection name allowed.
flow::Vocabulary vocabulary();

/// The drivers that are built in, reaching the real services.
class Installed final : public Catalog {
 public:
  Installed(std::string home, Connections connections, process::Spawner& spawner,
            net::Reactor& reactor);

  Result<std::string> locate(const std::string& driver, const std::string& connection) override;
  Service& service(const std::string& driver, const std::string& target) override;

 private:
  using Pair = std::pair<std::string, std::string>;

  Connections connections_;
  net::HttpClient http_;
  std::unique_ptr<Service> processes_;
  /// By driver and connection.
  std::map<Pair, std::string> targets_;
  /// By driver and target.
  std::map<Pair, std::unique_ptr<Service>> services_;
};

}  // namespace moorage::drivers
