#pragma once

// What passes between the core and a driver.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "core/records.hpp"

namespace moorage::core {

/// In the order in which calls go out when several are due.
enum class Verb : std::uint8_t { cancel, find, poll, submit };
constexpr auto names_of(Verb /*tag*/) {
  return std::to_array<std::string_view>({"cancel", "find", "poll", "submit"});
}
inline constexpr std::array all_verbs{Verb::cancel, Verb::find, Verb::poll, Verb::submit};

template <class T>
struct ByVerb {
  std::array<T, all_verbs.size()> values{};
  T& operator[](Verb verb) { return values.at(std::to_underlying(verb)); }
  const T& operator[](Verb verb) const { return values.at(std::to_underlying(verb)); }
};

/// What keeps a repeated submit from making a second job.
enum class Guard : std::uint8_t {
  /// The key is the job's id, so the service refuses a second.
  own_id,
  /// The service answers a repeat with the first job, for a time.
  token,
  /// Nothing does, but the job can be searched for by its key.
  marker,
  /// `find` says for certain whether the work was committed, is under way, or was neither.
  transaction,
  /// Nothing does, and there is no way to look.
  none,
};

constexpr auto names_of(Guard /*tag*/) {
  return std::to_array<std::string_view>({"own_id", "token", "marker", "transaction", "none"});
}

/// What a service guarantees.
struct Terms {
  Guard guard = Guard::none;
  /// Whether a `cancel` with no handle can take an unused key for good.
  bool can_fence = false;
  Duration token_life = 10min;
  /// For how long after it was sent a job is sure to be found.
  Duration retention = 24h;
  /// How long after its deadline a request may still land.
  Duration settle = 60s;
  Duration request_timeout = 30s;
  /// Polls slow from the first to the second as a job ages.
  Duration shortest_poll = 100ms;
  Duration longest_poll = 10s;
};

/// A job as its service reports it.
struct Sighting {
  /// Opaque to the core, and never empty.
  std::string handle;
  /// Tells one job from another.
  std::string remote_id;
  /// `active`, or a final state. What we fenced a key with is `abandoned`.
  JobState state = JobState::active;
  std::string detail;
  std::optional<int> exit_code;
  Outputs outputs;
  Outputs usage;
  std::string logs;
};

struct Answer {
  enum class Kind : std::uint8_t {
    /// `sightings` has the job; from a `find`, every job that carries the key.
    seen,
    /// The service has no such job. From a `find`: none on this page.
    absent,
    /// A cancel was taken in, which does not mean that the job has stopped.
    received,
    /// No job has the key, and now none can.
    fenced,
    /// The service said no, and would again.
    refused,
    /// The call had no effect: it was throttled, or never left.
    try_later,
    /// The call may or may not have had its effect.
    in_doubt,
  };

  Kind kind = Kind::in_doubt;
  std::string message;
  /// Along with trouble from a `poll`: the job has ended, but its outputs could not be read yet.
  std::vector<Sighting> sightings;
  /// From a `find` that has more to read: where the next call should go on.
  std::string next_page;
  /// The trouble lies with our credentials, so another node might do better.
  bool is_denied = false;
  /// The service asked us to slow down, or is full.
  bool is_throttled = false;

  static Answer seen(Sighting sighting) {
    Answer answer{.kind = Kind::seen};
    answer.sightings.push_back(std::move(sighting));
    return answer;
  }
  static Answer found(std::vector<Sighting> sightings) {
    return {sightings.empty() ? Kind::absent : Kind::seen, {}, std::move(sightings)};
  }
  static Answer refused(std::string message) { return {Kind::refused, std::move(message), {}}; }
  static Answer try_later(std::string message) { return {Kind::try_later, std::move(message), {}}; }
  static Answer in_doubt(std::string message) { return {Kind::in_doubt, std::move(message), {}}; }

  [[nodiscard]] bool is_trouble() const { return kind >= Kind::refused; }
};

}  // namespace moorage::core
