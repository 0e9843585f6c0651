#pragma once

#include <string>

#include "base/secrets.hpp"
#include "drivers/process/order.hpp"

namespace moorage::drivers::kubernetes {

/// Copies what is new in a pod's log to the job's. A file beside that says how far each pod's has
/// got, so another moorage can carry on.
class PodLog {
 public:
  PodLog(process::JobFiles files, Secrets secrets, std::string_view pod);

  /// What to ask for as `sinceTime`; empty for all of it.
  [[nodiscard]] std::string since() const { return second_; }
  /// `text` is the reply to that, with timestamps. An unfinished line is left unless `is_complete`.
  void take(std::string_view text, bool is_complete);

 private:
  [[nodiscard]] std::string cursor_file() const { return files_.named(pod_ + ".cursor"); }

  process::JobFiles files_;
  Secrets secrets_;
  std::string pod_;
  std::string second_;
  /// How many lines from the start of `second_` have been copied.
  std::size_t lines_ = 0;
};

}  // namespace moorage::drivers::kubernetes
