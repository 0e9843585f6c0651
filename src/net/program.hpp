#pragma once

#include <string>
#include <vector>

#include "net/io.hpp"

namespace moorage::net {

/// A helper that is asked one thing, such as a plugin. Unlike a job, it is nobody's to keep.
struct Program {
  std::vector<std::string> arguments;
  /// Empty for our own.
  std::string folder;
  /// Beyond what a task inherits, each as `NAME=value`.
  std::vector<std::string> variables;
  std::string input;
  /// Its process group is killed then.
  Time deadline;
};

/// What it printed, if it exited 0. An error is one that `may_pass` unless the program never
/// started.
/// `said` gets the end of its standard error.
Result<std::string> run_program(Io& io, Program program, std::string* said = nullptr);

}  // namespace moorage::net
