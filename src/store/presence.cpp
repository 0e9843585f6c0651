#include "store/presence.hpp"

#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process_info.hpp"
#include "base/text.hpp"

namespace moorage::store {
namespace {

constexpr int fifo_flags = O_RDWR | O_NONBLOCK;

bool is_unlocked(const Fd& fifo) { return ::flock(fifo.get(), LOCK_SH | LOCK_NB) == 0; }

std::string pid_of(const std::string& node) { return node.substr(0, node.find('-')); }

}  // namespace

LocalPresence::Membership LocalPresence::join() const {
  if (const auto made = make_folders(folder_); !made) {
    throw Fault(made.error().message);
  }
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, unreadable)) {
    if (const Fd fifo = open_file(entry.path(), fifo_flags); fifo && is_unlocked(fifo)) {
      ::unlink(entry.path().c_str());
    }
  }
  for (;;) {
    std::string node = fmt::format("{}-{}", ::getpid(), random_token(8));
    const std::string path = path_of(node);
    if (::mkfifo(path.c_str(), S_IRUSR | S_IWUSR) != 0) {
      throw Fault(fmt::format("cannot create {}: {}", path, system_error()));
    }
    Fd fifo = open_file(path, fifo_flags);
    if ((!fifo && errno != ENOENT) || (fifo && ::flock(fifo.get(), LOCK_EX) != 0)) {
      throw Fault(fmt::format("cannot lock {}: {}", path, system_error()));
    }
    // Until it was locked, another node could take it for a dead one's and remove it.
    if (fifo && ::access(path.c_str(), F_OK) == 0) {
      return {std::move(node), std::move(fifo)};
    }
  }
}

void LocalPresence::leave(const std::string& node) const { ::unlink(path_of(node).c_str()); }

bool LocalPresence::is_alive(const std::string& node) const {
  const Fd fifo = open_file(path_of(node), fifo_flags);
  return fifo ? !is_unlocked(fifo) : errno != ENOENT;
}

void LocalPresence::wake(const std::string& node) const {
  if (const Fd fifo = open_file(path_of(node), fifo_flags)) {
    write_all(fifo.get(), "!");
  }
}

std::string LocalPresence::describe(const std::string& node) { return "pid " + pid_of(node); }

bool LocalPresence::is_suspended(const std::string& node) {
  const auto process = read_process_info(parse_number<int>(pid_of(node)).value_or(0));
  return process && process->state == 'T';
}

}  // namespace moorage::store
