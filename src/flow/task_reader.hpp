#pragma once

// Internal to `flow`.

#include <string>

#include "flow/flow.hpp"
#include "flow/form_reader.hpp"
#include "flow/symbols.hpp"

namespace moorage::flow {

/// Reads what a task does and how, and adds its hooks to the flow.
class TaskReader {
 public:
  /// `defaults` may be null.
  TaskReader(Flow& flow, const Vocabulary& vocabulary, Reader& reader, FlowSymbols& symbols,
             const Node* defaults);

  void read_task(TaskIndex index, const Node& body);
  void read_flow_hook(Role role, const Node& body) { read_hook(no_task, nullptr, role, body); }
  void add_kill_script();
  /// Adds the variables of an `env` mapping to those that expressions and processes see.
  void read_env(const Node* env);

 private:
  /// Where a key is looked for, best first. Any may be null.
  struct Layers {
    const Node* own = nullptr;
    /// For a hook, its task and the defaults, which lend it only their surroundings.
    const Node* owner = nullptr;
    const Node* defaults = nullptr;
    bool is_hook = false;

    [[nodiscard]] const Node* setting(std::string_view key) const;
    [[nodiscard]] const Node* surrounding(std::string_view key) const;
  };

  TaskIndex add_hook(TaskIndex owner, Role role);
  void read_hook(TaskIndex owner, const Node* owner_body, Role role, const Node& body);
  void read_body(TaskIndex index, const Layers& layers, const Node* script);
  void read_limits(Task& task, const Layers& layers);
  void read_remote(Task& task, const Node& uses, const Layers& layers);
  FormPtr read_arguments(const Node& run, const Node* shell);
  FormPtr process_request(FormPtr arguments, const Layers& layers);

  Flow& flow_;
  const Vocabulary& vocabulary_;
  Reader& reader_;
  FlowSymbols& symbols_;
  FormReader forms_;
  const Node* defaults_;
  FormPtr folder_;
};

}  // namespace moorage::flow
