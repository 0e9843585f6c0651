#include "drivers/process/shim.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "drivers/process/claim.hpp"
#include "drivers/process/job_log.hpp"
#include "drivers/process/launch.hpp"
#include "drivers/process/outputs.hpp"
#include "drivers/process/tree.hpp"

namespace moorage::drivers::process {
namespace {

using core::JobState;

/// A job that ends sooner than this is reported once, which saves moorage a commit.
constexpr Duration announce_after = 20ms;
/// For helpers such as `tee`, which end by themselves a moment after the command does.
constexpr Duration straggler_patience = 100ms;
constexpr Duration rescan_interval = 50ms;
constexpr int signalled_exit_base = 128;

Duration kill_grace(const json::value& request) {
  return Duration(static_cast<Duration::rep>(number_member(request, "kill_grace_ms").value_or(0)));
}

/// Sees one command and all that it starts to their end.
class Supervisor {
 public:
  Supervisor(const Slot& slot, JobLog& log, Duration grace, int command)
      : slot_(slot), log_(log), grace_(grace), command_(command) {}

  /// Returns when no process is left. `announce` is called if that takes a while.
  void run(int output, int signals, const std::function<void()>& announce) {
    Time announce_at = current_time() + announce_after;
    for (;;) {
      const Time next = std::min({announce_at, terminate_at_, kill_at_});
      const auto timeout =
          next == never ? -1 : std::clamp<Duration>(next - current_time(), 0ms, 1h).count();
      std::array<pollfd, 2> ready{{{output, POLLIN, 0}, {signals, POLLIN, 0}}};
      ::poll(ready.data(), ready.size(), static_cast<int>(timeout));
      if (ready[0].revents != 0) {
        log_.relay(output);
      }
      if (ready[1].revents != 0 && !take_signals(signals)) {
        return;
      }
      const Time now = current_time();
      if (now >= announce_at) {
        announce_at = never;
        announce();
      }
      if (now >= terminate_at_) {
        terminate(now);
      }
      if (now >= kill_at_) {
        kill(now);
      }
    }
  }

  void record_outcome(Claim& claim) const {
    const int status = status_.value_or(0);
    const bool exited = WIFEXITED(status);
    const int code = exited ? WEXITSTATUS(status) : signalled_exit_base + WTERMSIG(status);
    claim.exit_code = static_cast<std::int16_t>(code);
    const char* name = exited ? nullptr : ::sigabbrev_np(WTERMSIG(status));
    const std::string how =
        name == nullptr ? fmt::format("exit code {}", code) : fmt::format("ended by SIG{}", name);
    if (was_stopped_) {
      claim.end(JobState::cancelled, how);
    } else {
      claim.end(code == 0 ? JobState::succeeded : JobState::failed, code == 0 ? "" : how);
    }
  }

 private:
  /// False when we have no children. As a subreaper, that means no descendants at all.
  bool take_signals(int signals) {
    std::array<signalfd_siginfo, 2> pending{};
    std::ignore = ::read(signals, pending.data(), sizeof pending);
    int status = 0;
    for (int pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | __WALL)) != 0;) {
      if (pid < 0) {
        return false;
      }
      if (pid == command_ && !status_) {
        status_ = status;
        terminate_at_ = current_time() + straggler_patience;
      }
    }
    if (!was_stopped_ && !status_ && slot_.is_asked_to_stop()) {
      was_stopped_ = true;
      terminate_at_ = current_time();
    }
    return true;
  }

  /// Sends SIGTERM to whatever has not had one.
  void terminate(Time now) {
    terminate_at_ = never;
    kill_at_ = std::min(kill_at_, now + grace_);
    Tree tree = own_descendants();
    std::erase_if(tree, [&](const ProcessInfo& process) { return includes(terminated_, process); });
    if (!was_stopped_ && !tree.empty()) {
      log_.note(
          fmt::format("the command has exited, but left {} running; stopping them",
                      tree.size() == 1 ? "1 process" : fmt::format("{} processes", tree.size())));
    }
    // One signal to the group cannot miss a child that is being forked. The group's id is ours for
    // as long as the command has not been reaped.
    const bool signals_group = !status_;
    if (signals_group) {
      ::kill(-command_, SIGTERM);
      ::kill(-command_, SIGCONT);
    }
    for (const ProcessInfo& process : tree) {
      if (!signals_group || process.group != command_) {
        send_signals(process, {SIGTERM, SIGCONT});
      }
      terminated_.push_back(process);
    }
  }

  void kill(Time now) {
    if (!std::exchange(has_killed_, true)) {
      log_.note(
          fmt::format("still running {} after SIGTERM; sending SIGKILL", format_duration(grace_)));
    }
    if (!status_) {
      ::kill(-command_, SIGKILL);
    }
    for (const ProcessInfo& process : own_descendants()) {
      send_signals(process, {SIGKILL});
    }
    kill_at_ = now + rescan_interval;
  }

  const Slot& slot_;
  JobLog& log_;
  Duration grace_;
  int command_;
  std::optional<int> status_;
  bool was_stopped_ = false;
  bool has_killed_ = false;
  Time terminate_at_ = never;
  Time kill_at_ = never;
  Tree terminated_;
};

class Shim {
 public:
  Shim(int socket, const Secrets& secrets) : socket_(socket), all_secrets_(secrets) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGUSR1);
    signals_ = Fd(::signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC));
  }

  /// What is done depends on the claim, which makes an order safe to repeat.
  Result<> carry_out(const Order& order) {
    if (auto made = make_folders(order.files.folder()); !made) {
      return made;
    }
    const auto slot = Slot::open(order.files.claims(), order.number, order.files.key);
    if (!slot || !signals_ || !slot->lock(true)) {
      return slot ? fail("cannot lock the job's claim: {}", system_error())
                  : std::unexpected(slot.error());
    }
    const json::value request = stored_object(order.request);
    secrets_ = all_secrets_.only(order.secrets);
    JobLog log(order.files.log(), secrets_);
    Claim claim = slot->read();
    if (claim.stage == Claim::Stage::running) {
      salvage(order, kill_grace(request), log, claim);
    } else if (claim.stage != Claim::Stage::free || !order.may_start) {
      return {};
    } else if (auto taken = slot->take(Claim::Stage::running)) {
      claim = *taken;
      run(order, request, *slot, log, claim);
    } else {
      return std::unexpected(taken.error());
    }
    claim.output_size = seal_outputs(order.files.outputs());
    slot->update(claim);
    return {};
  }

 private:
  void run(const Order& order, const json::value& request, const Slot& slot, JobLog& log,
           Claim& claim) {
    std::array<int, 2> ends{-1, -1};
    const bool has_pipe = ::pipe2(ends.data(), O_CLOEXEC) == 0;
    const Fd read_end(ends[0]);
    const Fd write_end(ends[1]);
    const auto pid = has_pipe ? launch(order, request, write_end.get())
                              : fail("cannot make a pipe: {}", system_error());
    if (!pid) {
      log.note(pid.error().message);
      claim.end(JobState::failed, secrets_.mask(pid.error().message));
      return;
    }
    ::fcntl(read_end.get(), F_SETFL, O_NONBLOCK);
    claim.pid = *pid;
    Supervisor supervisor(slot, log, kill_grace(request), *pid);
    supervisor.run(read_end.get(), signals_.get(), [&] {
      slot.update(claim);
      send_message(socket_, still_running);
    });
    // Bounded, in case the pipe was handed to some process that is not ours.
    for (int buffers = 0; buffers < 64 && log.relay(read_end.get()); ++buffers) {
    }
    log.finish();
    supervisor.record_outcome(claim);
    if (log.is_incomplete()) {
      claim.end(claim.outcome,
                fmt::format("{} (some of its output could not be written)", claim.detail_text()));
    }
  }

  /// The job's shim was killed. Nobody can learn how its command ends, so what is left of it is
  /// stopped.
  static void salvage(const Order& order, Duration grace, JobLog& log, Claim& claim) {
    log.note("the job's shim was killed; stopping what is left of the job");
    const Time kill_at = current_time() + grace;
    Tree tree = find_orphans(order.files.key, {});
    for (const ProcessInfo& process : tree) {
      send_signals(process, {SIGTERM, SIGCONT});
    }
    // A scan can miss a process that forks and exits as it passes, so it takes two empty ones.
    for (int empty_scans = 0; empty_scans < 2;) {
      std::this_thread::sleep_for(rescan_interval);
      tree = find_orphans(order.files.key, tree);
      empty_scans = tree.empty() ? empty_scans + 1 : 0;
      for (const ProcessInfo& process : current_time() >= kill_at ? tree : Tree{}) {
        send_signals(process, {SIGKILL});
      }
    }
    // They are unfinished, and this shim may lack the secrets to mask in them.
    ::unlink(order.files.outputs().c_str());
    claim.end(JobState::failed,
              "lost: its shim was killed, and what was left of it has been stopped");
  }

  /// Masks the outputs file, and returns its size.
  [[nodiscard]] std::uint64_t seal_outputs(const std::string& path) const {
    struct stat file{};
    if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
      return 0;
    }
    if (!secrets_.empty()) {
      const auto text = read_file(path, largest_outputs);
      const std::string masked = text ? secrets_.mask(*text, output_mask) : "";
      if (text != masked && write_file(path, masked) && text) {
        return masked.size();
      }
    }
    return static_cast<std::uint64_t>(file.st_size);
  }

  int socket_;
  const Secrets& all_secrets_;
  /// Those of the job in hand.
  Secrets secrets_;
  Fd signals_;
};

}  // namespace

void serve_orders(int socket, const Secrets& secrets) {
  Shim shim(socket, secrets);
  while (const auto message = receive_message(socket)) {
    const Result<> done = shim.carry_out(Order::decode(*message));
    send_message(socket, done ? all_done : done.error().message);
  }
}

}  // namespace moorage::drivers::process
