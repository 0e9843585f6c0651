#pragma once

#include <memory>
#include <string>

#include "base/json_fwd.hpp"
#include "core/records.hpp"
#include "core/world.hpp"
#include "flow/flow.hpp"

namespace moorage::core {

/// What the expressions of one task see, and the request that they make.
class TaskScope final : public flow::Scope {
 public:
  /// `task` is null while a run's parameters are being worked out.
  TaskScope(const RunRecords& run, const json::object& params, const flow::Task* task, World& world)
      : run_(run), params_(params), task_(task), world_(world) {}

  [[nodiscard]] json::value look_up(const flow::Reference& reference) const override;
  /// The task's request, as it is stored.
  [[nodiscard]] Result<std::string> request() const;

 private:
  [[nodiscard]] json::value variable(const std::string& name) const;
  [[nodiscard]] json::object hook_variables() const;
  [[nodiscard]] std::vector<const Job*> jobs_of_hook() const;

  const RunRecords& run_;
  const json::object& params_;
  const flow::Task* task_;
  World& world_;
};

/// A job as hooks, `status` and `jobs` show it.
json::object describe_job(RunNumber run, const Job& job);
json::object outputs_to_json(const Outputs& outputs);

}  // namespace moorage::core
