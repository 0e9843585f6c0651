#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/home.hpp"
#include "base/secrets.hpp"
#include "drivers/process/spawner.hpp"
#include "net/reactor.hpp"
#include "store/store.hpp"

namespace moorage::core {
class Run;
}

namespace moorage::api {

class Node;

/// A command's hold on a home. It reads and writes the store, and becomes a node only if it has to
/// run work itself.
class Session {
 public:
  /// `will_run_work` readies the shims now, while the process is small.
  explicit Session(Home home, bool will_run_work = false);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const Home& home() const { return home_; }
  store::Store& store() { return store_; }
  Result<store::RunEntry> find_run(const std::string& id);
  store::RunEntry entry(core::RunNumber run);
  Result<core::Task> find_task(const core::RunHeader& run, const std::string& name);

  Node& node();
  /// Null unless this process is carrying the run on.
  [[nodiscard]] const core::Run* driven(core::RunNumber run) const;
  /// Takes the run if it gives way to us, and says whether we now have it. With a config that is
  /// wrong we can only be a caretaker, whose jobs have their targets in the ledger.
  Result<bool> adopt(core::RunNumber run, bool as_caretaker);
  /// Whether `holds` is true of any run that we have, given whether only as its caretaker.
  [[nodiscard]] bool any_run(const std::function<bool(const core::Run&, bool)>& holds) const;
  [[nodiscard]] bool has_calls_in_flight() const;
  [[nodiscard]] bool is_releasing() const;
  /// Does what is due, then works on until the calls in flight have been answered or `limit` is up.
  void flush(Duration limit);
  /// Stops being a node. Its jobs go on, and any other node can take its runs.
  void leave();

  /// Sleeps until something happens or `deadline` comes, and does whatever work is then due.
  void pass_time(Time deadline);
  /// From now on SIGINT and SIGTERM do not end the process, and come out of `take_signals`.
  void catch_signals();
  std::vector<int> take_signals() { return std::exchange(signals_, {}); }

 private:
  Home home_;
  Secrets secrets_ = Secrets::from_environment();
  std::optional<drivers::process::Spawner> spawner_;
  store::LocalPresence presence_;
  store::Store store_;
  net::Reactor reactor_;
  std::unique_ptr<Node> node_;
  std::string config_errors_;
  Fd signal_fd_;
  std::vector<int> signals_;
};

}  // namespace moorage::api
