#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "core/custody.hpp"
#include "core/world.hpp"
#include "net/rate_limit.hpp"

namespace moorage::drivers {

using core::Answer;

/// A call about one job, with all that a driver may need to know of it.
struct Call {
  core::JobNumber number{};
  std::string key;
  /// JSON, with its secrets revealed.
  std::string request;
  /// Empty until the service is known to have the job.
  std::string handle;
  std::string remote_id;
  /// For a find: the `next_page` of the last answer, or empty to begin.
  std::string page;
  /// Who last sent it.
  std::string principal;
  core::JobState state{};
  int sends = 0;
  int cancels = 0;
  /// For a poll: an answer that is a little old will not do.
  bool is_pressing = false;
  /// When the job was first thought of: nothing with its key is older.
  Time created;
  /// For a submit: it must not leave after this.
  Time deadline;
  std::optional<Duration> timeout;

  std::string run_id;
  std::string run_folder;
  std::string flow;
  std::string task;
  int attempt = 0;
  /// The names of the secrets to mask in what the job prints.
  std::vector<std::string> secrets;

  /// To be called once, now or later.
  std::function<void(Answer)> reply;
  /// For a driver that learns of a change by itself: as a reply to a poll, at any time.
  std::function<void(Answer)> report;

  /// With all but what only the job's run knows.
  static Call about(const core::Job& job, const core::Custody& custody);
};

/// A live job that a service shows, whatever the ledger says.
struct Stray {
  /// Enough of a record to cancel it by.
  core::Job job;
  std::string run_folder;
  /// The service's own retry of the job with this key, which may have another id.
  bool is_retry = false;
};

/// What came of looking for strays.
struct Survey {
  struct Gap {
    /// As `Stray::job.request`.
    std::string place;
    std::string message;
  };

  std::vector<Stray> strays;
  std::vector<Gap> gaps;
  /// The service gave at least one list, if only of its places.
  bool was_reached = false;
};

/// One service, reached in one way. A driver speaks its protocol and nothing more: it never
/// repeats a call or decides. The core does that, from the `Terms` and the answers.
class Service {
 public:
  virtual ~Service() = default;

  [[nodiscard]] virtual core::Terms terms() const = 0;
  /// Whoever makes a call takes from this first.
  virtual net::RateLimit& rate_limit(core::Verb verb) = 0;
  /// How many calls of one verb may be awaiting their answers.
  [[nodiscard]] virtual std::size_t concurrency() const { return 32; }
  /// How many jobs one `poll` can take.
  [[nodiscard]] virtual std::size_t poll_batch() const { return 1; }
  /// Whether even a call other than a submit would be wrong without this request's secrets.
  [[nodiscard]] virtual bool needs_secrets_of(const std::string& /*request*/) const {
    return false;
  }

  /// Calls are waiting, so credentials may need to be fetched.
  virtual void get_ready(Time /*now*/) {}
  /// False while calls have to wait for those.
  [[nodiscard]] virtual bool is_ready() const { return true; }
  [[nodiscard]] virtual bool is_releasing() const { return false; }
  /// Who we would be to the service now. What one principal sent, another may be unable to see.
  virtual std::string principal() = 0;

  /// Starts the job under its key. The same call must always make the same request.
  virtual void submit(Call call) = 0;
  /// Reads one page in search of jobs that carry the key, and changes nothing.
  virtual void find(Call call) = 0;
  virtual void poll(std::vector<Call> calls) = 0;
  /// Asks the job to stop; harmless to repeat. With no handle, which happens only if the terms say
  /// `can_fence`, it takes the key if that is still free, and stops nothing.
  virtual void cancel(Call call) = 0;
  /// One of those four.
  void make(core::Verb verb, std::vector<Call> calls);
  /// The job's end is in the store, so its service may forget it. This is tried once, and has no
  /// reply.
  virtual void release(Call /*call*/) {}  // NOLINT(*-value-param): for those that keep it

  // For a fiber.

  /// The live jobs whose keys start with `prefix`: in `places`, and wherever else it can think of.
  virtual Survey survey(const std::string& /*prefix*/, const std::vector<std::string>& /*places*/) {
    return {};
  }
  /// Who the service takes us for, in words for a person.
  virtual Result<std::string> identify() { return principal(); }
};

/// Every service that a node can reach.
class Catalog {
 public:
  virtual ~Catalog() = default;

  /// Always the same object for the same arguments.
  virtual Service& service(const std::string& driver, const std::string& target) = 0;
};

}  // namespace moorage::drivers
