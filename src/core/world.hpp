#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "core/protocol.hpp"

namespace moorage::core {

/// What decides where a job goes.
struct Errand {
  std::string_view driver;
  std::string_view connection;
  /// JSON, with secrets as references.
  std::string_view request;
  std::string_view flow_path;
};

/// The facts that a run needs from outside itself. Asking changes nothing.
class World {
 public:
  virtual ~World() = default;

  /// Unique to one submission, and naming this installation.
  virtual std::string new_key() = 0;
  /// Where the task's driver would send this request today: a job's `target`.
  virtual Result<std::string> locate(const Errand& errand) = 0;
  virtual Terms terms(const Job& job) = 0;
  /// A variable of the environment that tasks inherit.
  virtual std::optional<std::string> variable(const std::string& name) = 0;
  virtual bool has_secret(const std::string& name) = 0;
  /// The argument list that runs the installation's kill script; empty if there is none.
  virtual std::vector<std::string> kill_script() = 0;
};

}  // namespace moorage::core
