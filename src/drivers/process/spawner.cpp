#include "drivers/process/spawner.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drivers/process/shim.hpp"

namespace moorage::drivers::process {
namespace {

constexpr int first_free_fd = 3;

/// A message that carries one descriptor.
class Envelope {
 public:
  Envelope() {
    message_.msg_iov = &payload_;
    message_.msg_iovlen = 1;
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  bool send(int socket, int fd) {
    *header() = {
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header()), &fd, sizeof fd);
    return ::sendmsg(socket, &message_, MSG_NOSIGNAL) > 0;
  }

  Fd receive(int socket) {
    int fd = -1;
    if (::recvmsg(socket, &message_, MSG_CMSG_CLOEXEC) > 0 && message_.msg_controllen > 0) {
      std::memcpy(&fd, CMSG_DATA(header()), sizeof fd);
    }
    return Fd(fd);
  }

 private:
  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(control_.data()); }

  char byte_ = 0;
  iovec payload_{&byte_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{};
};

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {Fd(ends[0]), Fd(ends[1])};
}

/// So that `ps` does not show shims as so many `moorage run`s, nor `pkill -f` take them for one.
void rename_process() {
  const std::string name = "moorage-shim";
  ::prctl(PR_SET_NAME, name.c_str());
  if (const auto arguments = read_file("/proc/self/cmdline", std::size_t{16} << 20);
      arguments && !arguments->empty()) {
    std::memset(program_invocation_name, 0, arguments->size());
    name.copy(program_invocation_name, arguments->size() - 1);
  }
}

/// Lets go of moorage's terminal, signals and descriptors, all but `socket`, which becomes
/// `first_free_fd`. Only a decision stops a job, so no signal that can be blocked stops a shim.
void detach(int socket) {
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::setsid();
  for (int signal = 1; signal < NSIG; ++signal) {
    std::ignore = std::signal(signal, SIG_DFL);
  }
  ::dup2(socket, first_free_fd);
  const int nothing = ::open("/dev/null", O_RDWR);
  for (int standard = 0; standard < first_free_fd; ++standard) {
    ::dup2(nothing, standard);
  }
  ::closefrom(first_free_fd + 1);
  rename_process();
}

void fork_shims(const Secrets& secrets) {
  std::ignore = std::signal(SIGCHLD, SIG_IGN);
  while (const Fd shim = Envelope().receive(first_free_fd)) {
    if (::fork() == 0) {
      ::close(first_free_fd);
      std::ignore = std::signal(SIGCHLD, SIG_DFL);
      serve_orders(shim.get(), secrets);
      return;
    }
  }
}

/// A forked child must never return, or throw, into its parent's code.
[[noreturn]] void be_helper(int socket, const Secrets& secrets) {
  try {
    detach(socket);
    fork_shims(secrets);
  } catch (const std::exception&) {
    ::_exit(EXIT_FAILURE);
  }
  ::_exit(EXIT_SUCCESS);
}

}  // namespace

Spawner::Spawner(const Secrets& secrets) : secrets_(secrets) { start_helper(); }

void Spawner::start_helper() {
  if (helper_pid_ > 0) {
    ::waitpid(helper_pid_, nullptr, WNOHANG);
  }
  auto [ours, theirs] = socket_pair();
  helper_pid_ = ours ? ::fork() : -1;
  if (helper_pid_ == 0) {
    be_helper(theirs.get(), secrets_);
  }
  helper_ = std::move(ours);
}

Result<Fd> Spawner::new_shim() {
  auto [ours, theirs] = socket_pair();
  if (ours && !Envelope().send(helper_.get(), theirs.get())) {
    start_helper();  // Somebody killed it.
    if (!Envelope().send(helper_.get(), theirs.get())) {
      ours.close();
    }
  }
  if (!ours) {
    return fail("cannot start a shim: {}", system_error());
  }
  return std::move(ours);
}

}  // namespace moorage::drivers::process
