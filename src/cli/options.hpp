#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/home.hpp"
#include "base/result.hpp"

namespace moorage::cli {

enum class Exit : std::uint8_t {
  success = 0,
  failed = 1,
  bad_input = 2,
  killed = 3,
  needs_a_person = 4,
  interrupted = 130,
  terminated = 143,
};

/// All that can be said on the command line. Each command reads its own part.
struct Options {
  std::string home;
  bool json = false;

  std::string flow;
  std::vector<std::string> flows;
  std::vector<std::string> params;
  /// Of connections, or of forgotten jobs.
  std::vector<std::string> names;
  std::string run;
  std::string task;
  std::string job;
  std::string verdict;
  std::string reason;
  std::string on_term = "kill";

  bool again = false;
  bool no_wait = false;
  bool force = false;
  bool downstream = false;
  bool upstream = false;
  bool same_version = false;
  bool all = false;
  bool follow = false;
  int attempt = 0;
};

/// An error is bad input, and is printed by the caller.
using Outcome = Result<Exit>;
using Handler = Outcome (*)(const api::Home& home, const Options& options);

// run_commands.cpp
Outcome run(const api::Home& home, const Options& options);
Outcome resume(const api::Home& home, const Options& options);
Outcome clear(const api::Home& home, const Options& options);
Outcome restart(const api::Home& home, const Options& options);

// stop_commands.cpp
Outcome kill(const api::Home& home, const Options& options);
Outcome abort(const api::Home& home, const Options& options);
Outcome mark(const api::Home& home, const Options& options);
Outcome pause(const api::Home& home, const Options& options);
Outcome resolve(const api::Home& home, const Options& options);

// read_commands.cpp
Outcome status(const api::Home& home, const Options& options);
Outcome jobs(const api::Home& home, const Options& options);
Outcome logs(const api::Home& home, const Options& options);
Outcome history(const api::Home& home, const Options& options);
Outcome check(const api::Home& home, const Options& options);

// service_commands.cpp
Outcome sweep(const api::Home& home, const Options& options);
Outcome test_connections(const api::Home& home, const Options& options);

}  // namespace moorage::cli
