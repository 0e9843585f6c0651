#include "core/request.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/secrets.hpp"

namespace moorage::core {
namespace {

using Kind = flow::Reference::Kind;

}  // namespace

json::object outputs_to_json(const Outputs& outputs) {
  json::object object;
  for (const auto& [name, value] : outputs) {
    object[name] = value;
  }
  return object;
}

json::object describe_job(RunNumber run, const Job& job) {
  json::value request = stored_object(job.request);
  spell_references(request);
  // A hook's request holds the ledger itself.
  request.get_object().erase("files");
  return {
      {"id", JobId{run, job.number}.text()},
      {"task", job.task},
      {"attempt", job.attempt},
      {"driver", job.driver},
      {"state", name_of(job.state)},
      {"remote_id", text_or_null(job.remote_id)},
      {"exit_code", job.exit_code ? json::value(*job.exit_code) : json::value()},
      {"detail", text_or_null(job.detail)},
      {"last_error", text_or_null(job.last_error)},
      {"left_running", job.is_open() && job.intent == Intent::leave},
      {"cancel_requested", job.intent == Intent::cancel},
      {"in_doubt", job.doubt_since.has_value()},
      {"sends", job.sends},
      {"cancels", job.cancels},
      {"key", job.key},
      {"created", format_time(job.created)},
      {"ended", time_or_null(job.ended)},
      {"outputs", outputs_to_json(job.outputs)},
      {"usage", outputs_to_json(job.usage)},
      {"logs", text_or_null(job.logs)},
      {"target", stored_object(job.target)},
      {"request", std::move(request)},
  };
}

json::value TaskScope::look_up(const flow::Reference& reference) const {
  switch (reference.kind) {
    case Kind::param: {
      const auto* value = params_.if_contains(reference.name);
      return value != nullptr ? *value : json::value();
    }
    case Kind::env:
      return variable(reference.name);
    case Kind::run_id:
      return json::value(run_.header.id);
    case Kind::run_time:
      return json::value(
          format_time(std::chrono::floor<std::chrono::seconds>(run_.header.created)));
    case Kind::task_state:
      return json::value(name_of(run_.tasks[reference.task].state));
    case Kind::task_outputs:
      break;
  }
  const Outputs& outputs = run_.tasks[reference.task].outputs;
  if (reference.name.empty()) {
    return outputs_to_json(outputs);
  }
  const auto found = outputs.find(reference.name);
  return found != outputs.end() ? json::value(found->second) : json::value();
}

json::value TaskScope::variable(const std::string& name) const {
  if (name == flow::kill_script_variable) {
    const auto arguments = world_.kill_script();
    return json::array(arguments.begin(), arguments.end());
  }
  if (task_ != nullptr && task_->role != flow::Role::work && name.starts_with("MOORAGE_")) {
    if (json::object variables = hook_variables(); variables.contains(name)) {
      return variables[name];
    }
  }
  const auto value = world_.variable(name);
  return value ? json::value(*value) : json::value();
}

/// The jobs of the hook's task, or of all the run's tasks.
std::vector<const Job*> TaskScope::jobs_of_hook() const {
  std::vector<const Job*> jobs;
  if (task_->owner != no_task) {
    if (const Job* job = run_.latest_job(run_.tasks[task_->owner])) {
      jobs.push_back(job);
    }
    return jobs;
  }
  for (const Job& job : run_.jobs) {
    if (!job.is_hook) {
      jobs.push_back(&job);
    }
  }
  return jobs;
}

json::object TaskScope::hook_variables() const {
  const bool of_task = task_->owner != no_task;
  const std::string& reason = of_task ? run_.tasks[task_->owner].reason : run_.header.reason;
  const bool stopped = std::ranges::none_of(jobs_of_hook(), &Job::is_open);
  return {{"MOORAGE_REASON", reason.empty() ? "succeeded" : reason},
          {"MOORAGE_JOBS_STOPPED", stopped ? "true" : "false"}};
}

Result<std::string> TaskScope::request() const {
  auto request = flow::render(*task_->request, *this);
  if (!request) {
    return std::unexpected(request.error());
  }
  if (task_->role != flow::Role::work && task_->driver == flow::process_driver) {
    json::object& process = request->as_object();
    for (const auto& entry : hook_variables()) {
      process["env"].as_object()[entry.key()] = entry.value();
    }
    json::array jobs;
    for (const Job* job : jobs_of_hook()) {
      jobs.emplace_back(describe_job(run_.header.number, *job));
    }
    process["files"] = json::object{{"MOORAGE_JOBS_FILE", json::serialize(jobs) + "\n"}};
  }
  return json::serialize(*request);
}

}  // namespace moorage::core
