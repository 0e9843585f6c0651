#pragma once

#include <string>

#include "core/records.hpp"

namespace moorage::core {

/// "j3.1 (aws/redshift d9b6c0c9)".
std::string label(RunNumber run, const Job& job);
/// `text`, and where the job's service keeps its logs.
std::string with_logs(std::string_view text, const Job& job);

/// The reason of a task that is held for want of a secret.
std::string missing_secret(std::string_view name);
bool is_missing_secret(std::string_view reason);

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

/// Whether a hook has been called for, and is neither done nor past hope.
bool has_open_hook(const RunRecords& run);

}  // namespace moorage::core
