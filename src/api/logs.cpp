#include "api/logs.hpp"

#include <algorithm>
#include <map>

#include <fcntl.h>
#include <unistd.h>

#include "api/pace.hpp"
#include "base/text.hpp"
#include "core/waiting.hpp"
#include "drivers/process/order.hpp"

namespace moorage::api {
namespace {

constexpr std::size_t chunk_size = 65536;

Fd open_log(const Home& home, const core::RunHeader& run, const core::Job& job) {
  return open_file(drivers::process::JobFiles{home.path(), run.folder, job.key}.log(), O_RDONLY);
}

std::string read_at(const Fd& file, off_t offset) {
  std::string chunk(chunk_size, '\0');
  chunk.resize(static_cast<std::size_t>(
      std::max<ssize_t>(::pread(file.get(), chunk.data(), chunk.size(), offset), 0)));
  return chunk;
}

std::string remote_line(const core::RunHeader& run, const core::Job& job) {
  const std::string& said = job.last_error.empty() ? job.detail : job.last_error;
  return fmt::format("{} {}{}{}\n", core::label(run.number, job), name_of(job.state),
                     said.empty() ? "" : ": ", core::with_logs(said, job));
}

/// How much of one job's log has been passed on.
struct Cursor {
  off_t offset = 0;
  std::string last_line;
};

bool pass_on(const Home& home, const core::RunHeader& run, const core::Job& job, Cursor& cursor,
             const LogSink& sink) {
  const Fd file = open_log(home, run, job);
  for (std::string chunk; file && !(chunk = read_at(file, cursor.offset)).empty();) {
    cursor.offset += static_cast<off_t>(chunk.size());
    if (!sink(job, chunk)) {
      return false;
    }
  }
  const std::string line = job.is_local() ? "" : remote_line(run, job);
  return std::exchange(cursor.last_line, line) == line || sink(job, line);
}

}  // namespace

Result<> stream_log(Session& session, const core::RunHeader& run, const LogRequest& request,
                    const LogSink& sink) {
  std::map<core::JobNumber, Cursor> cursors;
  for (Pace pace;; session.pass_time(pace.next())) {
    // Read before the logs, so that nothing printed just before the end is missed.
    const auto task = session.find_task(run, request.task);
    if (!task) {
      return std::unexpected(task.error());
    }
    const auto jobs = session.store().jobs_of_task(run.number, request.task);
    for (const core::Job& job : jobs) {
      if ((request.attempt == 0 || job.attempt == request.attempt) &&
          !pass_on(session.home(), run, job, cursors[job.number], sink)) {
        return {};
      }
    }
    if (!request.follow || is_final(task->state) ||
        (request.attempt != 0 && task->attempt > request.attempt)) {
      return {};
    }
  }
}

std::vector<std::string> log_tail(const Home& home, const core::RunHeader& run,
                                  const core::Job& job, std::size_t lines) {
  const Fd file = open_log(home, run, job);
  const off_t size = file ? ::lseek(file.get(), 0, SEEK_END) : 0;
  const std::string text = read_at(file, std::max<off_t>(size - static_cast<off_t>(chunk_size), 0));
  Words all = split(text, '\n');
  while (!all.empty() && trim(all.back()).empty()) {
    all.pop_back();
  }
  return {all.end() - static_cast<std::ptrdiff_t>(std::min(lines, all.size())), all.end()};
}

}  // namespace moorage::api
