#include "flow/flow.hpp"

#include <filesystem>

#include "flow/params.hpp"
#include "flow/task_reader.hpp"

namespace moorage::flow {
namespace {

constexpr std::size_t most_tasks = 200000;
constexpr std::size_t longest_name = 250;
constexpr std::array flow_hooks{Role::on_kill, Role::on_failure, Role::on_success, Role::finally};

void collect_secrets(const Form& form, std::vector<std::string>& names) {
  if (form.op == Form::Op::secret && std::ranges::count(names, form.name) == 0) {
    names.push_back(form.name);
  }
  for (const FormPtr& operand : form.operands) {
    if (operand->holds_secret) {
      collect_secrets(*operand, names);
    }
  }
}

/// Reads the top level of a flow file.
class FlowReader {
 public:
  FlowReader(Flow& flow, const Vocabulary& vocabulary, Diagnostics& diagnostics)
      : flow_(flow),
        vocabulary_(vocabulary),
        reader_(flow.source.text, diagnostics),
        symbols_(flow),
        forms_(reader_, symbols_) {}

  void read(const Node& root) {
    if (root.kind != Node::Kind::map) {
      reader_.error(root, "a flow is a mapping with a `tasks` key");
      return;
    }
    check_keys(root);
    read_settings(root);
    for (const auto& [key, value] : reader_.entries(root.find("params"), "`params`")) {
      flow_.params.push_back(read_param(*key, *value));
    }
    for (const auto& [key, value] : reader_.entries(root.find("vars"), "`vars`")) {
      symbols_.vars.emplace(key->text, forms_.read(*value, Shape::any()));
    }
    const auto tasks = declare_tasks(root);
    read_needs(tasks);

    TaskReader bodies(flow_, vocabulary_, reader_, symbols_, root.find("defaults"));
    bodies.read_env(root.find("env"));
    for (TaskIndex index = 0; index < tasks.size() && !reader_.has_seen_enough(); ++index) {
      bodies.read_task(index, *tasks[index].value);
    }
    for (const Role role : flow_hooks) {
      if (const Node* hook = root.find(name_of(role))) {
        bodies.read_flow_hook(role, *hook);
      }
    }
    bodies.add_kill_script();
    for (Task& task : flow_.tasks) {
      if (task.request) {
        collect_secrets(*task.request, task.secrets);
        collect_secrets(*task.request, flow_.secrets);
      }
    }
  }

 private:
  void check_keys(const Node& root) {
    static const Words known{"name",    "description", "labels",     "params",  "vars",
                             "env",     "defaults",    "tasks",      "timeout", "max_active_tasks",
                             "on_kill", "on_failure",  "on_success", "finally"};
    for (const auto& [key, value] : root.entries) {
      const bool holds_anchors = key->text.starts_with("x-") || key->text.starts_with('.');
      if (!holds_anchors && std::ranges::count(known, key->text) == 0) {
        reader_.unknown(*key, "flow key", known);
      }
    }
  }

  void check_name(const Node& node, std::string_view what) {
    if (node.text.empty() || node.text != one_line(node.text, longest_name) ||
        node.text.contains('/')) {
      reader_.error(node, fmt::format("a {}'s name is one line of 1 to {} bytes, with no `/`", what,
                                      longest_name));
    }
  }

  void read_settings(const Node& root) {
    flow_.name = one_line(std::filesystem::path(flow_.source.path).stem().string());
    if (const auto name = reader_.text(root.find("name"))) {
      check_name(*root.find("name"), "flow");
      flow_.name = *name;
    }
    flow_.timeout = reader_.duration(root.find("timeout"), 1ms);
    if (const auto most = reader_.integer(root.find("max_active_tasks"), 1, 10000)) {
      flow_.max_active_tasks = static_cast<std::size_t>(*most);
    }
  }

  /// A parameter is a mapping, or just its default.
  Param read_param(const Node& key, const Node& body) {
    static const Words known{"type", "default", "choices", "description"};
    const bool is_spelled_out = body.kind == Node::Kind::map || body.kind == Node::Kind::null;
    const Node* fallback = is_spelled_out ? body.find("default") : &body;
    if (is_spelled_out) {
      reader_.check_keys(body, "parameter", known);
    }
    Param param{.name = key.text, .type = param_type(body, fallback)};
    for (const Node* choice : Reader::items(body.find("choices"))) {
      param.choices.push_back(reader_.text(choice).value_or(""));
    }
    if ((param.type == ValueType::choice) == param.choices.empty()) {
      reader_.error(body, "`type: choice` and a list of `choices` go together");
    } else if (fallback != nullptr) {
      param.default_value = forms_.read(*fallback, Shape::of(param.type));
      check_default(param, *fallback);
    }
    return param;
  }

  ValueType param_type(const Node& body, const Node* fallback) {
    if (const Node* type = body.find("type")) {
      const auto named = from_name<ValueType>(type->text);
      if (!named) {
        constexpr auto names = names_of(ValueType{});
        reader_.unknown(*type, "parameter type", Words(names.begin(), names.end()));
      }
      return named.value_or(ValueType::string);
    }
    if (body.find("choices") != nullptr) {
      return ValueType::choice;
    }
    if (fallback == nullptr) {
      return ValueType::string;
    }
    const FormPtr form = forms_.read(*fallback, Shape::any());
    if (form->op == Form::Op::list || form->op == Form::Op::object) {
      return form->op == Form::Op::list ? ValueType::list : ValueType::object;
    }
    if (form->literal.is_number()) {
      return form->literal.is_double() ? ValueType::number : ValueType::integer;
    }
    return form->literal.is_bool() ? ValueType::boolean : ValueType::string;
  }

  void check_default(const Param& param, const Node& node) {
    const Form& form = *param.default_value;
    if (form.holds_secret) {
      reader_.error(node,
                    "parameters are stored, so a default cannot be a secret; use it in the task");
    } else if (param.type == ValueType::choice && form.op == Form::Op::literal) {
      if (const auto value = accept_value(param, form.literal); !value) {
        reader_.error(node, value.error().message);
      }
    }
  }

  std::span<const Node::Entry> declare_tasks(const Node& root) {
    const Node* node = root.find("tasks");
    const auto tasks = reader_.entries(node, "`tasks`");
    if (tasks.size() > most_tasks) {
      reader_.error(*node, fmt::format("the flow has more than the limit of {} tasks", most_tasks));
      return {};
    }
    if (node == nullptr || node->kind == Node::Kind::null ||
        (node->kind == Node::Kind::map && tasks.empty())) {
      reader_.error(node != nullptr ? *node : root,
                    "the flow has no tasks; add some under `tasks`");
    }
    flow_.tasks.reserve(tasks.size() + flow_hooks.size() + 1);
    symbols_.tasks.reserve(tasks.size());
    for (const auto& [key, body] : tasks) {
      check_name(*key, "task");
      symbols_.tasks.emplace(key->text, flow_.tasks.size());
      flow_.tasks.emplace_back().name = key->text;
    }
    return tasks;
  }

  void read_needs(std::span<const Node::Entry> tasks) {
    Words names;
    for (TaskIndex index = 0; index < tasks.size(); ++index) {
      for (const Node* need : Reader::items(tasks[index].value->find("needs"))) {
        const auto found = symbols_.tasks.find(need->text);
        if (found != symbols_.tasks.end()) {
          link(found->second, index);
        } else if (need->text.contains(',')) {
          reader_.error(*need, fmt::format("write several tasks as a list: [{}]", need->text));
        } else if (reader_.text(need)) {
          names = names.empty() ? keys_of(symbols_.tasks) : std::move(names);
          reader_.unknown(*need, "task", names);
        }
      }
    }
    for (const auto& cycle : find_cycles(flow_.tasks)) {
      Words path;
      for (const TaskIndex task : cycle) {
        path.push_back(flow_.tasks[task].name);
      }
      path.push_back(path.front());
      reader_.error(*tasks[cycle.front()].value->find("needs"),
                    fmt::format("these tasks need each other in a cycle: {}", join(path, " -> ")));
    }
  }

  void link(TaskIndex need, TaskIndex task) {
    auto& needed_by = flow_.tasks[need].needed_by;
    if (needed_by.empty() || needed_by.back() != task) {
      needed_by.push_back(task);
      flow_.tasks[task].needs.push_back(need);
    }
  }

  Flow& flow_;
  const Vocabulary& vocabulary_;
  Reader reader_;
  FlowSymbols symbols_;
  FormReader forms_;
};

}  // namespace

std::shared_ptr<const Flow> compile(Source source, const Vocabulary& vocabulary,
                                    Diagnostics& diagnostics) {
  auto flow = std::make_shared<Flow>();
  flow->source = std::move(source);
  if (const Document document(flow->source.text, diagnostics); document.root() != nullptr) {
    FlowReader(*flow, vocabulary, diagnostics).read(*document.root());
  }
  return diagnostics.has_errors() ? nullptr : flow;
}

}  // namespace moorage::flow
