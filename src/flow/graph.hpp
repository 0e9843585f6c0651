#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "flow/flow.hpp"

namespace moorage::flow {

/// Cycles among the tasks' `needs`, no two sharing a task. Each task in one needs the next, and
/// the last needs the first.
std::vector<std::vector<TaskIndex>> find_cycles(const std::vector<Task>& tasks);

/// Every task that can be reached from `from` along `edges` (`needs` or `needed_by`), nearest
/// first.
std::vector<TaskIndex> reachable(const std::vector<Task>& tasks, const std::vector<TaskIndex>& from,
                                 std::vector<TaskIndex> Task::* edges);

/// Answers "is this task upstream of that one?" many times without walking the graph for each.
class Ancestry {
 public:
  explicit Ancestry(const std::vector<Task>& tasks) : tasks_(tasks) {}
  bool is_upstream(TaskIndex ancestor, TaskIndex task);

 private:
  /// When a depth-first walk down the graph entered and left a task.
  struct Visit {
    std::uint32_t entered = 0;
    std::uint32_t left = 0;
  };
  void walk();

  const std::vector<Task>& tasks_;
  std::vector<Visit> visits_;
  std::unordered_map<TaskIndex, std::unordered_set<TaskIndex>> known_descendants_;
};

}  // namespace moorage::flow
