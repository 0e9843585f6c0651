#include "net/io.hpp"

#include <exception>

#include <sys/epoll.h>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace moorage::net {
namespace {

namespace context = boost::context;

/// Address space only: a fiber takes memory for the pages that it touches.
constexpr std::size_t stack_size = std::size_t{1} << 20;

/// AddressSanitizer has to be told of each change of stack.
struct Stack {
  const void* bottom = nullptr;
  std::size_t size = 0;

#ifdef __SANITIZE_ADDRESS__
  void go_to() const { __sanitizer_start_switch_fiber(nullptr, bottom, size); }
  void came_from() { __sanitizer_finish_switch_fiber(nullptr, &bottom, &size); }
#else
  void go_to() const {}
  void came_from() {}
#endif
};

/// Thrown in a fiber that will never get what it is waiting for.
struct Abandoned {};

}  // namespace

struct Io::Fiber {
  std::list<Fiber>::iterator place;
  context::fiber own;
  context::fiber resumer;
  Stack own_stack;
  Stack resumer_stack;
  std::exception_ptr thrown;
  bool is_abandoned = false;
};

Io::Io(Reactor& reactor) : reactor_(reactor), http_(reactor) {}

Io::~Io() {  // NOLINT(*-exception-escape): an abandoned fiber keeps nothing that it throws
  while (!fibers_.empty()) {
    fibers_.front().is_abandoned = true;
    resume(fibers_.front());
  }
}

void Io::spawn(std::function<void()> body) {
  context::protected_fixedsize_stack stacks(stack_size);
  const context::stack_context stack = stacks.allocate();
  Fiber& fiber = fibers_.emplace_front();
  fiber.place = fibers_.begin();
  fiber.own_stack = {static_cast<char*>(stack.sp) - stack.size, stack.size};
  fiber.own = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                             stacks, [&fiber, body = std::move(body)](context::fiber&& resumer) {
                               fiber.resumer = std::move(resumer);
                               fiber.resumer_stack.came_from();
                               try {
                                 body();
                               } catch (...) {
                                 fiber.thrown =
                                     fiber.is_abandoned ? nullptr : std::current_exception();
                               }
                               fiber.resumer_stack.go_to();
                               return std::move(fiber.resumer);
                             });
  resume(fiber);
}

void Io::finish() {
  while (!fibers_.empty()) {
    reactor_.wait(never);
  }
}

void Io::resume(Fiber& fiber) {
  Fiber* const outer = std::exchange(current_, &fiber);
  fiber.own_stack.go_to();
  fiber.own = std::move(fiber.own).resume();
  fiber.own_stack.came_from();
  current_ = outer;
  if (!fiber.own) {
    const std::exception_ptr thrown = fiber.thrown;
    fibers_.erase(fiber.place);
    if (thrown) {
      std::rethrow_exception(thrown);
    }
  }
}

void Io::suspend() {
  ensure(current_ != nullptr, "only a fiber waits");
  Fiber& fiber = *current_;
  fiber.resumer_stack.go_to();
  fiber.resumer = std::move(fiber.resumer).resume();
  fiber.resumer_stack.came_from();
  if (fiber.is_abandoned) {
    throw Abandoned{};
  }
}

void Io::await(const std::function<void(std::function<void()>)>& start) {
  bool is_done = false;
  Fiber* waiter = nullptr;
  start([&] {
    is_done = true;
    if (waiter != nullptr) {
      resume(*waiter);
    }
  });
  if (!is_done) {
    waiter = current_;
    suspend();
  }
}

HttpResponse Io::fetch(HttpRequest request) {
  HttpResponse response;
  await([&](const std::function<void()>& done) {
    http_.send(std::move(request), [&response, done](HttpResponse received) {
      response = std::move(received);
      done();
    });
  });
  return response;
}

void Io::wait_for(std::span<const int> fds, Time deadline) {
  struct Watch {
    Reactor& reactor;
    std::span<const int> fds;
    ~Watch() {
      reactor.set_alarm(this, never, {});
      for (const int fd : fds) {
        reactor.forget(fd);
      }
    }
  };
  if (deadline <= current_time()) {
    return;
  }
  const Watch watch{reactor_, fds};
  await([&](const std::function<void()>& done) {
    reactor_.set_alarm(&watch, deadline, done);
    for (const int fd : fds) {
      reactor_.watch(fd, EPOLLIN, [done](std::uint32_t /*events*/) { done(); });
    }
  });
}

}  // namespace moorage::net
