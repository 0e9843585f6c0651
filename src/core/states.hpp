#pragma once

#include <array>
#include <cstdint>

#include "base/names.hpp"
#include "flow/scope.hpp"

namespace moorage::core {

// In each of these the open states come first.

enum class RunState : std::uint8_t { running, paused, killing, succeeded, failed, killed, aborted };
constexpr auto names_of(RunState /*tag*/) {
  return std::to_array<std::string_view>(
      {"running", "paused", "killing", "succeeded", "failed", "killed", "aborted"});
}
constexpr bool is_final(RunState state) { return state >= RunState::succeeded; }

enum class TaskState : std::uint8_t {
  pending,
  queued,
  running,
  retrying,
  killing,
  unknown,
  succeeded,
  failed,
  killed,
  skipped,
  upstream_failed,
};
constexpr auto names_of(TaskState /*tag*/) { return flow::task_states; }
static_assert(name_of(TaskState::upstream_failed) == "upstream_failed");
constexpr bool is_final(TaskState state) { return state >= TaskState::succeeded; }

/// `abandoned` is a job that never started, or that a person gave up on.
enum class JobState : std::uint8_t {
  submitting,
  active,
  cancelling,
  unknown,
  succeeded,
  failed,
  cancelled,
  abandoned,
};
constexpr auto names_of(JobState /*tag*/) {
  return std::to_array<std::string_view>({"submitting", "active", "cancelling", "unknown",
                                          "succeeded", "failed", "cancelled", "abandoned"});
}
constexpr bool is_final(JobState state) { return state >= JobState::succeeded; }

}  // namespace moorage::core
