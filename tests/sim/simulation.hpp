#pragma once

#include <cstddef>
#include <cstdint>

namespace moorage::sim {

struct Tally {
  std::size_t jobs = 0;
  std::size_t crashes = 0;
  std::size_t commands = 0;
};

/// Runs the real engine, core and SQLite store through one seed's story: first with faults, then
/// without, until all has settled. Throws if a promise is broken.
void simulate(std::uint64_t seed, bool traces, Tally& tally);

}  // namespace moorage::sim
