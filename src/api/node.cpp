#include "api/node.hpp"

#include <array>

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

namespace moorage::api {

Node::Node(const Parts& parts, drivers::Connections connections)
    : parts_(parts),
      installation_(parts.store.installation()),
      membership_(parts.presence.join()),
      catalog_(parts.home.path(), std::move(connections), parts.secrets, parts.spawner,
               parts.reactor),
      engine_({membership_.node, parts.store, catalog_, *this, vocabulary_, parts.secrets}) {
  parts_.reactor.watch(membership_.fifo.get(), EPOLLIN, [this](std::uint32_t /*events*/) {
    std::array<char, 256> wake_ups{};
    std::ignore = ::read(membership_.fifo.get(), wake_ups.data(), wake_ups.size());
    engine_.wake();
  });
  // Each local job takes a descriptor. Jobs keep the usual limit, as the spawner was forked
  // earlier.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

Node::~Node() {
  parts_.reactor.forget(membership_.fifo.get());
  parts_.presence.leave(membership_.node);
}

core::Terms Node::terms(const core::Job& job) {
  return catalog_.service(job.driver, job.target).terms();
}

std::optional<std::string> Node::variable(const std::string& name) {
  return is_own_credential(name) ? std::nullopt : environment_variable(name);
}

}  // namespace moorage::api
