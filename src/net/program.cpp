#include "net/program.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/secrets.hpp"
#include "base/text.hpp"

namespace moorage::net {
namespace {

constexpr std::size_t largest_output = std::size_t{16} << 20;
constexpr std::size_t complaint_length = 600;

/// One of the program's output streams.
class Stream {
 public:
  Stream() {
    std::array<int, 2> ends{-1, -1};
    std::ignore = ::pipe2(ends.data(), O_CLOEXEC);
    ours_ = Fd(ends[0]);
    theirs_ = Fd(ends[1]);
    ::fcntl(ours_.get(), F_SETFL, O_NONBLOCK);
  }

  [[nodiscard]] int ours() const { return ours_.get(); }
  [[nodiscard]] int theirs() const { return theirs_.get(); }
  [[nodiscard]] const std::string& text() const { return text_; }

  /// Whole lines, as part of a secret could not be masked.
  [[nodiscard]] std::string_view end() const {
    const std::string_view all = trim(text_);
    return all.substr(all.rfind('\n', all.size() - std::min(all.size(), complaint_length)) + 1);
  }

  void drain() {
    std::array<char, 16384> buffer;  // NOLINT(*-member-init): filled by read
    for (ssize_t count = 0; text_.size() <= largest_output &&
                            (count = ::read(ours(), buffer.data(), buffer.size())) > 0;) {
      text_.append(buffer.data(), static_cast<std::size_t>(count));
    }
  }

 private:
  Fd ours_;
  /// Kept open, so that the pipe is readable only when it holds something.
  Fd theirs_;
  std::string text_;
};

class Child {
 public:
  explicit Child(int pid) : pid_(pid), exit_(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // The group's id is ours for as long as its leader has not been reaped.
  ~Child() {
    if (pid_ > 0) {
      ::kill(-pid_, SIGKILL);
      ::waitpid(pid_, nullptr, 0);
    }
  }

  [[nodiscard]] int exit() const { return exit_.get(); }
  /// Its wait status, once it has ended. Only one that succeeded may leave children behind.
  std::optional<int> reap() {
    siginfo_t ended{};
    if (::waitid(P_PID, static_cast<id_t>(pid_), &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        ended.si_pid == 0) {
      return std::nullopt;
    }
    if (ended.si_status != 0) {
      ::kill(-pid_, SIGKILL);
    }
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  int pid_;
  Fd exit_;
};

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  std::ranges::transform(texts, std::back_inserter(pointers),
                         [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

void inherit_variables(std::vector<std::string>& variables) {
  const std::vector<std::string> own = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(split(*entry, '=').front());
    if (!is_own_credential(name) &&
        std::ranges::none_of(own, [&](const auto& each) { return each.starts_with(name + "="); })) {
      variables.emplace_back(*entry);
    }
  }
}

Result<int> start(Program& program, const std::array<int, 3>& streams) {
  inherit_variables(program.variables);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int standard = 0; const int stream : streams) {
    ::posix_spawn_file_actions_adddup2(&actions, stream, standard++);
  }
  if (!program.folder.empty()) {
    ::posix_spawn_file_actions_addchdir_np(&actions, program.folder.c_str());
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  int pid = 0;
  const int error = std::ranges::min(streams) < 0
                        ? EMFILE
                        : ::posix_spawnp(&pid, program.arguments.front().c_str(), &actions,
                                         &attributes, pointers_to(program.arguments).data(),
                                         pointers_to(program.variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0
             ? Result<int>(pid)
             : fail("cannot run `{}`: {}{}", program.arguments.front(), system_error(),
                    error == ENOENT
                        ? " (or its #! line is wrong or ends in CRLF; arguments go in a list)"
                        : "");
}

}  // namespace

Result<std::string> run_program(Io& io, Program program, std::string* said) {
  if (program.arguments.empty()) {
    return fail("there is no command to run");
  }
  const Fd input = memory_file(program.input);
  Stream output;
  Stream errors;
  const auto pid = start(program, {input.get(), output.theirs(), errors.theirs()});
  if (!pid) {
    return std::unexpected(pid.error());
  }
  Child child(*pid);
  const auto failure = [&](std::string_view what) {
    return std::unexpected(Error{fmt::format("`{}` {}{}{}", program.arguments.front(), what,
                                             errors.end().empty() ? "" : ": ", errors.end()),
                                 true});
  };
  for (;;) {
    io.wait_for(std::array{output.ours(), errors.ours(), child.exit()}, program.deadline);
    const auto status = child.reap();
    output.drain();
    errors.drain();
    if (said != nullptr) {
      *said = errors.end();
    }
    if (std::max(output.text().size(), errors.text().size()) > largest_output) {
      return failure(fmt::format("printed more than {} MiB", largest_output >> 20));
    }
    if (status == 0) {
      return output.text();
    }
    if (status) {
      return failure(WIFEXITED(*status) ? fmt::format("exited {}", WEXITSTATUS(*status))
                                        : "was ended by a signal");
    }
    if (current_time() >= program.deadline) {
      return failure("did not answer in time");
    }
  }
}

}  // namespace moorage::net
