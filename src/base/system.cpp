#include "base/system.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.hpp"

namespace moorage {

void Fd::close() {
  if (fd_ >= 0) {
    ::close(std::exchange(fd_, -1));
  }
}

Fd open_file(const std::string& path, int flags) {
  return Fd(::open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file = open_file(path, O_RDONLY);
  std::string content;
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): filled by read
  while (file) {
    const auto count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) {
      return content;
    }
    if (count < 0) {
      break;
    }
    content.append(buffer.data(), static_cast<std::size_t>(count));
    if (content.size() > limit) {
      return fail("{} is larger than the limit of {} KiB", path, limit / 1024);
    }
  }
  return fail("cannot read {}: {}", path, system_error());
}

Result<> write_file(const std::string& path, std::string_view content) {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file || !write_all(file.get(), content)) {
    return fail("cannot write {}: {}", path, system_error());
  }
  return {};
}

Result<std::string> read_text(const std::string& path) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  auto text = read_file(path, std::size_t{16} << 20);
  if (text) {
    const auto start = text->starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
    *text = std::string(trim(std::string_view(*text).substr(start)));
  }
  return text;
}

Result<> replace_file(const std::string& path, std::string_view content) {
  const std::string draft = fmt::format("{}.{}", path, random_token(6));
  const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
  const Fd folder = open_file(path.substr(0, path.rfind('/') + 1) + ".", O_RDONLY);
  if (file && folder && write_all(file.get(), content) && ::fsync(file.get()) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0 && ::fsync(folder.get()) == 0) {
    return {};
  }
  auto failure = fail("cannot write {}: {}", path, system_error());
  ::unlink(draft.c_str());
  return failure;
}

Fd memory_file(std::string_view content) {
  Fd file(::memfd_create("moorage", MFD_CLOEXEC));
  if (!write_all(file.get(), content) || ::lseek(file.get(), 0, SEEK_SET) != 0) {
    file.close();
  }
  return file;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

Result<> make_folders(const std::string& path) {
  const auto made = [&] { return ::mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  if (made()) {
    return {};
  }
  if (const auto slash = path.rfind('/');
      errno == ENOENT && slash != std::string::npos && slash > 0) {
    if (auto parent = make_folders(path.substr(0, slash)); !parent || made()) {
      return parent;
    }
  }
  return fail("cannot create the folder {}: {}", path, system_error());
}

std::string system_error() { return std::generic_category().message(errno); }

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::string setting(const std::string& name) {
  return std::string(trim(environment_variable(name).value_or("")));
}

std::string user_path(std::string_view path) {
  return path.starts_with("~/") ? setting("HOME").append(path.substr(1)) : std::string(path);
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string random_token(std::size_t length) {
  constexpr std::string_view alphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string token(length, '\0');
  if (::getentropy(token.data(), length) != 0) {
    throw Fault("cannot read random bytes: " + system_error());
  }
  for (char& c : token) {
    c = alphabet[static_cast<unsigned char>(c) % alphabet.size()];
  }
  return token;
}

}  // namespace moorage
