#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/system.hpp"
#include "base/time.hpp"

namespace moorage::net {

/// Calls back when descriptors are ready and when times come. One thread.
class Reactor {
 public:
  /// Takes the epoll events that are ready.
  using Handler = std::function<void(std::uint32_t)>;

  Reactor();

  /// Level-triggered. Watching a descriptor again replaces its events and its handler.
  void watch(int fd, std::uint32_t events, Handler handler);
  void forget(int fd);
  /// Each `owner` has one alarm. `never` clears it.
  void set_alarm(const void* owner, Time time, std::function<void()> handler);

  /// Sleeps until something is ready or `deadline` comes, and handles all that is ready.
  void wait(Time deadline);

 private:
  struct Alarm {
    Time time;
    std::function<void()> handler;
  };

  Fd epoll_;
  std::unordered_map<int, std::shared_ptr<Handler>> handlers_;
  std::map<const void*, Alarm> alarms_;
};

}  // namespace moorage::net
