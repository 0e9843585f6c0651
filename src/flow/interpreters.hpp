#pragma once

// Internal to `flow`: what we know of the programs that take code as an argument.

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace moorage::flow {

/// What goes between `program` and a script for it to run.
Words script_options(std::string_view program);

/// Follows an argument list from left to right, to say which arguments are code. It knows the
/// usual shells, interpreters and SQL clients, wherever in the list they stand.
class CodeInArguments {
 public:
  /// Whether this argument is code, or names the code to run.
  bool take(std::string_view argument);

 private:
  bool take_for_interpreter(std::string_view argument);

  /// The program whose own arguments these are, if it is one that we know.
  std::string program_;
  std::string previous_;
  bool is_first_ = true;
  bool has_script_ = false;
};

}  // namespace moorage::flow
