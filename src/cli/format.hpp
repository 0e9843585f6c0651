#pragma once

// Runs, tasks and events as lines for people.

#include <string>
#include <vector>

#include "cli/options.hpp"
#include "core/records.hpp"

namespace moorage::cli {

/// `moorage WORDS`, ready to paste: quoted, and with `--home` if this command had it.
std::string command_line(const Options& options, const std::vector<std::string>& words);

std::string elapsed(const std::optional<Time>& from, const std::optional<Time>& to, Time now);
/// Name, state, attempt, elapsed time, remote id, and what it waits for or why it ended.
std::vector<std::string> task_row(const core::RunRecords& run, const core::Task& task, Time now);
/// What a job is waiting for, or how it ended.
std::string job_note(const core::RunHeader& run, const core::Job& job);
/// "3 succeeded, 1 running".
std::string task_counts(const core::RunRecords& run);
/// What happened, without when.
std::string event_text(const std::string& run_id, const core::Event& event);

}  // namespace moorage::cli
