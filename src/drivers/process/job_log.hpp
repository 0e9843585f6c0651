#pragma once

#include <string>
#include <string_view>

#include "base/secrets.hpp"
#include "base/system.hpp"

namespace moorage::drivers::process {

/// A job's log, with secrets masked. The file is made when there is something to put in it. What
/// cannot be written is dropped: a full disk does not fail the job.
class JobLog {
 public:
  JobLog(std::string path, const Secrets& secrets);

  /// Moves one buffer's worth from a non-blocking pipe. False if it was empty.
  bool relay(int pipe);
  /// Adds a line of our own.
  void note(std::string_view text);
  void finish();
  [[nodiscard]] bool is_incomplete() const { return is_incomplete_; }

 private:
  void append(std::string_view bytes);

  std::string path_;
  const Secrets& secrets_;
  Masker masker_;
  Fd file_;
  bool is_mid_line_ = false;
  bool is_incomplete_ = false;
};

}  // namespace moorage::drivers::process
