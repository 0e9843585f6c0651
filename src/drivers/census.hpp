#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "drivers/service.hpp"

namespace moorage::drivers {

/// The latest listing of our live jobs in one place, which answers their polls when there are many.
/// It can only ever say "still active": how a job ended is always asked of the service.
class Census {
 public:
  /// What a listing showed: each job's detail, by `fingerprint`.
  using Roll = std::unordered_map<std::size_t, std::string>;
  static std::size_t fingerprint(std::string_view remote_id);

  /// What was said of the job, if that is recent enough for it.
  std::optional<std::string> consult(const Call& call, Duration longest_poll, Time now);
  /// The service was asked about the job itself.
  void note(const Call& call, bool is_active, std::size_t crowd);

  /// True if a new listing would save calls. It then counts as begun.
  bool take_due(std::size_t crowd, Time now);
  /// Nothing if it failed.
  void finish(std::optional<Roll> roll, std::size_t pages, Time now);
  /// For a listing that has begun: no job that was polled since the last is older.
  [[nodiscard]] Time oldest() const { return oldest_wanted_; }

 private:
  Roll roll_;
  Time roll_began_;
  Duration roll_took_{};
  std::size_t pages_ = 1;

  /// Live jobs that the roll lacks, up to a crowd of them.
  std::unordered_set<std::size_t> unlisted_;
  std::size_t polls_ = 0;
  Time oldest_ = never;
  Time oldest_wanted_;
  Time began_;
  Time next_;
};

}  // namespace moorage::drivers
