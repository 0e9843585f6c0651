#pragma once

// Internal to `flow`.

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "base/text.hpp"
#include "flow/expression.hpp"
#include "flow/flow.hpp"
#include "flow/graph.hpp"

namespace moorage::flow {

/// Named values in the order that they were given. Where a name repeats, the last one counts.
using Bindings = std::vector<std::pair<std::string, FormPtr>>;

/// The names that a flow's expressions can use, as far as the flow has been read.
class FlowSymbols final : public Symbols {
 public:
  explicit FlowSymbols(const Flow& flow) : flow_(flow), ancestry_(flow.tasks) {}

  Result<FormPtr> resolve(std::vector<std::string>& path) override;

  /// Who is asking: a task sees those upstream of it, its hooks see it too, and a flow's hooks
  /// see every task. `no_task` sees none.
  TaskIndex reader = no_task;
  /// Whether `job.key` and `job.id` mean anything here.
  bool sees_job = false;
  /// The flow's and the task's own `env`, which come before moorage's environment.
  Bindings env;
  std::unordered_map<std::string, FormPtr> vars;
  std::unordered_map<std::string_view, TaskIndex> tasks;

 private:
  Result<FormPtr> param(const std::string& name) const;
  Result<FormPtr> var(const std::string& name) const;
  [[nodiscard]] Result<FormPtr> variable(const std::string& name) const;
  [[nodiscard]] Result<FormPtr> job_field(const std::string& name) const;
  Result<FormPtr> task_field(const std::string& name, std::vector<std::string>& rest);
  bool may_read(TaskIndex task);

  const Flow& flow_;
  Ancestry ancestry_;
  /// For suggestions, once one is needed.
  Words task_names_;
};

/// The keys of a map, sorted, for a suggestion.
template <class Map>
Words keys_of(const Map& map) {
  Words keys;
  for (const auto& entry : map) {
    keys.emplace_back(entry.first);
  }
  std::ranges::sort(keys);
  return keys;
}

}  // namespace moorage::flow
