#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.hpp"

namespace moorage::flow {

/// A task's place in its flow.
using TaskIndex = std::uint32_t;
inline constexpr TaskIndex no_task = ~TaskIndex{0};

/// The names of `core::TaskState`, here so that a comparison with one can be checked.
inline constexpr auto task_states = std::to_array<std::string_view>(
    {"pending", "queued", "running", "retrying", "killing", "unknown", "succeeded", "failed",
     "killed", "skipped", "upstream_failed"});

/// A name in an expression that has a value only once there is a run.
struct Reference {
  enum class Kind : std::uint8_t { param, env, run_id, run_time, task_state, task_outputs };
  Kind kind = Kind::param;
  /// The parameter, the variable, or one output; empty for all of a task's outputs.
  std::string name;
  TaskIndex task = no_task;
};

class Scope {
 public:
  virtual ~Scope() = default;
  /// Null where there is no such value.
  [[nodiscard]] virtual json::value look_up(const Reference& reference) const = 0;
};

}  // namespace moorage::flow
