#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/system.hpp"
#include "core/records.hpp"

namespace moorage::drivers::process {

/// What a host knows of one local job. It is never synced: after a reboot no process is left, and
/// the boot id in the ledger says so.
struct Claim {
  enum class Stage : std::uint8_t { free, running, ended, fenced };

  std::array<char, 48> key{};
  Stage stage = Stage::free;
  core::JobState outcome = core::JobState::failed;
  /// -1 if there is none.
  std::int16_t exit_code = -1;
  std::int32_t pid = 0;
  std::uint64_t output_size = 0;
  std::array<char, 184> detail{};

  void end(core::JobState state, std::string_view why);
  [[nodiscard]] std::string_view detail_text() const;
};

/// A job's slot in its run's claims file. Whoever holds the kernel lock on the slot may change it,
/// and a shim holds it for as long as it has processes. A slot is 256 bytes that are written once
/// to claim and rewritten in place to end, so ending needs no disk space, and no file is made or
/// removed for each job. It outlives its job, which is what shuts out a late duplicate.
///
/// These are POSIX locks, which name their holder; a process must have one `Slot` of a file at a
/// time.
class Slot {
 public:
  struct View {
    /// `free` unless it carries this job's key.
    Claim claim;
    bool is_held = false;
  };

  static Result<Slot> open(const std::string& path, core::JobNumber number, std::string key);
  /// The jobs in a file that have not been seen to end, and their keys.
  static std::vector<std::pair<core::JobNumber, std::string>> running_in(const std::string& path);

  /// Held until the slot is destroyed. False if another process has it and `wait` is not set.
  [[nodiscard]] bool lock(bool wait) const;
  [[nodiscard]] Claim read() const;
  /// For those who do not hold the lock. A `running` claim that is not held has lost its shim.
  [[nodiscard]] View inspect() const;
  /// Puts our key in the slot, with no stop asked for.
  [[nodiscard]] Result<Claim> take(Claim::Stage stage) const;
  void update(const Claim& claim) const;

  /// Sets a flag, and wakes the holder to read it. The signal by itself means nothing, so it is
  /// harmless if the shim has moved on to another job.
  void ask_to_stop() const;
  [[nodiscard]] bool is_asked_to_stop() const;

 private:
  Slot(Fd file, core::JobNumber number, std::string key);
  /// The holder's pid: 0 if it is in another pid namespace, and nothing if there is no holder.
  [[nodiscard]] std::optional<int> holder() const;

  Fd file_;
  std::int64_t offset_;
  std::string key_;
};

}  // namespace moorage::drivers::process
