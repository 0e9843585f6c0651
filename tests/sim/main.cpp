// simulation FIRST LAST: runs those seeds. With one seed alone, it prints all that happens.

#include <cstdio>
#include <exception>

#include <fmt/core.h>

#include "base/text.hpp"
#include "sim/simulation.hpp"

// NOLINTNEXTLINE(*-exception-escape)
int main(int argc, char** argv) {
  using namespace moorage;
  constexpr std::uint64_t most_failures = 10;
  const Words arguments(argv + 1, argv + argc);
  const auto first =
      arguments.empty() ? std::nullopt : parse_number<std::uint64_t>(arguments.front());
  const auto last =
      arguments.empty() ? std::nullopt : parse_number<std::uint64_t>(arguments.back());
  if (!first || !last) {
    fmt::print(stderr, "usage: simulation FIRST_SEED [LAST_SEED]\n");
    return 2;
  }
  sim::Tally tally;
  std::uint64_t passed = 0;
  std::uint64_t failed = 0;
  for (std::uint64_t seed = *first; seed <= *last && failed < most_failures; ++seed) {
    try {
      sim::simulate(seed, arguments.size() == 1, tally);
      ++passed;
    } catch (const std::exception& violation) {
      fmt::print("seed {}: {}\n", seed, violation.what());
      ++failed;
    }
  }
  fmt::print("{} jobs, {} crashes, {} commands\nseeds: {} passed, {} failed\n", tally.jobs,
             tally.crashes, tally.commands, passed, failed);
  return failed == 0 ? 0 : 1;
}
