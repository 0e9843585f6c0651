#include "base/process_info.hpp"

#include <filesystem>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage {

std::optional<ProcessInfo> read_process_info(int pid) {
  constexpr std::size_t started_field = 19;
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid), 4096);
  // The fields follow the command's name, which may itself hold anything.
  const auto name_end = stat ? stat->rfind(") ") : std::string::npos;
  if (name_end == std::string::npos) {
    return std::nullopt;
  }
  const Words fields = split(std::string_view(*stat).substr(name_end + 2), ' ');
  if (fields.size() <= started_field) {
    return std::nullopt;
  }
  return ProcessInfo{.pid = pid,
                     .state = fields[0].front(),
                     .parent = parse_number<int>(fields[1]).value_or(0),
                     .group = parse_number<int>(fields[2]).value_or(0),
                     .started = parse_number<std::uint64_t>(fields[started_field]).value_or(0)};
}

std::vector<ProcessInfo> list_processes() {
  std::vector<ProcessInfo> processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_number<int>(entry.path().filename().native());
    if (const auto process = pid ? read_process_info(*pid) : std::nullopt) {
      processes.push_back(*process);
    }
  }
  return processes;
}

}  // namespace moorage
