#include "drivers/process/launch.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <map>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.hpp"
#include "base/secrets.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/process/tree.hpp"

namespace moorage::drivers::process {
namespace {

std::string_view name_in(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

/// moorage's environment, less its own credentials.
const std::vector<char*>& inherited_variables() {
  static const auto inherited = [] {
    std::vector<char*> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!is_own_credential(name_in(*entry))) {
        variables.push_back(*entry);
      }
    }
    return variables;
  }();
  return inherited;
}

struct Program {
  std::string folder;
  std::vector<std::string> arguments;
  /// By name, each as `NAME=value`.
  std::map<std::string, std::string, std::less<>> variables;

  void set(std::string_view name, std::string_view value) {
    variables[std::string(name)] = fmt::format("{}={}", name, value);
  }
};

Result<Program> prepare(const Order& order, const json::value& request) {
  Program program{.folder = text_member(request, "folder")};
  if (const auto working_dir = text_member(request, "working_dir"); !working_dir.empty()) {
    program.folder = std::filesystem::path(program.folder) / working_dir;
  }
  std::ranges::transform(array_member(request, "argv"), std::back_inserter(program.arguments),
                         plain_text);
  if (program.arguments.empty()) {
    return fail("there is no command to run");
  }
  program.set("PWD", program.folder);
  for (const auto& variable : member(request, "env").as_object()) {
    program.set(variable.key(), plain_text(variable.value()));
  }
  for (const auto& variable : order.variables) {
    program.variables[std::string(name_in(variable))] = variable;
  }
  if (const auto* files = member(request, "files").if_object()) {
    for (const auto& file : *files) {
      const std::string path = order.files.named(lower_case(file.key()));
      if (const auto written = write_file(path, plain_text(file.value())); !written) {
        return std::unexpected(written.error());
      }
      program.set(file.key(), path);
    }
  }
  return program;
}

/// The child shares our memory until it execs, which is how it says why it could not.
struct Attempt {
  const char* folder;
  char** arguments;
  /// -1 for the shim's own, which is empty.
  int input;
  int output;
  rlimit tag;
  volatile int folder_error = 0;
  volatile int exec_error = 0;
};

[[noreturn]] void become(Attempt& attempt) {
  sigset_t none;
  sigemptyset(&none);
  ::setpgid(0, 0);
  ::setrlimit(RLIMIT_LOCKS, &attempt.tag);
  ::dup2(attempt.input, STDIN_FILENO);
  ::dup2(attempt.output, STDOUT_FILENO);
  ::dup2(attempt.output, STDERR_FILENO);
  if (::chdir(attempt.folder) != 0) {
    attempt.folder_error = errno;
  } else {
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::execvp(attempt.arguments[0], attempt.arguments);
    attempt.exec_error = errno;
  }
  ::_exit(EXIT_FAILURE);
}

// posix_spawn cannot set the tag, search the job's own PATH, or run a script that has no `#!` line.
[[gnu::noinline]] int spawn(Attempt& attempt) {
  const int pid = ::vfork();  // NOLINT(*vfork*,*-unsafe-functions)
  if (pid == 0) {
    become(attempt);  // NOLINT(*Vfork*)
  }
  return pid;
}

}  // namespace

Result<int> launch(const Order& order, const json::value& request, int output) {
  auto program = prepare(order, request);
  if (!program) {
    return std::unexpected(program.error());
  }
  std::vector<char*> arguments;
  std::ranges::transform(program->arguments, std::back_inserter(arguments),
                         [](std::string& text) { return text.data(); });
  arguments.push_back(nullptr);
  std::vector<char*> variables;
  std::ranges::copy_if(
      inherited_variables(), std::back_inserter(variables),
      [&](const char* variable) { return !program->variables.contains(name_in(variable)); });
  for (auto& [name, variable] : program->variables) {
    variables.push_back(variable.data());
  }
  variables.push_back(nullptr);

  const std::string text = text_member(request, "input");
  const Fd input = text.empty() ? Fd() : memory_file(text);
  Attempt attempt{.folder = program->folder.c_str(),
                  .arguments = arguments.data(),
                  .input = input.get(),
                  .output = output,
                  .tag = {.rlim_cur = tag_of(order.files.key), .rlim_max = RLIM_INFINITY}};
  char** const own_variables = std::exchange(environ, variables.data());
  const int pid = spawn(attempt);
  environ = own_variables;
  if (pid < 0) {
    return fail("cannot start a process: {}", system_error());
  }
  if (attempt.folder_error == 0 && attempt.exec_error == 0) {
    return pid;
  }
  ::waitpid(pid, nullptr, 0);
  errno = attempt.folder_error + attempt.exec_error;
  return attempt.folder_error != 0
             ? fail("cannot enter the folder {}: {}", program->folder, system_error())
             : fail("cannot run `{}`: {}", program->arguments.front(), system_error());
}

}  // namespace moorage::drivers::process
