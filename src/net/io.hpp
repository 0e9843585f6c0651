#pragma once

#include <functional>
#include <list>
#include <span>

#include "net/http.hpp"
#include "net/reactor.hpp"

namespace moorage::net {

/// Lets code that waits be written as if it blocked. Each `spawn` is a fiber on the reactor's one
/// thread, and others run only while it waits, so nothing needs a lock.
class Io {
 public:
  explicit Io(Reactor& reactor);
  Io(const Io&) = delete;
  Io& operator=(const Io&) = delete;
  /// Unwinds the fibers that are still waiting.
  ~Io();

  /// Runs `body` until it first waits. What it throws comes out of here, or out of the reactor.
  void spawn(std::function<void()> body);
  /// Runs the reactor until every fiber has ended.
  void finish();

  // Only a fiber may call these.

  HttpResponse fetch(HttpRequest request);
  /// Returns once any of `fds` can be read, or at `deadline`.
  void wait_for(std::span<const int> fds, Time deadline);
  void sleep_until(Time time) { wait_for({}, time); }
  /// Calls `start`, and returns once the function that it was given has been called.
  void await(const std::function<void(std::function<void()>)>& start);

 private:
  struct Fiber;

  void resume(Fiber& fiber);
  void suspend();

  Reactor& reactor_;
  HttpClient http_;
  std::list<Fiber> fibers_;
  Fiber* current_ = nullptr;
};

}  // namespace moorage::net
