#include "drivers/kubernetes/pod_log.hpp"

#include <fcntl.h>

#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::drivers::kubernetes {

PodLog::PodLog(process::JobFiles files, Secrets secrets, std::string_view pod)
    : files_(std::move(files)), secrets_(std::move(secrets)), pod_(url_encode(pod)) {
  const std::string cursor = read_text(cursor_file()).value_or("");
  const Words parts = split(cursor, ' ');
  lines_ = parse_number<std::size_t>(parts.front()).value_or(0);
  second_ = parts.size() > 1 ? parts[1] : "";
}

// The server starts from a whole second, and lines can share a timestamp, so they are counted.
void PodLog::take(std::string_view text, bool is_complete) {
  Words lines = split(text, '\n');
  if (lines.back().empty() || !is_complete) {
    lines.pop_back();
  }
  const std::string asked_from = second_;
  std::size_t to_skip = lines_;
  std::string fresh;
  for (std::string_view line : lines) {
    const auto stamp = line.substr(0, line.find(' '));
    const auto time = parse_time(stamp);
    const std::string second =
        time ? format_time(std::chrono::floor<std::chrono::seconds>(*time)) : second_;
    if (second < asked_from || (second == asked_from && to_skip > 0)) {
      to_skip -= second == asked_from ? 1U : 0U;
      continue;
    }
    if (second > second_) {
      second_ = second;
      lines_ = 0;
    }
    lines_ += second == second_ ? 1U : 0U;
    fresh.append(line.substr(time ? std::min(stamp.size() + 1, line.size()) : 0)).push_back('\n');
  }
  if (!fresh.empty() && make_folders(files_.folder()) &&
      write_all(open_file(files_.log(), O_WRONLY | O_CREAT | O_APPEND).get(),
                secrets_.mask(fresh))) {
    std::ignore = write_file(cursor_file(), fmt::format("{} {}", lines_, second_));
  }
}

}  // namespace moorage::drivers::kubernetes
