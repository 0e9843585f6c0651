#pragma once

#include <vector>

#include "core/records.hpp"

namespace moorage::core {

/// The records that differ from the store's.
struct Changes {
  bool header = false;
  /// The flow is new or has been replaced, so every task's place may be too.
  bool flow = false;
  std::vector<TaskIndex> tasks;
  std::vector<JobNumber> jobs;
  std::vector<Event> events;

  [[nodiscard]] bool empty() const {
    return !header && !flow && tasks.empty() && jobs.empty() && events.empty();
  }
};

}  // namespace moorage::core
