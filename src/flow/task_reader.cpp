#include "flow/task_reader.hpp"

#include <filesystem>

#include "flow/interpreters.hpp"

namespace moorage::flow {
namespace {

using Op = Form::Op;

constexpr Duration default_hook_timeout = 10min;
constexpr Duration default_kill_grace = 10s;
/// Linux passes no longer argument to a program.
constexpr std::size_t longest_script = (std::size_t{128} << 10) - 1;
constexpr std::array task_hooks{Role::on_kill, Role::on_failure, Role::on_retry};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Keys {
  Words settings{"shell",         "working_dir", "env",         "connection",
                 "poll_interval", "retries",     "retry_delay", "retry_backoff",
                 "timeout",       "kill_grace",  "kill_timeout"};
  Words hook = Words{"run", "uses", "with"} + settings;
  Words custody{"cancel_on_kill", "durable", "on_kill", "on_failure", "on_retry"};
  Words defaults = settings + custody;
  Words task = hook + custody + Words{"needs", "if", "description"};
};

const Keys& keys() {
  static const Keys all;
  return all;
}

const Shape& script_shape() {
  static const Shape shape = Shape::code(
      R"(add `env: {{{variable}: "{expression}"}}` and write "${variable}", or give `run` as an argument list)");
  return shape;
}

const Shape& text_shape() {
  static const Shape shape = Shape::text();
  return shape;
}

const Node* find_in(const Node* map, std::string_view key) {
  return map != nullptr ? map->find(key) : nullptr;
}

}  // namespace

const Node* TaskReader::Layers::setting(std::string_view key) const {
  return is_hook ? find_in(own, key) : surrounding(key);
}

const Node* TaskReader::Layers::surrounding(std::string_view key) const {
  for (const Node* layer : {own, owner, defaults}) {
    if (const Node* value = find_in(layer, key)) {
      // `timeout: null` takes a default back.
      return value->kind == Node::Kind::null ? nullptr : value;
    }
  }
  return nullptr;
}

TaskReader::TaskReader(Flow& flow, const Vocabulary& vocabulary, Reader& reader,
                       FlowSymbols& symbols, const Node* defaults)
    : flow_(flow),
      vocabulary_(vocabulary),
      reader_(reader),
      symbols_(symbols),
      forms_(reader, symbols),
      defaults_(defaults),
      folder_(text_form(std::filesystem::path(flow.source.path).parent_path().string())) {
  if (defaults != nullptr) {
    reader_.check_keys(*defaults, "`defaults`", keys().defaults);
  }
}

void TaskReader::read_task(TaskIndex index, const Node& body) {
  if (body.kind == Node::Kind::scalar) {
    reader_.error(body,
                  fmt::format("a task is a mapping; write `run: {}` on the line below its name",
                              one_line(body.text, 40)));
    return;
  }
  if (!reader_.check_keys(body, "task", keys().task)) {
    return;
  }
  const Layers layers{.own = &body, .defaults = defaults_};
  read_body(index, layers, body.find("run"));
  Task& task = flow_.tasks[index];
  task.cancel_on_kill = reader_.boolean(layers.setting("cancel_on_kill")).value_or(true);
  task.durable = reader_.boolean(layers.setting("durable")).value_or(true);
  for (const Role role : task_hooks) {
    if (const Node* hook = layers.setting(name_of(role))) {
      read_hook(index, &body, role, *hook);
    }
  }
}

TaskIndex TaskReader::add_hook(TaskIndex owner, Role role) {
  const auto index = static_cast<TaskIndex>(flow_.tasks.size());
  Task hook;
  hook.name = owner == no_task ? std::string(name_of(role))
                               : fmt::format("{}.{}", flow_.tasks[owner].name, name_of(role));
  hook.role = role;
  hook.owner = owner;
  hook.timeout = default_hook_timeout;
  flow_.tasks.push_back(std::move(hook));
  (owner == no_task ? flow_.hooks : flow_.tasks[owner].hooks)[role] = index;
  return index;
}

void TaskReader::read_hook(TaskIndex owner, const Node* owner_body, Role role, const Node& body) {
  const TaskIndex index = add_hook(owner, role);
  if (const auto& name = flow_.tasks[index].name; symbols_.tasks.contains(name)) {
    reader_.error(body,
                  fmt::format("this hook is called `{}`, as a task is; rename the task", name));
  }
  const bool is_task_body = body.kind == Node::Kind::map;
  if (is_task_body) {
    reader_.check_keys(body, "hook", keys().hook);
  }
  const Layers layers{.own = is_task_body ? &body : nullptr,
                      .owner = owner_body,
                      .defaults = defaults_,
                      .is_hook = true};
  read_body(index, layers, is_task_body ? body.find("run") : &body);
}

void TaskReader::add_kill_script() {
  Form script;
  script.op = Op::reference;
  script.reference = {.kind = Reference::Kind::env, .name = std::string(kill_script_variable)};
  Task& hook = flow_.tasks[add_hook(no_task, Role::kill_script)];
  hook.name = "hooks/job_kill";
  hook.driver = process_driver;
  hook.request = process_request(cast_form(share(std::move(script)), ValueType::list), {});
}

void TaskReader::read_env(const Node* env) {
  for (const auto& [key, value] : reader_.entries(env, "`env`")) {
    if (key->text.empty() || key->text.contains('=')) {
      reader_.error(*key, "a variable's name may not be empty or hold `=`");
    }
    FormPtr form = value->kind == Node::Kind::null ? text_form(value->text)
                                                   : forms_.read(*value, text_shape());
    symbols_.env.emplace_back(key->text, std::move(form));
  }
}

void TaskReader::read_body(TaskIndex index, const Layers& layers, const Node* script) {
  Task& task = flow_.tasks[index];
  symbols_.reader = index;
  const std::size_t flow_variables = symbols_.env.size();
  for (const Node* layer : {layers.defaults, layers.owner, layers.own}) {
    read_env(find_in(layer, "env"));
  }
  if (const Node* condition = find_in(layers.own, "if")) {
    task.condition = forms_.condition(*condition);
  }
  const Node* uses = find_in(layers.own, "uses");
  if (uses != nullptr && script != nullptr) {
    reader_.error(*uses, "give either `run` or `uses`, not both");
  } else if (uses != nullptr) {
    read_remote(task, *uses, layers);
  } else if (const Node* with = find_in(layers.own, "with")) {
    reader_.error(*with, "`with` is the request of a driver; name one with `uses`");
  } else if (script != nullptr) {
    task.driver = process_driver;
    task.is_process = true;
    task.request = process_request(read_arguments(*script, layers.surrounding("shell")), layers);
  }
  read_limits(task, layers);
  symbols_.env.resize(flow_variables);
  symbols_.reader = no_task;
}

void TaskReader::read_limits(Task& task, const Layers& layers) {
  task.retries = static_cast<int>(reader_.integer(layers.setting("retries"), 0, 10000).value_or(0));
  task.retry_delay = reader_.duration(layers.setting("retry_delay")).value_or(task.retry_delay);
  task.retry_backoff = reader_.number(layers.setting("retry_backoff"), 1, 100).value_or(1);
  task.kill_timeout = reader_.duration(layers.setting("kill_timeout")).value_or(task.kill_timeout);
  task.poll_interval = reader_.duration(layers.setting("poll_interval"), 1ms);
  if (const auto timeout = reader_.duration(layers.setting("timeout"), 1ms)) {
    task.timeout = timeout;
  }
}

void TaskReader::read_remote(Task& task, const Node& uses, const Layers& layers) {
  const auto name = reader_.text(&uses);
  const auto driver = vocabulary_.drivers.find(name.value_or(""));
  if (driver == vocabulary_.drivers.end()) {
    if (name) {
      reader_.unknown(uses, "driver", keys_of(vocabulary_.drivers));
    }
    return;
  }
  task.driver = driver->first;
  task.is_process = driver->second.is_process;
  if (const Node* with = layers.own->find("with")) {
    symbols_.sees_job = driver->second.sees_job;
    task.request = compact(forms_.read(*with, driver->second.request));
    symbols_.sees_job = false;
  } else {
    reader_.error(uses, fmt::format("`{}` needs its request under `with`", task.driver));
  }
  const Node* connection = layers.surrounding("connection");
  task.connection = reader_.text(connection).value_or("");
  if (const auto& known = vocabulary_.connections;
      !task.connection.empty() && known && std::ranges::count(*known, task.connection) == 0) {
    reader_.error(*connection,
                  fmt::format("the home's config.yaml has no connection `{}`{}", task.connection,
                              suggestion(task.connection, Words(known->begin(), known->end()))));
  }
}

FormPtr TaskReader::read_arguments(const Node& run, const Node* shell) {
  if (run.kind == Node::Kind::list) {
    static const Shape shape = Shape::arguments();
    if (run.items.empty()) {
      reader_.error(run, "the argument list is empty; start it with the program to run");
    }
    return forms_.read(run, shape);
  }
  if (run.text.size() > longest_script) {
    reader_.error(run,
                  "the script is longer than the limit of 128 KiB; keep it in a file and run that");
  }
  const std::string command = reader_.text(shell).value_or("/bin/sh");
  Words words = split(command, ' ');
  std::erase(words, "");
  if (words.empty() || command.contains('{')) {
    reader_.error(*shell, "`shell` is a program and its options, with no `${{ }}` or `{0}`");
    words = {"/bin/sh"};
  }
  words = words + script_options(words.front());
  std::vector<FormPtr> arguments;
  std::ranges::transform(words, std::back_inserter(arguments), text_form);
  arguments.push_back(forms_.read(run, script_shape()));
  return share(compound_form(Op::list, std::move(arguments)));
}

FormPtr TaskReader::process_request(FormPtr arguments, const Layers& layers) {
  const Duration grace =
      reader_.duration(layers.setting("kill_grace")).value_or(default_kill_grace);
  Bindings request{{"argv", std::move(arguments)},
                   {"env", object_form(symbols_.env)},
                   {"folder", folder_},
                   {"kill_grace_ms", literal_form(grace.count())}};
  if (const Node* working_dir = layers.surrounding("working_dir")) {
    request.emplace_back("working_dir", forms_.read(*working_dir, text_shape()));
  }
  return object_form(std::move(request));
}

}  // namespace moorage::flow
