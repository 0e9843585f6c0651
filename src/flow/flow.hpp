#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/time.hpp"
#include "flow/diagnostic.hpp"
#include "flow/form.hpp"
#include "flow/shape.hpp"

namespace moorage::flow {

/// The driver behind `run`. Its request is `{argv, env, folder, working_dir, kill_grace_ms}`.
inline constexpr std::string_view process_driver = "process";

/// A hook is a task like any other, that is called for instead of needed.
enum class Role : std::uint8_t {
  work,
  on_kill,
  on_failure,
  on_retry,
  on_success,
  kill_script,
  finally
};
constexpr auto names_of(Role /*tag*/) {
  return std::to_array<std::string_view>(
      {"work", "on_kill", "on_failure", "on_retry", "on_success", "job_kill", "finally"});
}

/// The hooks of one task, or of the flow.
class Hooks {
 public:
  Hooks() { by_role_.fill(no_task); }
  TaskIndex& operator[](Role role) { return by_role_.at(static_cast<std::size_t>(role)); }
  TaskIndex operator[](Role role) const { return by_role_.at(static_cast<std::size_t>(role)); }
  /// With `no_task` for each role that has none.
  [[nodiscard]] const auto& all() const { return by_role_; }

 private:
  std::array<TaskIndex, names_of(Role{}).size()> by_role_{};
};

struct Task {
  std::string name;
  Role role = Role::work;
  /// For a task's hook, that task.
  TaskIndex owner = no_task;
  Hooks hooks;
  std::vector<TaskIndex> needs;
  std::vector<TaskIndex> needed_by;
  FormPtr condition;

  /// Empty for a task that does nothing.
  std::string driver;
  /// Its job holds a local process, and so a slot of `max_active_tasks`.
  bool is_process = false;
  std::string connection;
  FormPtr request;
  /// The secrets that its request names.
  std::vector<std::string> secrets;
  std::optional<Duration> poll_interval;

  int retries = 0;
  Duration retry_delay = 1s;
  double retry_backoff = 1;
  std::optional<Duration> timeout;
  Duration kill_timeout = 5min;
  bool cancel_on_kill = true;
  bool durable = true;
};

struct Param {
  std::string name;
  ValueType type = ValueType::string;
  std::vector<std::string> choices;
  /// Null for a parameter that must be given.
  FormPtr default_value;
};

/// One version of a flow file: all that is needed to compile it again.
struct Source {
  /// Absolute.
  std::string path;
  std::string text;
  bool operator==(const Source&) const = default;
};

struct Flow {
  Source source;
  std::string name;
  std::vector<Param> params;
  /// The flow's tasks in the file's order, then the hooks. The installation's kill script always
  /// has a place, and its request is the variable `kill_script_variable` as an argument list.
  std::vector<Task> tasks;
  Hooks hooks;
  std::optional<Duration> timeout;
  std::size_t max_active_tasks = 16;
  /// Those of all its tasks.
  std::vector<std::string> secrets;
};

inline constexpr std::string_view kill_script_variable = "MOORAGE_KILL_SCRIPT";

/// Null if `diagnostics` gained an error.
std::shared_ptr<const Flow> compile(Source source, const Vocabulary& vocabulary,
                                    Diagnostics& diagnostics);

}  // namespace moorage::flow
