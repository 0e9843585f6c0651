#include "api/session.hpp"

#include <csignal>
#include <filesystem>

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "api/node.hpp"
#include "base/text.hpp"

namespace moorage::api {
namespace {

std::string prepared_store_file(const Home& home) {
  if (const auto made = make_folders(home.path()); !made) {
    throw Fault(made.error().message);
  }
  // SQLite would take an emptied file for a new one, and every job in it would be forgotten.
  std::error_code absent;
  if (std::filesystem::exists(home.nodes_folder(), absent) &&
      std::filesystem::file_size(home.store_file(), absent) == 0) {
    throw Fault(
        fmt::format("the store {} is damaged: it has been emptied. Restore it from a backup, or "
                    "remove it to start afresh",
                    home.store_file()));
  }
  return home.store_file();
}

}  // namespace

Session::Session(Home home, bool will_run_work)
    : home_(std::move(home)),
      spawner_(will_run_work ? std::optional<drivers::process::Spawner>(secrets_) : std::nullopt),
      presence_(home_.nodes_folder()),
      store_(prepared_store_file(home_), presence_) {}

Session::~Session() = default;

Result<store::RunEntry> Session::find_run(const std::string& id) {
  if (auto found = store_.find_run(id)) {
    return std::move(*found);
  }
  return fail("there is no run `{}` in {}; `moorage status` lists them", one_line(id),
              home_.path());
}

store::RunEntry Session::entry(core::RunNumber run) {
  auto found = store_.find_run(run);
  if (!found) {
    throw Fault("the run has gone from the store");
  }
  return std::move(*found);
}

Result<core::Task> Session::find_task(const core::RunHeader& run, const std::string& name) {
  if (auto found = store_.find_task(run.number, name)) {
    return std::move(*found);
  }
  const core::RunRecords records = store_.load(run.number);
  Words known;
  for (const core::Task& task : records.tasks) {
    if (!task.is_dormant()) {
      known.push_back(task.name);
    }
  }
  return fail("{} has no task `{}`{}", run.id, one_line(name), suggestion(name, known));
}

Node& Session::node() {
  if (!node_) {
    Config config = home_.read_config();
    config_errors_ = std::move(config.errors);
    auto& spawner = spawner_ ? *spawner_ : spawner_.emplace(secrets_);
    node_ =
        std::make_unique<Node>(Node::Parts{home_, store_, presence_, reactor_, spawner, secrets_},
                               std::move(config.connections));
  }
  return *node_;
}

const core::Run* Session::driven(core::RunNumber run) const {
  return node_ ? node_->engine().driven(run) : nullptr;
}

Result<bool> Session::adopt(core::RunNumber run, bool as_caretaker) {
  engine::Engine& engine = node().engine();
  if (!as_caretaker && !config_errors_.empty()) {
    return fail("{}", config_errors_);
  }
  return engine.adopt(run, as_caretaker, current_time());
}

bool Session::any_run(const std::function<bool(const core::Run&, bool)>& holds) const {
  return node_ && node_->engine().any_run(holds);
}

bool Session::has_calls_in_flight() const { return node_ && node_->engine().has_calls_in_flight(); }

bool Session::is_releasing() const { return node_ && node_->engine().is_releasing(); }

void Session::flush(Duration limit) {
  const Time deadline = current_time() + limit;
  pass_time({});
  while (has_calls_in_flight() && current_time() < deadline) {
    pass_time(deadline);
  }
}

void Session::leave() { node_.reset(); }

void Session::pass_time(Time deadline) {
  const std::size_t signals_before = signals_.size();
  reactor_.wait(node_ ? std::min(deadline, node_->engine().next_alarm()) : deadline);
  // A signal is a decision, and gets its chance to be acted on before anything more is started.
  if (node_ && signals_.size() == signals_before) {
    node_->engine().step(current_time());
  }
}

void Session::catch_signals() {
  if (signal_fd_) {
    return;
  }
  sigset_t caught;
  sigemptyset(&caught);
  for (const int signal : {SIGINT, SIGTERM, SIGTSTP}) {
    sigaddset(&caught, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &caught, nullptr);
  signal_fd_ = Fd(::signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC));
  reactor_.watch(signal_fd_.get(), EPOLLIN, [this](std::uint32_t /*events*/) {
    for (signalfd_siginfo info{}; ::read(signal_fd_.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo == SIGTSTP) {
        // Ctrl-Z takes effect here, between commits, so that the store is not left locked.
        std::ignore = std::raise(SIGSTOP);
      } else {
        signals_.push_back(static_cast<int>(info.ssi_signo));
      }
    }
  });
}

}  // namespace moorage::api
