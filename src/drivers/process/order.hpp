#pragma once

// What moorage and a shim say to each other, over a stream socket.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/time.hpp"
#include "core/records.hpp"

namespace moorage::drivers::process {

/// Where a local job's files are, under the home.
struct JobFiles {
  std::string home;
  std::string run_folder;
  std::string key;

  [[nodiscard]] std::string claims() const { return home + "/claims/" + run_folder; }
  [[nodiscard]] std::string folder() const { return home + "/logs/" + run_folder; }
  [[nodiscard]] std::string log() const { return named("log"); }
  [[nodiscard]] std::string outputs() const { return named("outputs"); }
  [[nodiscard]] std::string named(std::string_view suffix) const {
    return folder().append("/").append(key).append(".").append(suffix);
  }
};

/// One job for a shim. It runs the job if the key is free, and stops what is left of it if the key
/// was claimed by a shim that has died.
struct Order {
  JobFiles files;
  core::JobNumber number{};
  bool may_start = false;
  /// The job's request, as JSON.
  std::string request;
  /// The names of the secrets to mask.
  std::vector<std::string> secrets;
  /// Variables that moorage adds, each as `NAME=value`.
  std::vector<std::string> variables;

  [[nodiscard]] std::string encode() const;
  static Order decode(std::string_view bytes);
};

/// The outcome itself is in the job's claim. Any other message says why the key could not be
/// claimed.
inline constexpr std::string_view still_running = "running";
inline constexpr std::string_view all_done = "done";

bool send_message(int socket, std::string_view message);
/// Blocks for a whole message. Nothing if the other side has gone.
std::optional<std::string> receive_message(int socket);

}  // namespace moorage::drivers::process
