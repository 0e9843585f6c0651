#include "net/reactor.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include <sys/epoll.h>

namespace moorage::net {

Reactor::Reactor() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) {
    throw Fault("cannot create an event loop: " + system_error());
  }
}

void Reactor::watch(int fd, std::uint32_t events, Handler handler) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  const int operation = handlers_.contains(fd) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (::epoll_ctl(epoll_.get(), operation, fd, &event) != 0) {
    throw Fault("cannot watch a descriptor: " + system_error());
  }
  handlers_[fd] = std::make_shared<Handler>(std::move(handler));
}

void Reactor::forget(int fd) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  handlers_.erase(fd);
}

void Reactor::set_alarm(const void* owner, Time time, std::function<void()> handler) {
  if (time == never) {
    alarms_.erase(owner);
  } else {
    alarms_[owner] = {time, std::move(handler)};
  }
}

void Reactor::wait(Time deadline) {
  for (const auto& [owner, alarm] : alarms_) {
    deadline = std::min(deadline, alarm.time);
  }
  const Time start = current_time();
  const Duration timeout = std::clamp(deadline, start, start + 1h) - start;
  std::array<epoll_event, 256> events;  // NOLINT(*-member-init): filled by the kernel
  const int count =
      ::epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  for (const epoll_event& event :
       std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    // An earlier handler may have forgotten it, and this one may forget itself.
    if (const auto found = handlers_.find(event.data.fd); found != handlers_.end()) {
      const auto handler = found->second;
      (*handler)(event.events);
    }
  }

  std::vector<std::function<void()>> due;
  std::erase_if(alarms_, [&, now = current_time()](const auto& entry) {
    if (entry.second.time <= now) {
      due.push_back(entry.second.handler);
    }
    return entry.second.time <= now;
  });
  for (const auto& handler : due) {
    handler();
  }
}

}  // namespace moorage::net
