#pragma once

// How to reach a cluster: from kubeconfig files, or as a pod in it.

#include <string>

#include "drivers/keyring.hpp"

namespace moorage::drivers::kubernetes {

struct Choice {
  /// Files with `:` between them. Empty for the usual ones.
  std::string kubeconfig;
  /// Empty for the current one.
  std::string context;
};

struct Site {
  /// With the context named, unless we are in the cluster.
  Choice choice;
  std::string server;
  std::string default_namespace;
};

bool has_usual_settings();
Result<Site> find_site(const Choice& choice);
/// For a fiber. Fails if the choice now means another server than `server`.
Result<Credentials> find_credentials(net::Io& io, const Choice& choice, const std::string& server);

}  // namespace moorage::drivers::kubernetes
