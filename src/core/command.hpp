#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "core/records.hpp"

namespace moorage::core {

/// A person's decision about a run. It is stored, and the run's owner applies it.
struct Command {
  enum class Verb : std::uint8_t { kill, abort, mark, clear, restart, pause, resume, resolve };

  Verb verb = Verb::kill;
  /// Empty for the whole run.
  std::string task;
  std::string actor;
  std::string reason;

  /// `kill`: it came from a signal to `run`, not from a person's command.
  bool by_signal = false;
  /// `abort`: close the run without waiting for its jobs.
  bool force = false;
  /// `mark`.
  TaskState mark = TaskState::failed;
  /// `clear`.
  bool downstream = false;
  bool upstream = false;
  /// `restart`: tasks that succeeded run again too.
  bool everything = false;
  /// `clear` and `restart`: the version of the flow to go on with, if not the run's own.
  std::optional<flow::Source> version;
  /// `resolve`.
  JobNumber job = JobNumber::none;
  JobState resolution = JobState::abandoned;

  [[nodiscard]] std::string to_json() const;
  static Command from_json(std::string_view text);
};
constexpr auto names_of(Command::Verb /*tag*/) {
  return std::to_array<std::string_view>(
      {"kill", "abort", "mark", "clear", "restart", "pause", "resume", "resolve"});
}

/// Whether a run in this state takes the command. Asked before it is stored, and again when it is
/// applied.
Result<> check_allowed(const Command& command, const RunHeader& run);

}  // namespace moorage::core
