#pragma once

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "api/home.hpp"
#include "core/records.hpp"

namespace moorage::cli {

/// A run to show, from a point in its history.
struct Shown {
  core::RunNumber number{};
  std::string id;
  std::int64_t last_event = 0;
  /// It ended earlier, and only has obligations left: it is shown, but not followed or judged.
  bool is_aside = false;
};

/// Shows runs for as long as it lives: a table that redraws on a terminal, and plain lines in a
/// pipe. It reads the store on a thread of its own, so it shows only what is committed, it works
/// whoever owns the run, and a reader that stalls cannot hold up a cancel.
class Progress {
 public:
  Progress(const api::Home& home, std::vector<Shown> runs);

 private:
  std::jthread thread_;
};

}  // namespace moorage::cli
