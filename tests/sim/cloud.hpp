#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "drivers/service.hpp"
#include "sim/agenda.hpp"

namespace moorage::sim {

/// The fake services, one for each kind of guard, by the name that `uses` takes.
const std::map<std::string, core::Terms>& service_terms();

/// A job as its service knows it: the truth that the ledger is checked against.
struct RealJob {
  std::string id;
  std::string key;
  std::string task;
  std::string driver;
  std::string account;
  core::JobState state = core::JobState::active;
  Time started;
  /// Its request landed after `settle`, which breaks the assumption that the promises rest on.
  bool landed_late = false;
  bool is_forgotten = false;

  [[nodiscard]] bool is_live() const { return state == core::JobState::active; }
};

/// How badly things go, each in percent of calls.
struct Weather {
  std::size_t throttled = 0;
  std::size_t refused = 0;
  std::size_t request_lost = 0;
  std::size_t reply_lost = 0;
  std::size_t delayed = 0;
  /// Of delayed submits, those that land after `settle`.
  std::size_t delayed_past_settle = 0;
  // And in percent of jobs.
  std::size_t failing = 0;
  std::size_t forgotten = 0;
  std::size_t cancelled_by_others = 0;
};

/// The services, and the network between them and the nodes.
class Cloud {
 public:
  struct Request {
    std::string driver;
    std::string account;
    core::Verb verb{};
    drivers::Call call;
  };

  explicit Cloud(Agenda& agenda) : agenda_(agenda) {}

  /// `reply` is always called, if only with a timeout.
  void receive(const Request& request, const std::function<void(core::Answer)>& reply);

  [[nodiscard]] const std::deque<RealJob>& jobs() const { return jobs_; }
  [[nodiscard]] bool is_on_its_way(const std::string& key) const {
    return travelling_.contains(key);
  }
  /// What a person would do at the service's console. Returns how the job ended, if there was one.
  std::optional<core::JobState> stop_by_hand(const std::string& key, const std::string& id);

  Weather weather;
  std::function<void(const RealJob&)> before_start;
  /// Whether the job should run until it is cancelled, which shows up a cancel that is given up.
  std::function<bool(const RealJob&)> is_stubborn;

 private:
  core::Answer handle(const Request& request, bool is_late);
  core::Answer submit(const Request& request, bool is_late);
  core::Answer cancel(const Request& request);
  std::vector<RealJob*> visible(const Request& request);
  void end(RealJob& job, core::JobState state);

  Agenda& agenda_;
  std::deque<RealJob> jobs_;
  std::set<std::string> fenced_keys_;
  std::multiset<std::string> travelling_;
};

}  // namespace moorage::sim
