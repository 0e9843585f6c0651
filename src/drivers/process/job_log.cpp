#include "drivers/process/job_log.hpp"

#include <array>

#include <fcntl.h>
#include <unistd.h>

namespace moorage::drivers::process {

JobLog::JobLog(std::string path, const Secrets& secrets)
    : path_(std::move(path)), secrets_(secrets), masker_(secrets.masker()) {}

bool JobLog::relay(int pipe) {
  static std::array<char, 65536> buffer;
  const auto count = ::read(pipe, buffer.data(), buffer.size());
  if (count <= 0) {
    return false;
  }
  const std::string_view bytes(buffer.data(), static_cast<std::size_t>(count));
  if (secrets_.empty()) {
    append(bytes);
  } else {
    append(masker_.feed(bytes));
  }
  return true;
}

void JobLog::note(std::string_view text) {
  append(fmt::format("{}moorage: {}\n", is_mid_line_ ? "\n" : "", secrets_.mask(text)));
}

void JobLog::finish() { append(masker_.finish()); }

void JobLog::append(std::string_view bytes) {
  if (bytes.empty()) {
    return;
  }
  if (!file_) {
    file_ = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
  }
  is_incomplete_ |= !write_all(file_.get(), bytes);
  is_mid_line_ = bytes.back() != '\n';
}

}  // namespace moorage::drivers::process
