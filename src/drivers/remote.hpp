#pragma once

// What a driver for a service elsewhere implements. Each call runs on a fiber of its own, so it
// reads as if it blocked.

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"
#include "drivers/driver.hpp"
#include "drivers/key.hpp"

namespace moorage::drivers {

using core::JobState;
using core::Sighting;
using flow::Shape;
// For describing requests.
using flow::fields, flow::required, flow::set_by_moorage, flow::unchecked;
using flow::flags, flow::integers, flow::text_lists, flow::text_maps;

/// Calls a second that the service allows, and how many at once.
struct Quota {
  double rate = 1;
  double burst = rate;
};

struct Facts {
  core::Terms terms;
  Quota submit;
  Quota poll;
  Quota find;
  Quota cancel;
  /// For what a poll reads once a job has ended.
  Quota results{20};
  std::size_t poll_batch = 1;
  /// From how many jobs in one place it pays to list them; 0 if it never does.
  std::size_t crowd = 8;
  bool always_needs_secrets = false;
};

/// A page of a service's jobs to read. More than was asked for is no harm.
struct Query {
  /// A request, or just its `place_fields`.
  const json::value& place;
  /// A whole key; or with `live_only`, how the keys start.
  std::string key;
  bool live_only = false;
  /// By the service's clock, none that we want is older. The epoch if there is no telling.
  Time since;
  std::string page;
};

struct Listed {
  /// Whatever stands where our key would.
  std::string key;
  Sighting sighting;
  /// See `Stray`.
  bool is_retry = false;
};

/// Trouble, or some items and where to go on.
template <class Item>
struct Page {
  std::optional<Answer> trouble;
  std::vector<Item> items;
  std::string next;
  /// The trouble is that the place does not exist.
  bool is_gone = false;
};

/// The names of a service's final states, with a space between each two. Any other is active.
struct StateNames {
  std::string_view succeeded;
  std::string_view failed;
  std::string_view cancelled;

  /// The job `id` in the state `name`. `reason` is shown if it has ended badly.
  [[nodiscard]] Sighting sight(std::string id, std::string_view name,
                               std::string_view reason = "") const;
};

/// Those that are not empty, as one line.
std::string joined_reasons(std::vector<std::string> reasons);
/// For services that enforce their timeouts by cancelling, and say so only in words.
bool speaks_of_timeout(std::string_view reason);

/// Puts each value that `reply` has at a pointer into `outputs`, under its name.
void copy_values(core::Outputs& outputs, const json::value& reply,
                 std::initializer_list<std::pair<const char*, std::string_view>> pointers);

/// The answer to a find that has read this page.
Answer found_in(Page<Listed> page, const std::string& key);

class Remote {
 public:
  Remote(const Link& link, const Facts& facts);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  virtual ~Remote() = default;

  // These are as in `Service`.
  virtual Answer submit(const Call& call, json::object request) = 0;
  /// By default, a page of `list`.
  virtual Answer find(const Call& call, const json::value& request);
  virtual Answer poll(const Call& call, const json::value& request) = 0;
  /// For a `poll_batch` above 1: an answer for each call.
  virtual std::vector<Answer> poll_many(const std::vector<Call>& /*calls*/) { return {}; }
  virtual Answer cancel(const Call& call, const json::value& request) = 0;
  virtual void release(const Call& /*call*/, const json::value& /*request*/) {}
  virtual Result<std::string> identify() { return ""; }

  /// This one listing serves to find a job, to watch a crowd of them, and to sweep.
  virtual Page<Listed> list(const Query& /*query*/) { return {}; }
  /// Places that may have jobs, for a sweep. By default the service has just one.
  virtual Page<json::object> places(const std::string& /*page*/) { return {.items = {{}}}; }
  /// Null if it needs no credentials.
  virtual Keyring* keyring() { return nullptr; }

  [[nodiscard]] const Facts& facts() const { return facts_; }
  net::RateLimit& rate_limit(core::Verb verb) { return limits_[verb]; }
  /// Before a request beyond a call's first, which was counted already.
  void wait_turn(core::Verb verb) { wait_turn(limits_[verb]); }

  /// Services take no request from a clock that is further out than this.
  static constexpr Duration clock_skew = 15min;

 protected:
  void wait_turn_for_results() { wait_turn(results_limit_); }
  [[nodiscard]] const Facilities& node() const { return node_; }

 private:
  void wait_turn(net::RateLimit& limit);

  const Facilities& node_;
  Facts facts_;
  core::ByVerb<net::RateLimit> limits_;
  net::RateLimit results_limit_;
};

/// Makes a `Service` of it. `place_fields` are those of its `Driver`.
std::unique_ptr<Service> serve(std::unique_ptr<Remote> remote, net::Io& io,
                               std::string_view place_fields);

template <class Concrete, const Driver& Its>
std::unique_ptr<Service> open_remote(const Link& link) {
  return serve(std::make_unique<Concrete>(link), link.node.io, Its.place_fields);
}

}  // namespace moorage::drivers
