#include "flow/graph.hpp"

#include <algorithm>

namespace moorage::flow {

std::vector<std::vector<TaskIndex>> find_cycles(const std::vector<Task>& tasks) {
  enum class Mark : std::uint8_t { unseen, on_path, done };
  std::vector<Mark> marks(tasks.size());
  std::vector<std::size_t> next_need(tasks.size());
  std::vector<std::vector<TaskIndex>> cycles;
  std::vector<TaskIndex> path;
  const auto enter = [&](TaskIndex task) {
    marks[task] = Mark::on_path;
    path.push_back(task);
  };
  for (TaskIndex start = 0; start < tasks.size(); ++start) {
    if (marks[start] == Mark::unseen) {
      enter(start);
    }
    while (!path.empty()) {
      const TaskIndex task = path.back();
      if (next_need[task] == tasks[task].needs.size()) {
        marks[task] = Mark::done;
        path.pop_back();
        continue;
      }
      const TaskIndex need = tasks[task].needs[next_need[task]++];
      if (marks[need] == Mark::unseen) {
        enter(need);
      } else if (marks[need] == Mark::on_path) {
        const auto first = std::prev(std::ranges::find(path.rbegin(), path.rend(), need).base());
        for (const TaskIndex member : cycles.emplace_back(first, path.end())) {
          marks[member] = Mark::done;
        }
        path.erase(first, path.end());
      }
    }
  }
  return cycles;
}

std::vector<TaskIndex> reachable(const std::vector<Task>& tasks, const std::vector<TaskIndex>& from,
                                 std::vector<TaskIndex> Task::* edges) {
  std::unordered_set<TaskIndex> seen;
  std::vector<TaskIndex> found;
  const auto expand = [&](TaskIndex task) {
    std::ranges::copy_if(tasks[task].*edges, std::back_inserter(found),
                         [&](TaskIndex next) { return seen.insert(next).second; });
  };
  std::ranges::for_each(from, expand);
  for (std::size_t next = 0; next < found.size(); ++next) {  // NOLINT(*-loop-convert): it grows
    expand(found[next]);
  }
  return found;
}

void Ancestry::walk() {
  visits_.resize(tasks_.size());
  std::uint32_t clock = 0;
  std::vector<std::pair<TaskIndex, std::size_t>> path;
  const auto enter = [&](TaskIndex task) {
    if (visits_[task].entered == 0) {
      visits_[task].entered = ++clock;
      path.emplace_back(task, 0);
    }
  };
  for (TaskIndex root = 0; root < visits_.size(); ++root) {
    if (tasks_[root].needs.empty()) {
      enter(root);
    }
    while (!path.empty()) {
      if (auto& [task, next] = path.back(); next < tasks_[task].needed_by.size()) {
        enter(tasks_[task].needed_by[next++]);
      } else {
        visits_[task].left = ++clock;
        path.pop_back();
      }
    }
  }
}

// Looks upward from the task, until it meets one that is known to lie below the ancestor.
bool Ancestry::is_upstream(TaskIndex ancestor, TaskIndex task) {
  if (visits_.empty()) {
    walk();
  }
  const auto was_walked_through_ancestor = [&](TaskIndex other) {
    return visits_[ancestor].entered < visits_[other].entered &&
           visits_[other].left < visits_[ancestor].left;
  };
  if (was_walked_through_ancestor(task)) {
    return true;
  }
  auto& descendants = known_descendants_[ancestor];
  std::unordered_set<TaskIndex> seen;
  std::vector<TaskIndex> queue{task};
  for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(*-loop-convert): it grows
    for (const TaskIndex need : tasks_[queue[next]].needs) {
      if (need == ancestor || was_walked_through_ancestor(need) || descendants.contains(need)) {
        descendants.insert(task);
        return true;
      }
      if (seen.insert(need).second) {
        queue.push_back(need);
      }
    }
  }
  return false;
}

}  // namespace moorage::flow
