#pragma once

#include <string>

#include "core/records.hpp"

namespace moorage::core {

/// "j3.1 (aws/redshift d9b6c0c9)".
std::string label(RunNumber run, const Job& job);

/// What an open job is waiting for, in words.
std::string waiting_for(RunNumber run, const Job& job);
/// What an open task is waiting for, in words. Empty for a final one.
std::string waiting_for(const RunRecords& run, const Task& task, Time now);

enum class StopProgress : std::uint8_t {
  stopping,
  stopped,
  /// All that is left is past its `kill_timeout`, and the hooks for that have run.
  overdue,
};
/// How far the stopping of one task's job has got, or with no name, of all the run's.
StopProgress stop_progress(const RunRecords& run, std::string_view task);

}  // namespace moorage::core
