#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace moorage {

/// What /proc says of a process.
struct ProcessInfo {
  int pid = 0;
  char state = '?';
  int parent = 0;
  int group = 0;
  /// Clock ticks from boot to its start. With the pid, this names one process for good.
  std::uint64_t started = 0;
};

std::optional<ProcessInfo> read_process_info(int pid);
std::vector<ProcessInfo> list_processes();

}  // namespace moorage
