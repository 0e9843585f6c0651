#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/process_info.hpp"

namespace moorage::drivers::process {

using Tree = std::vector<ProcessInfo>;

inline constexpr std::string_view key_variable = "MOORAGE_JOB_KEY";

/// Signals a process through a pidfd, if `is_still_it` holds once that is open. A pid that has been
/// recycled is therefore never signalled.
void send_signals(int pid, std::initializer_list<int> signals,
                  const std::function<bool()>& is_still_it);
void send_signals(const ProcessInfo& process, std::initializer_list<int> signals);

bool includes(const Tree& tree, const ProcessInfo& process);
/// Everything below the calling process.
Tree own_descendants();

/// A number for the key, which a job's processes carry as their soft RLIMIT_LOCKS. Linux has not
/// enforced that limit since 2.4; but it is inherited through `setsid` and `env -i`, and unlike a
/// cgroup it needs no privilege and no removal.
std::uint64_t tag_of(std::string_view key);
/// The live processes of a job whose shim is gone: those with its tag, those with its key in their
/// environment, those found earlier, and everything below any of them.
Tree find_orphans(std::string_view key, const Tree& found_earlier);

}  // namespace moorage::drivers::process
