#include "flow/symbols.hpp"

#include "base/secrets.hpp"

namespace moorage::flow {
namespace {

using Kind = Reference::Kind;

FormPtr reference_form(Reference reference, bool is_free_text,
                       std::vector<std::string> choices = {}) {
  Form form;
  form.is_from_outside = true;
  form.keys = std::move(choices);
  form.op = Form::Op::reference;
  form.reference = std::move(reference);
  form.is_free_text = is_free_text;
  return share(std::move(form));
}

FormPtr secret_form(std::string name) {
  Form form;
  form.op = Form::Op::secret;
  form.name = std::move(name);
  form.is_free_text = true;
  form.holds_secret = true;
  return share(std::move(form));
}

std::string pop_front(std::vector<std::string>& path) {
  if (path.empty()) {
    return {};
  }
  std::string first = std::move(path.front());
  path.erase(path.begin());
  return first;
}

/// Vars that are built from vars could double in size at every step.
Result<FormPtr> within_limits(FormPtr form, std::string_view name) {
  constexpr std::size_t heaviest = 1000000;
  constexpr std::size_t deepest = 256;
  if (form->weight > heaviest || form->depth > deepest) {
    return fail("`{}` expands to more than {} values or {} levels", name, heaviest, deepest);
  }
  return form;
}

std::unexpected<Error> unknown(std::string_view what, std::string_view name, const Words& known) {
  return fail("unknown {} `{}`{}", what, name, suggestion(name, known));
}

}  // namespace

Result<FormPtr> FlowSymbols::resolve(std::vector<std::string>& path) {
  static const Words roots{"params", "vars", "env", "secrets", "tasks", "run", "job"};
  const std::string root = pop_front(path);
  if (std::ranges::count(roots, root) == 0) {
    return unknown("name", root, roots);
  }
  const std::string name = pop_front(path);
  if (name.empty()) {
    return fail("`{0}` needs a name after it, as in {0}.NAME", root);
  }
  if (root == "params") {
    return param(name);
  }
  if (root == "vars") {
    return var(name);
  }
  if (root == "env") {
    return variable(name);
  }
  if (root == "secrets") {
    return secret_form(name);
  }
  if (root == "job") {
    return job_field(name);
  }
  if (root == "tasks") {
    return task_field(name, path);
  }
  if (name == "id" || name == "time") {
    return reference_form({.kind = name == "id" ? Kind::run_id : Kind::run_time}, false);
  }
  return unknown("run field", name, {"id", "time"});
}

Result<FormPtr> FlowSymbols::param(const std::string& name) const {
  const auto found = std::ranges::find(flow_.params, name, &Param::name);
  if (found == flow_.params.end()) {
    Words known;
    std::ranges::transform(flow_.params, std::back_inserter(known),
                           [](const Param& param) { return std::string_view(param.name); });
    return unknown("parameter", name, known);
  }
  return reference_form({.kind = Kind::param, .name = name}, can_carry_code(found->type),
                        found->choices);
}

Result<FormPtr> FlowSymbols::var(const std::string& name) const {
  const auto found = vars.find(name);
  return found != vars.end() ? within_limits(found->second, name)
                             : unknown("var", name, keys_of(vars));
}

Result<FormPtr> FlowSymbols::variable(const std::string& name) const {
  const auto own = std::ranges::find(env.rbegin(), env.rend(), name, &Bindings::value_type::first);
  if (own != env.rend()) {
    return within_limits(own->second, name);
  }
  if (name == "AWS_SECRET_ACCESS_KEY" || name == "AWS_SESSION_TOKEN" || name == "PGPASSWORD" ||
      is_own_credential(name)) {
    return fail("the value of `env.{}` would be stored with the job; use `secrets` for it", name);
  }
  return reference_form({.kind = Kind::env, .name = name}, true);
}

Result<FormPtr> FlowSymbols::job_field(const std::string& name) const {
  if (!sees_job) {
    return fail(
        "`job.{}` is only for the `with` of `http` and `plugin`; a process has $MOORAGE_JOB_KEY",
        name);
  }
  return name == "key" || name == "id"
             ? Result<FormPtr>(
                   text_form(secret_reference(std::string(job_reference_prefix) + name)))
             : unknown("job field", name, {"key", "id"});
}

Result<FormPtr> FlowSymbols::task_field(const std::string& name, std::vector<std::string>& rest) {
  const auto found = tasks.find(name);
  if (found == tasks.end()) {
    if (task_names_.empty()) {
      task_names_ = keys_of(tasks);
    }
    return unknown("task", name, task_names_);
  }
  if (!may_read(found->second)) {
    return reader == no_task
               ? fail("only a task or a hook can read `tasks.{}`", name)
               : fail("the task `{0}` may not have ended yet; add `{0}` to `needs`", name);
  }
  const std::string field = pop_front(rest);
  if (field == "state") {
    return reference_form({.kind = Kind::task_state, .task = found->second}, false,
                          {task_states.begin(), task_states.end()});
  }
  if (field == "outputs") {
    return reference_form(
        {.kind = Kind::task_outputs, .name = pop_front(rest), .task = found->second}, true);
  }
  return field.empty() ? fail("a task is read as tasks.{0}.outputs.NAME or tasks.{0}.state", name)
                       : unknown("task field", field, {"outputs", "state"});
}

bool FlowSymbols::may_read(TaskIndex task) {
  if (reader == no_task) {
    return false;
  }
  const Task& asking = flow_.tasks[reader];
  if (asking.role == Role::work) {
    return ancestry_.is_upstream(task, reader);
  }
  return asking.owner == no_task || asking.owner == task ||
         ancestry_.is_upstream(task, asking.owner);
}

}  // namespace moorage::flow
