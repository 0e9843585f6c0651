#include "drivers/process/tree.hpp"

#include <algorithm>
#include <unordered_map>

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::drivers::process {
namespace {

/// The processes for which `is_root` holds, and everything below them.
Tree trees_from(const std::function<bool(const ProcessInfo&)>& is_root) {
  Tree tree;
  std::unordered_multimap<int, ProcessInfo> others_by_parent;
  for (const ProcessInfo& process : list_processes()) {
    if (process.pid == ::getpid()) {
      continue;
    }
    if (is_root(process)) {
      tree.push_back(process);
    } else {
      others_by_parent.emplace(process.parent, process);
    }
  }
  for (std::size_t next = 0; next < tree.size(); ++next) {  // NOLINT(*-loop-convert): it grows
    const auto [first, last] = others_by_parent.equal_range(tree[next].pid);
    std::for_each(first, last, [&](const auto& child) { tree.push_back(child.second); });
  }
  return tree;
}

bool has_tag(int pid, std::uint64_t tag) {
  rlimit limit{};
  return ::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_cur == tag;
}

bool has_variable(int pid, std::string_view variable) {
  const auto environment = read_file(fmt::format("/proc/{}/environ", pid), std::size_t{16} << 20);
  return environment && std::ranges::count(split(*environment, '\0'), variable) > 0;
}

}  // namespace

void send_signals(int pid, std::initializer_list<int> signals,
                  const std::function<bool()>& is_still_it) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (process && is_still_it()) {
    for (const int signal : signals) {
      ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
    }
  }
}

void send_signals(const ProcessInfo& process, std::initializer_list<int> signals) {
  send_signals(process.pid, signals, [&] {
    const auto now = read_process_info(process.pid);
    return now && now->started == process.started;
  });
}

bool includes(const Tree& tree, const ProcessInfo& process) {
  return std::ranges::any_of(tree, [&](const ProcessInfo& member) {
    return member.pid == process.pid && member.started == process.started;
  });
}

Tree own_descendants() {
  return trees_from(
      [self = ::getpid()](const ProcessInfo& process) { return process.parent == self; });
}

// FNV-1a, since a later release must work out the same tag. The top bits keep it clear of both
// "unlimited" and any limit that a person would set.
std::uint64_t tag_of(std::string_view key) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : key) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }
  return (hash >> 2U) | (std::uint64_t{1} << 62U);
}

Tree find_orphans(std::string_view key, const Tree& found_earlier) {
  const std::string variable = fmt::format("{}={}", key_variable, key);
  Tree tree = trees_from([&, tag = tag_of(key)](const ProcessInfo& process) {
    return includes(found_earlier, process) || has_tag(process.pid, tag) ||
           has_variable(process.pid, variable);
  });
  std::erase_if(tree, [](const ProcessInfo& process) { return process.state == 'Z'; });
  return tree;
}

}  // namespace moorage::drivers::process
