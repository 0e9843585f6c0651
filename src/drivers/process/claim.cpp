#include "drivers/process/claim.hpp"

#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <unistd.h>

#include "drivers/process/tree.hpp"

namespace moorage::drivers::process {
namespace {

struct Layout {
  Claim claim;
  /// Written by whoever wants the job stopped, so it lies outside what the holder rewrites.
  std::uint64_t stop = 0;
};
static_assert(sizeof(Layout) == 256 && std::has_unique_object_representations_v<Layout>);
constexpr std::int64_t slot_size = sizeof(Layout);
constexpr std::int64_t stop_offset = offsetof(Layout, stop);

template <std::size_t Size>
void put_text(std::array<char, Size>& field, std::string_view text) {
  field.fill('\0');
  text.copy(field.data(), Size - 1);
}

template <std::size_t Size>
std::string_view text_of(const std::array<char, Size>& field) {
  return {field.data(), ::strnlen(field.data(), Size)};
}

struct flock exclusive_lock(std::int64_t offset) {
  return {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = slot_size, .l_pid = 0};
}

}  // namespace

void Claim::end(core::JobState state, std::string_view why) {
  stage = Stage::ended;
  outcome = state;
  put_text(detail, why);
}

std::string_view Claim::detail_text() const { return text_of(detail); }

Slot::Slot(Fd file, core::JobNumber number, std::string key)
    : file_(std::move(file)),
      offset_((std::to_underlying(number) - 1) * slot_size),
      key_(std::move(key)) {}

Result<Slot> Slot::open(const std::string& path, core::JobNumber number, std::string key) {
  Fd file = open_file(path, O_RDWR);
  if (!file && errno == ENOENT && make_folders(path.substr(0, path.rfind('/')))) {
    file = open_file(path, O_RDWR | O_CREAT);
  }
  if (!file) {
    return fail("cannot open {}: {}", path, system_error());
  }
  return Slot(std::move(file), number, std::move(key));
}

std::vector<std::pair<core::JobNumber, std::string>> Slot::running_in(const std::string& path) {
  const Fd file = open_file(path, O_RDONLY);
  std::vector<std::pair<core::JobNumber, std::string>> running;
  Layout slot;
  for (std::uint32_t number = 1; ::read(file.get(), &slot, sizeof slot) == slot_size; ++number) {
    if (slot.claim.stage == Claim::Stage::running) {
      running.emplace_back(core::JobNumber{number}, text_of(slot.claim.key));
    }
  }
  return running;
}

bool Slot::lock(bool wait) const {
  struct flock range = exclusive_lock(offset_);
  return ::fcntl(file_.get(), wait ? F_SETLKW : F_SETLK, &range) == 0;
}

std::optional<int> Slot::holder() const {
  struct flock range = exclusive_lock(offset_);
  if (::fcntl(file_.get(), F_GETLK, &range) != 0) {
    throw Fault("cannot test a job's lock: " + system_error());
  }
  return range.l_type == F_UNLCK ? std::nullopt : std::optional(range.l_pid);
}

Claim Slot::read() const {
  Claim claim;
  if (::pread(file_.get(), &claim, sizeof claim, offset_) < 0) {
    throw Fault("cannot read a job's claim: " + system_error());
  }
  return text_of(claim.key) == key_ ? claim : Claim{};
}

Slot::View Slot::inspect() const {
  // A claim is true only if nobody was writing it: the same before and after finding it unheld.
  for (Claim before = read();;) {
    if (holder()) {
      return {before, true};
    }
    const Claim after = read();
    if (std::memcmp(&before, &after, sizeof after) == 0) {
      return {after, false};
    }
    before = after;
  }
}

Result<Claim> Slot::take(Claim::Stage stage) const {
  Layout layout;
  layout.claim.stage = stage;
  put_text(layout.claim.key, key_);
  if (::pwrite(file_.get(), &layout, sizeof layout, offset_) != slot_size) {
    return fail("cannot record the job on this host: {}", system_error());
  }
  return layout.claim;
}

// If this fails the claim stays `running` with no holder, and the job is reported as lost.
void Slot::update(const Claim& claim) const {
  std::ignore = ::pwrite(file_.get(), &claim, sizeof claim, offset_);
}

void Slot::ask_to_stop() const {
  const std::uint64_t stop = 1;
  std::ignore = ::pwrite(file_.get(), &stop, sizeof stop, offset_ + stop_offset);
  if (const int pid = holder().value_or(0); pid > 0) {
    send_signals(pid, {SIGUSR1, SIGCONT}, [&] { return holder() == pid; });
  }
}

bool Slot::is_asked_to_stop() const {
  std::uint64_t stop = 0;
  return ::pread(file_.get(), &stop, sizeof stop, offset_ + stop_offset) > 0 && stop != 0;
}

}  // namespace moorage::drivers::process
