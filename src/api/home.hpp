#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"
#include "drivers/connection.hpp"

namespace moorage::api {

struct Config {
  drivers::Connections connections;
  /// Empty if the file is right. Otherwise the rest is only what could be made out.
  std::string errors;
};

/// The folder that holds an installation's store, logs, config and hooks.
class Home {
 public:
  /// `chosen` if it is not empty, else `$MOORAGE_HOME`, else `$XDG_STATE_HOME/moorage`.
  static Result<Home> find(const std::string& chosen);

  /// Absolute.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string store_file() const { return path_ + "/moorage.db"; }
  [[nodiscard]] std::string nodes_folder() const { return path_ + "/nodes"; }

  [[nodiscard]] Config read_config() const;
  /// The argument list that runs the installation's kill script; empty if there is none.
  [[nodiscard]] std::vector<std::string> kill_script() const;

 private:
  explicit Home(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace moorage::api
