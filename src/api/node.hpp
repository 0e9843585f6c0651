#pragma once

#include <string>

#include "api/home.hpp"
#include "core/world.hpp"
#include "drivers/installed.hpp"
#include "drivers/key.hpp"
#include "engine/engine.hpp"
#include "net/reactor.hpp"
#include "store/presence.hpp"

namespace moorage::api {

/// This process as one that runs work: the engine, joined to the real clock, drivers and home.
class Node final : public core::World {
 public:
  struct Parts {
    const Home& home;
    store::Store& store;
    const store::LocalPresence& presence;
    net::Reactor& reactor;
    drivers::process::Spawner& spawner;
    const Secrets& secrets;
  };

  Node(const Parts& parts, drivers::Connections connections);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() override;

  engine::Engine& engine() { return engine_; }

  std::string new_key() override { return drivers::new_key(installation_); }
  Result<std::string> locate(const core::Errand& errand) override {
    return catalog_.locate(errand);
  }
  core::Terms terms(const core::Job& job) override;
  std::optional<std::string> variable(const std::string& name) override;
  bool has_secret(const std::string& name) override { return parts_.secrets.has(name); }
  std::vector<std::string> kill_script() override { return parts_.home.kill_script(); }

 private:
  Parts parts_;
  std::string installation_;
  store::LocalPresence::Membership membership_;
  flow::Vocabulary vocabulary_ = drivers::vocabulary();
  drivers::Installed catalog_;
  engine::Engine engine_;
};

}  // namespace moorage::api
