#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "core/protocol.hpp"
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
  /// For a find: the `next_page` of the last answer, or empty to begin.
  std::string page;
  /// Who last sent it.
  std::string principal;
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
};

/// One service, reached in one way. A driver speaks its protocol and nothing more: it never
/// repeats a call, sleeps or decides. The core does that, from the `Terms` and the answers.
class Service {
 public:
  virtual ~Service() = default;

  [[nodiscard]] virtual core::Terms terms() const = 0;
  [[nodiscard]] virtual net::RateLimit rate_limit(core::Verb verb) const = 0;
  /// How many calls of one verb may be awaiting their answers.
  [[nodiscard]] virtual std::size_t concurrency() const { return 32; }
  /// How many jobs one `poll` can take.
  [[nodiscard]] virtual std::size_t poll_batch() const { return 1; }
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
};

/// Every service that a node can reach.
class Catalog {
 public:
  virtual ~Catalog() = default;

  /// Works out, from today's settings, a target that will mean the same place from then on.
  virtual Result<std::string> locate(const std::string& driver, const std::string& connection) = 0;
  /// Always the same object for the same arguments.
  virtual Service& service(const std::string& driver, const std::string& target) = 0;
};

}  // namespace moorage::drivers
