#pragma once

// What the driver and its client process agree on.
//
// An order is a JSON object with `verb` and `settings`. The verb `run` is a job, under a shim; the
// others print one object. Before `run` sends any SQL it syncs a note, from which `inquire` can
// work out what happened, on whichever connection and whenever it is asked.

#include <array>
#include <cstdint>
#include <string_view>

#include "base/names.hpp"

namespace moorage::drivers::postgres {

enum class ClientExit : std::uint8_t {
  succeeded = 0,
  /// The server said so, or was never reached.
  failed = 10,
  /// Someone else cancelled the statement.
  cancelled = 11,
  /// Nothing can be concluded, as with any other way of ending.
  cut_off = 12,
};

/// The output in which `run` leaves its error.
inline constexpr std::string_view error_output = "moorage.error";

/// What `inquire` prints as `fate`, beside a `detail`.
enum class Fate : std::uint8_t { running, committed, rolled_back, stopped, unknown };
constexpr auto names_of(Fate /*tag*/) {
  return std::to_array<std::string_view>(
      {"running", "committed", "rolled_back", "stopped", "unknown"});
}

}  // namespace moorage::drivers::postgres
