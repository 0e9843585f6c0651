#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/secrets.hpp"
#include "core/run.hpp"
#include "drivers/service.hpp"
#include "engine/call_queue.hpp"
#include "flow/flow.hpp"
#include "store/store.hpp"

namespace moorage::engine {

/// What a node has to work with.
struct Surroundings {
  std::string node;
  store::Store& store;
  drivers::Catalog& catalog;
  core::World& world;
  const flow::Vocabulary& vocabulary;
  const Secrets& secrets;
  /// How often to look for what nobody woke us for: a dead node's obligations, or a command whose
  /// sender died before it could wake us.
  Duration patrol_interval = 1s;
};

/// Runs the runs that one node owns. Each `step` gives the core all that has happened, commits what
/// it decided in one transaction, and only then makes the calls. It has no clock and never waits:
/// its caller steps it whenever there is an answer, a wake-up or an alarm.
class Engine {
 public:
  explicit Engine(Surroundings surroundings);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Nothing if the header's id is taken.
  std::optional<core::RunNumber> start(core::RunHeader header, core::Run::FlowPtr flow, Time now);
  /// Takes a run that has no live owner. A caretaker sees to its cancels, searches and left jobs,
  /// and starts nothing.
  bool adopt(core::RunNumber run, bool as_caretaker, Time now);
  /// The store may have commands for us.
  void wake() { may_have_commands_ = true; }

  void step(Time now);
  /// When `step` next has something to do, if nothing else happens.
  [[nodiscard]] Time next_alarm() const;

  /// Null unless this node holds it as more than a caretaker. A run is let go when nothing is owed.
  [[nodiscard]] const core::Run* driven(core::RunNumber run) const;
  [[nodiscard]] bool has_calls_in_flight() const { return queue_.is_busy() || !inbox_.empty(); }
  /// Whether it is tidying up after jobs that have ended, which nobody else would.
  [[nodiscard]] bool is_releasing() const { return queue_.is_releasing(); }
  /// Whether `holds` is true of any run that we have, given whether only as its caretaker.
  [[nodiscard]] bool any_run(const std::function<bool(const core::Run&, bool)>& holds) const;

 private:
  struct Held {
    std::unique_ptr<core::Run> run;
    store::Epoch epoch{};
    bool is_caretaken = false;
    /// As the store last heard.
    bool is_denied = false;
    Time alarm = never;
    std::vector<store::CommandReply> replies;
  };
  struct Delivery {
    Ticket ticket;
    core::Verb verb;
    core::Answer answer;
  };

  /// A job whose service has just said that it has ended.
  struct Ending {
    core::RunNumber run;
    drivers::Service* service;
    drivers::Call call;
  };

  void hold(store::Claim claim, core::Run::FlowPtr flow, bool as_caretaker, Time now);
  void drop(core::RunNumber run);
  void lose(core::RunNumber run);
  Held* holder_of(const Ticket& ticket);
  [[nodiscard]] Result<core::Run::FlowPtr> compile(flow::Source source) const;

  void patrol(Time now);
  std::vector<Ending> take_answers(Time now);
  void take_commands(Time now);
  void advance(Time now);
  std::vector<Dispatch> begin_calls(Time now);
  /// Returns the runs that turned out not to be ours.
  std::vector<core::RunNumber> commit();
  void send(const Dispatch& dispatch);
  drivers::Call make_call(const Held& held, const Ticket& ticket, const Dispatch& dispatch);

  Surroundings around_;
  std::map<core::RunNumber, Held> held_;
  std::set<std::pair<Time, core::RunNumber>> alarms_;
  std::set<core::RunNumber> touched_;
  /// Runs that were taken from us. We do not take those back for the sake of our credentials.
  std::set<core::RunNumber> lost_;
  CallQueue queue_;
  std::vector<Delivery> inbox_;
  bool may_have_commands_ = false;
  Time next_patrol_;
};

}  // namespace moorage::engine
