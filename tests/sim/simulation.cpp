#include "sim/simulation.hpp"

#include <algorithm>
#include <memory>

#include "engine/engine.hpp"
#include "sim/checker.hpp"
#include "sim/story.hpp"

namespace moorage::sim {
namespace {

constexpr Duration stormy_spell = 150s;
constexpr Duration time_to_settle = 3h;
constexpr Duration patrol_interval = 15s;

/// Thrown out of a node in the middle of its step.
struct Crash {};

class Simulation;

/// One moorage process.
class Node final : public drivers::Catalog, public core::World {
 public:
  Node(Simulation& simulation, std::string node_name, std::string node_account);

  std::string new_key() override { return fmt::format("{}-key{}", name, ++keys_); }
  Result<std::string> locate(const core::Errand& /*errand*/) override { return "{}"; }
  core::Terms terms(const core::Job& job) override { return service_terms().at(job.driver); }
  std::optional<std::string> variable(const std::string& /*name*/) override { return std::nullopt; }
  bool has_secret(const std::string& /*name*/) override { return true; }
  std::vector<std::string> kill_script() override { return {}; }
  drivers::Service& service(const std::string& driver, const std::string& target) override;

  std::string name;
  std::string account;
  /// Null once it has crashed.
  std::unique_ptr<engine::Engine> engine;
  /// A stalled node looks dead to the others, and later carries on as if it were not.
  bool is_stalled = false;
  std::size_t commands_known = 0;
  Time next_step = never;

 private:
  Simulation& simulation_;
  std::map<std::string, std::unique_ptr<drivers::Service>> services_;
  int keys_ = 0;
};

class Simulation final : public store::Presence {
 public:
  Simulation(std::uint64_t seed, bool traces, Tally& tally) : agenda_(seed, traces), tally_(tally) {
    agenda_.trace("\n{}", story_.flow.text);
    cloud_.weather = story_.weather;
    cloud_.before_start = [this](const RealJob& job) { checker_.before_start(job); };
    cloud_.is_stubborn = [this](const RealJob& real) {
      const auto jobs = store_.jobs_of_task(the_run, real.task);
      const auto job = std::ranges::find(jobs, real.id, &core::Job::remote_id);
      return job != jobs.end() && job->intent == core::Intent::cancel && agenda_.chance(80);
    };
  }

  void run() {
    Node& first = add_node();
    first.engine->start({.id = "run",
                         .flow = "story",
                         .params = "{}",
                         .created = agenda_.now(),
                         .started = agenda_.now()},
                        flow_, agenda_.now());
    step_soon(first);
    sometime(story_.commands, [this] { give(invent_command(agenda_, story_)); });
    sometime(story_.crashes, [this] { with_any_node([this](Node& node) { crash(node); }); });
    sometime(story_.stalls, [this] { with_any_node([this](Node& node) { stall(node); }); });
    agenda_.after(stormy_spell + 1s, [this] {
      cloud_.weather = {};
      story_.crashes_while_calling = 0;
      story_.mixes_accounts = false;
      give({.verb = core::Command::Verb::resume});
      tend();
    });
    while (!has_settled_) {
      agenda_.run_next();
    }
    checker_.at_end();
    tally_.jobs += cloud_.jobs().size();
  }

  [[nodiscard]] bool is_alive(const std::string& name) const override {
    return std::ranges::any_of(nodes_, [&](const Node& node) {
      return node.name == name && node.engine && !node.is_stalled;
    });
  }
  // `give` does the waking, so that it can lose one.
  void wake(const std::string& /*name*/) const override {}

  engine::Surroundings surroundings_of(Node& node) {
    return {node.name, store_, node, node, vocabulary_, secrets_, patrol_interval};
  }

  void call(Node& node, Cloud::Request request) {
    agenda_.trace("{}: {} {} {} {}", node.name, name_of(request.verb), request.call.task,
                  request.call.key, request.call.handle);
    checker_.on_call(request, node.commands_known, owner() == node.name);
    crash_by_chance();
    const auto reply = std::exchange(request.call.reply, nullptr);
    cloud_.receive(request, [this, &node, reply, verb = request.verb,
                             key = request.call.key](core::Answer answer) {
      if (node.engine) {
        agenda_.trace("{}: {} {} is answered: {} {}", node.name, name_of(verb), key,
                      std::to_underlying(answer.kind), answer.message);
        reply(std::move(answer));
        step_soon(node);
      }
    });
    crash_by_chance();
  }

 private:
  static flow::Vocabulary fake_vocabulary() {
    flow::Vocabulary vocabulary;
    for (const auto& [name, terms] : service_terms()) {
      vocabulary.drivers[name] = {};
    }
    return vocabulary;
  }

  [[nodiscard]] core::Run::FlowPtr compile() const {
    flow::Diagnostics diagnostics;
    auto flow = flow::compile(story_.flow, vocabulary_, diagnostics);
    require(flow != nullptr, "{}", diagnostics.print("story"));
    return flow;
  }

  store::RunEntry entry() { return store_.find_run(the_run).value_or(store::RunEntry{}); }
  std::string owner() { return entry().owner; }

  void sometime(std::size_t times, const std::function<void()>& action) {
    for (; times > 0; --times) {
      agenda_.after(agenda_.up_to(agenda_.chance(60) ? stormy_spell / 4 : stormy_spell), action);
    }
  }

  void with_any_node(const std::function<void(Node&)>& action) {
    if (Node& node =
            nodes_[nodes_.size() - 1 - agenda_.below(std::min<std::size_t>(nodes_.size(), 2))];
        is_alive(node.name)) {
      action(node);
    }
  }

  Node& add_node() {
    return nodes_.emplace_back(*this, fmt::format("node{}", nodes_.size()),
                               story_.mixes_accounts && agenda_.chance(40) ? "other" : "ours");
  }

  /// As `moorage resume` would; or as an unrelated `run`, which only takes up obligations.
  void start_node(bool resumes) {
    Node& node = add_node();
    node.commands_known = checker_.commands();
    agenda_.trace("{} starts as {}{}", node.name, node.account, resumes ? ", and resumes" : "");
    if (resumes) {
      node.engine->adopt(the_run, false, agenda_.now());
    }
    step_soon(node);
  }

  void crash_by_chance() {
    if (agenda_.chance(story_.crashes_while_calling)) {
      throw Crash{};  // NOLINT(*-exception-baseclass): nothing in the engine may catch it
    }
  }

  void crash(Node& node) {
    agenda_.trace("{} crashes", node.name);
    ++tally_.crashes;
    node.engine.reset();
    agenda_.after(agenda_.up_to(agenda_.chance(80) ? 3s : 60s),
                  [this] { start_node(agenda_.chance(85)); });
  }

  void stall(Node& node) {
    agenda_.trace("{} stalls", node.name);
    node.is_stalled = true;
    agenda_.after(agenda_.up_to(2s), [this] { start_node(true); });
    agenda_.after(agenda_.up_to(10s), [this, &node] {
      node.is_stalled = false;
      node.next_step = never;
      step_soon(node);
    });
  }

  void step_soon(Node& node) { step_at(node, agenda_.now() + agenda_.up_to(3ms)); }

  void step_at(Node& node, Time time) {
    time = std::max(time, agenda_.now());
    if (time < node.next_step) {
      node.next_step = time;
      agenda_.at(time, [this, &node, time] {
        if (node.next_step == time && is_alive(node.name)) {
          step(node);
        }
      });
    }
  }

  void step(Node& node) {
    node.next_step = never;
    try {
      node.engine->step(agenda_.now());
    } catch (const Crash&) {
      crash(node);
      return;
    }
    if (const core::Run* run = node.engine->driven(the_run);
        run != nullptr && owner() == node.name) {
      checker_.on_records(run->records());
    }
    const Time next = node.engine->next_alarm();
    require(++steps_ < 100000, "the engine is spinning");
    step_at(node, next);
  }

  void give(const core::Command& command) {
    agenda_.trace("command: {}", command.version ? fmt::format("{} {}, with a version",
                                                               name_of(command.verb), command.task)
                                                 : command.to_json());
    ++tally_.commands;
    store_.post(the_run, command);
    checker_.on_command(command);
    const store::RunEntry run = entry();
    const auto node = std::ranges::find(nodes_, run.owner, &Node::name);
    if (node != nodes_.end() && agenda_.chance(90)) {
      node->engine->wake();
      node->commands_known = checker_.commands();
      step_soon(*node);
    }
    if (!run.is_driven() && agenda_.chance(60)) {
      start_node(true);
    }
  }

  /// What the person on call does once the storm is over.
  void tend() {
    const store::RunEntry run = entry();
    const bool is_quiet =
        std::ranges::none_of(store_.load(the_run).jobs,
                             [&](const core::Job& job) { return cloud_.is_on_its_way(job.key); });
    has_settled_ = run.is_settled() && is_quiet;
    require(agenda_.elapsed() < time_to_settle, "the run never settles: it is {}",
            name_of(run.header.state));
    if (!run.is_settled() && !run.is_driven()) {
      start_node(true);
    }
    for (const core::Job& job : store_.unsettled_jobs(the_run)) {
      if (job.state == core::JobState::unknown && !cloud_.is_on_its_way(job.key) &&
          !run.has_commands) {
        const auto truth = cloud_.stop_by_hand(job.key, job.remote_id);
        give({.verb = core::Command::Verb::resolve,
              .actor = "on call",
              .job = job.number,
              .resolution = truth.value_or(core::JobState::abandoned)});
      }
    }
    agenda_.after(std::clamp<Duration>(agenda_.elapsed() / 4, 30s, 5min), [this] { tend(); });
  }

  Agenda agenda_;
  Tally& tally_;
  Story story_ = invent_story(agenda_);
  flow::Vocabulary vocabulary_ = fake_vocabulary();
  core::Run::FlowPtr flow_ = compile();
  Secrets secrets_;
  store::Store store_{":memory:", *this};
  Cloud cloud_{agenda_};
  Checker checker_{agenda_, cloud_, store_, *flow_};
  std::deque<Node> nodes_;
  std::size_t steps_ = 0;
  bool has_settled_ = false;
};

/// A driver that passes each call to the fake cloud.
class FakeDriver final : public drivers::Service {
 public:
  FakeDriver(Simulation& simulation, Node& node, std::string driver)
      : simulation_(simulation), node_(node), driver_(std::move(driver)) {
    // Slow enough that calls wait in line, and are overtaken by commands there.
    limits_.values.fill({0.5, 2});
  }

  [[nodiscard]] core::Terms terms() const override { return service_terms().at(driver_); }
  net::RateLimit& rate_limit(core::Verb verb) override { return limits_[verb]; }
  [[nodiscard]] std::size_t poll_batch() const override { return 3; }
  std::string principal() override { return node_.account; }

  void submit(drivers::Call call) override { pass(core::Verb::submit, std::move(call)); }
  void find(drivers::Call call) override { pass(core::Verb::find, std::move(call)); }
  void cancel(drivers::Call call) override { pass(core::Verb::cancel, std::move(call)); }
  void poll(std::vector<drivers::Call> calls) override {
    for (auto& call : calls) {
      pass(core::Verb::poll, std::move(call));
    }
  }

 private:
  void pass(core::Verb verb, drivers::Call call) {
    simulation_.call(node_, {driver_, node_.account, verb, std::move(call)});
  }

  Simulation& simulation_;
  Node& node_;
  std::string driver_;
  core::ByVerb<net::RateLimit> limits_;
};

Node::Node(Simulation& simulation, std::string node_name, std::string node_account)
    : name(std::move(node_name)), account(std::move(node_account)), simulation_(simulation) {
  engine = std::make_unique<engine::Engine>(simulation.surroundings_of(*this));
}

drivers::Service& Node::service(const std::string& driver, const std::string& /*target*/) {
  auto& known = services_[driver];
  if (!known) {
    known = std::make_unique<FakeDriver>(simulation_, *this, driver);
  }
  return *known;
}

}  // namespace

void simulate(std::uint64_t seed, bool traces, Tally& tally) {
  Simulation(seed, traces, tally).run();
}

}  // namespace moorage::sim
