#include "flow/interpreters.hpp"

#include <algorithm>
#include <utility>

namespace moorage::flow {
namespace {

/// `python` for `/usr/bin/python3.11`.
std::string_view family_of(std::string_view program) {
  program = program.substr(program.rfind('/') + 1);
  return program.substr(0, program.find_last_not_of("0123456789.") + 1);
}

bool is_one_of(std::string_view word, const Words& words) {
  return std::ranges::count(words, word) > 0;
}

bool is_shell(std::string_view family) {
  return is_one_of(family, {"sh", "bash", "dash", "zsh", "ksh"});
}
bool evaluates(std::string_view family) {
  return is_one_of(family, {"node", "perl", "ruby", "Rscript"});
}
bool is_interpreter(std::string_view family) {
  return is_shell(family) || evaluates(family) || is_one_of(family, {"python", "pwsh"});
}
bool is_sql_client(std::string_view family) { return is_one_of(family, {"psql", "mysql"}); }
/// Any of its arguments may be code.
bool runs_its_arguments(std::string_view family) {
  return is_one_of(family, {"ssh", "sqlite", "duckdb"});
}

}  // namespace

Words script_options(std::string_view program) {
  const auto family = family_of(program);
  if (is_shell(family)) {
    return family == "bash" ? Words{"-e", "-o", "pipefail", "-c"} : Words{"-e", "-c"};
  }
  return {evaluates(family) ? "-e" : "-c"};
}

bool CodeInArguments::take(std::string_view argument) {
  bool is_code = std::exchange(is_first_, false) ||
                 is_one_of(family_of(previous_), {"sudo", "nohup", "xargs"});
  if (is_interpreter(program_)) {
    is_code = take_for_interpreter(argument);
  } else if (is_sql_client(program_)) {
    is_code = is_one_of(previous_, {"-c", "-e", "--command", "--execute"}) ||
              argument.starts_with("--command=") || argument.starts_with("--execute=");
  } else if (runs_its_arguments(program_)) {
    is_code = true;
  } else if (const auto family = family_of(argument);
             !has_script_ &&
             (is_interpreter(family) || is_sql_client(family) || runs_its_arguments(family))) {
    program_ = family;
  }
  previous_ = argument;
  return is_code;
}

// All up to its script is code. What follows belongs to the script.
bool CodeInArguments::take_for_interpreter(std::string_view argument) {
  const bool is_value_of_option = is_shell(program_)
                                      ? previous_.starts_with('-') && previous_.ends_with('o')
                                      : is_one_of(previous_, {"-W", "-X", "-I", "-r"});
  if (!argument.starts_with('-') && !is_value_of_option) {
    program_.clear();
    has_script_ = true;
  }
  return true;
}

}  // namespace moorage::flow
