#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/session.hpp"

namespace moorage::api {

struct LogRequest {
  std::string task;
  /// 0 for every attempt.
  int attempt = 0;
  /// Go on until the task has ended.
  bool follow = false;
};

/// Takes a piece of a job's log. Returns false to stop.
using LogSink = std::function<bool(const core::Job& job, std::string_view bytes)>;

/// Streams what a task's jobs printed, in bounded memory. For a remote job, what its service
/// has said of it follows.
Result<> stream_log(Session& session, const core::RunHeader& run, const LogRequest& request,
                    const LogSink& sink);

/// The last lines that a job printed.
std::vector<std::string> log_tail(const Home& home, const core::RunHeader& run,
                                  const core::Job& job, std::size_t lines);

}  // namespace moorage::api
