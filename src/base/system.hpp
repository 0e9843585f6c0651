#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.hpp"

namespace moorage {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  void close();
  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Opens with close-on-exec. A file that this creates is private to the user.
Fd open_file(const std::string& path, int flags);
/// Reads a whole file, and refuses one of more than `limit` bytes.
Result<std::string> read_file(const std::string& path, std::size_t limit);
Result<> write_file(const std::string& path, std::string_view content);
/// A small file of text, less any byte order mark and the white space around it.
Result<std::string> read_text(const std::string& path);
/// Puts the whole file in place or leaves the old one, and returns once that is on disk.
Result<> replace_file(const std::string& path, std::string_view content);
/// A file with no name that holds `content`, ready to be read.
Fd memory_file(std::string_view content);
/// False, with `errno` set, if not all of it could be written.
bool write_all(int fd, std::string_view bytes);
/// Creates the folder and its parents, private to the user.
Result<> make_folders(const std::string& path);

/// What `errno` says.
std::string system_error();
/// A variable of our own environment. An empty one counts as unset.
std::optional<std::string> environment_variable(const std::string& name);
/// The same with no white space around it, and empty if it is unset.
std::string setting(const std::string& name);
/// With a leading `~/` expanded, as a shell would.
std::string user_path(std::string_view path);
std::string host_name();
/// Lower-case letters and digits from the kernel's random source, five bits each.
std::string random_token(std::size_t length);

}  // namespace moorage
