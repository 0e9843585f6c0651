#include "drivers/process/process.hpp"

#include <filesystem>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include <sys/epoll.h>

#include "base/text.hpp"
#include "drivers/process/claim.hpp"
#include "drivers/process/order.hpp"
#include "drivers/process/outputs.hpp"
#include "drivers/process/tree.hpp"

namespace moorage::drivers::process {
namespace {

using core::JobState;
using core::Sighting;
using Stage = Claim::Stage;

constexpr std::size_t most_idle_shims = 64;

/// A principal here is `host/boot id`.
std::string_view host_in(std::string_view principal) {
  return principal.substr(0, principal.rfind('/'));
}
std::string_view boot_in(std::string_view principal) {
  return principal.substr(principal.rfind('/') + 1);
}

std::string this_boot() {
  const auto id = read_file("/proc/sys/kernel/random/boot_id", 64);
  if (!id) {
    throw Fault(id.error().message);
  }
  return fmt::format("{}/{}", host_name(), trim(*id));
}

Sighting sighting_of(const Call& call, const Claim& claim) {
  return {.handle = call.key, .remote_id = claim.pid > 0 ? std::to_string(claim.pid) : ""};
}

Result<core::Outputs> read_outputs(const JobFiles& files, std::uint64_t size) {
  if (size == 0) {
    return {};
  }
  if (size > largest_outputs) {
    return fail("$MOORAGE_OUTPUT is larger than the limit of {} MiB; pass on a file's path instead",
                largest_outputs >> 20);
  }
  const auto text = read_file(files.outputs(), largest_outputs);
  if (!text || text->size() != size) {
    return fail("lost: its outputs are no longer as it wrote them");
  }
  return parse_outputs(*text);
}

Sighting ending_of(const Call& call, const JobFiles& files, const Claim& claim) {
  Sighting sighting = sighting_of(call, claim);
  sighting.state = claim.outcome;
  sighting.detail = claim.detail_text();
  sighting.exit_code = claim.exit_code >= 0 ? std::optional<int>(claim.exit_code) : std::nullopt;
  if (auto outputs = read_outputs(files, claim.output_size)) {
    sighting.outputs = std::move(*outputs);
  } else if (sighting.state == JobState::succeeded) {
    sighting.state = JobState::failed;
    sighting.detail = outputs.error().message;
  }
  return sighting;
}

class ProcessService final : public Service {
 public:
  ProcessService(std::string home, Spawner& spawner, net::Reactor& reactor)
      : home_(std::move(home)), spawner_(spawner), reactor_(reactor) {}

  ~ProcessService() override {
    for (const auto& [socket, shim] : shims_) {
      reactor_.forget(socket);
    }
  }

  // Our own shims report by themselves. Polls are for those that an earlier moorage left.
  [[nodiscard]] core::Terms terms() const override {
    return {.guard = core::Guard::own_id,
            .can_fence = true,
            .retention = 24h * 3660,
            .longest_poll = 1s};
  }
  net::RateLimit& rate_limit(core::Verb /*verb*/) override { return no_limit_; }
  [[nodiscard]] std::size_t concurrency() const override { return std::numeric_limits<int>::max(); }
  std::string principal() override { return principal_; }

  void submit(Call call) override {
    const auto reply = call.reply;
    if (const auto given = give(std::move(call), true); !given) {
      reply(Answer::try_later(given.error().message));
    }
  }

  void find(Call call) override { call.reply(look(call)); }

  void poll(std::vector<Call> calls) override {
    for (const Call& call : calls) {
      call.reply(look(call));
    }
  }

  void cancel(Call call) override {
    const auto slot = Slot::open(files_of(call).claims(), call.number, call.key);
    if (!slot || is_elsewhere(call)) {
      call.reply(slot ? Answer::refused(elsewhere(call)) : Answer::try_later(slot.error().message));
    } else if (call.handle.empty()) {
      call.reply(fence(*slot));
    } else {
      if (slot->read().stage == Stage::running) {
        slot->ask_to_stop();
      }
      call.reply({.kind = Answer::Kind::received});
    }
  }

  Survey survey(const std::string& prefix, const std::vector<std::string>& /*places*/) override {
    Survey survey;
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(JobFiles{home_}.claims(), absent)) {
      for (const auto& [number, key] : Slot::running_in(file.path())) {
        const auto slot = Slot::open(file.path(), number, key);
        const auto [claim, is_held] = slot ? slot->inspect() : Slot::View{};
        if (key.starts_with(prefix) && claim.stage == Stage::running &&
            (is_held || !find_orphans(key, {}).empty())) {
          survey.strays.push_back(
              {.job = {.number = number,
                       .key = key,
                       .request = R"({"kill_grace_ms":10000})",
                       .handle = key,
                       .remote_id = sighting_of({}, claim).remote_id,
                       .principal = principal_,
                       .detail = is_held ? "running" : "running, though its shim was killed"},
               .run_folder = file.path().filename()});
        }
      }
    }
    return survey;
  }

 private:
  struct Shim {
    Fd socket;
    /// Its job, unless it is idle. `reply` is empty once the submit has been answered.
    std::optional<Call> call;
  };

  [[nodiscard]] JobFiles files_of(const Call& call) const {
    return {home_, call.run_folder, call.key};
  }
  [[nodiscard]] bool is_from_this_boot(const Call& call) const {
    return boot_in(call.principal) == boot_in(principal_);
  }
  [[nodiscard]] bool is_elsewhere(const Call& call) const {
    return !is_from_this_boot(call) && host_in(call.principal) != host_in(principal_);
  }
  static std::string elsewhere(const Call& call) {
    return fmt::format("it was started on the host {}, and only that host can judge it",
                       host_in(call.principal));
  }

  static Answer fence(const Slot& slot) {
    if (!slot.lock(false) ||
        (slot.read().stage != Stage::free && slot.read().stage != Stage::fenced)) {
      return {.kind = Answer::Kind::received};
    }
    const auto taken = slot.take(Stage::fenced);
    return taken ? Answer{.kind = Answer::Kind::fenced} : Answer::try_later(taken.error().message);
  }

  Answer look(const Call& call) {
    if (is_elsewhere(call)) {
      return {.kind = Answer::Kind::absent, .message = elsewhere(call)};
    }
    const JobFiles files = files_of(call);
    const auto slot = Slot::open(files.claims(), call.number, call.key);
    if (!slot) {
      return Answer::try_later(slot.error().message);
    }
    const auto [claim, is_held] = slot->inspect();
    Sighting sighting = sighting_of(call, claim);
    if (claim.stage == Stage::ended && !is_held) {
      sighting = ending_of(call, files, claim);
    } else if (!is_from_this_boot(call)) {
      sighting.state = JobState::failed;
      sighting.detail = "lost: its host has been restarted";
    } else if (claim.stage == Stage::free || claim.stage == Stage::fenced) {
      return {.kind = Answer::Kind::absent, .message = "this host has no record of it"};
    } else if (!is_held && !keys_with_shims_.contains(call.key)) {
      Call salvage = call;
      salvage.reply = nullptr;
      if (const auto given = give(std::move(salvage), false); !given) {
        return Answer::try_later(given.error().message);
      }
    }
    return Answer::seen(std::move(sighting));
  }

  [[nodiscard]] Order order_for(const Call& call, bool may_start) const {
    Order order{.files = files_of(call),
                .number = call.number,
                .may_start = may_start,
                .request = call.request,
                .secrets = call.secrets};
    order.variables = {fmt::format("{}={}", key_variable, call.key),
                       "MOORAGE_OUTPUT=" + order.files.outputs(),
                       "MOORAGE_HOME=" + home_,
                       "MOORAGE_RUN_ID=" + call.run_id,
                       "MOORAGE_FLOW=" + call.flow,
                       "MOORAGE_TASK=" + call.task,
                       fmt::format("MOORAGE_ATTEMPT={}", call.attempt)};
    return order;
  }

  /// Hands the job to a shim. After a failure, no shim has it.
  Result<> give(Call call, bool may_start) {
    if (idle_.empty()) {
      auto made = spawner_.new_shim();
      if (!made) {
        return std::unexpected(made.error());
      }
      const int socket = made->get();
      reactor_.watch(socket, EPOLLIN, [this, socket](std::uint32_t /*events*/) { hear(socket); });
      shims_[socket].socket = std::move(*made);
      idle_.push_back(socket);
    }
    const int socket = idle_.back();
    if (!send_message(socket, order_for(call, may_start).encode())) {
      dismiss(socket);
      return fail("a shim died before it took the job");
    }
    idle_.pop_back();
    keys_with_shims_.insert(call.key);
    shims_[socket].call = std::move(call);
    return {};
  }

  void hear(int socket) {
    const auto message = receive_message(socket);
    std::optional<Call>& job = shims_.at(socket).call;
    if (job && message == still_running) {
      tell_what_we_see(*job);
      return;
    }
    std::optional<Call> call = std::exchange(job, std::nullopt);
    if (message && idle_.size() < most_idle_shims) {
      idle_.push_back(socket);
    } else {
      dismiss(socket);
    }
    if (!call) {
      return;
    }
    keys_with_shims_.erase(call->key);
    if (!message || message == all_done) {
      tell_what_we_see(*call);
    } else {
      (call->reply ? call->reply : call->report)(Answer::try_later(*message));
    }
  }

  void tell_what_we_see(Call& call) {
    Answer answer = look(call);
    if (const auto reply = std::exchange(call.reply, nullptr)) {
      // A shim had the order, so failing to see the job does not show that it never started.
      reply(answer.kind == Answer::Kind::seen ? std::move(answer)
                                              : Answer::in_doubt(answer.message));
    } else {
      call.report(std::move(answer));
    }
  }

  void dismiss(int socket) {
    std::erase(idle_, socket);
    reactor_.forget(socket);
    shims_.erase(socket);
  }

  net::RateLimit no_limit_;
  std::string home_;
  std::string principal_ = this_boot();
  Spawner& spawner_;
  net::Reactor& reactor_;
  /// By socket.
  std::unordered_map<int, Shim> shims_;
  std::vector<int> idle_;
  std::unordered_set<std::string> keys_with_shims_;
};

}  // namespace

std::unique_ptr<Service> make_service(std::string home, Spawner& spawner, net::Reactor& reactor) {
  return std::make_unique<ProcessService>(std::move(home), spawner, reactor);
}

}  // namespace moorage::drivers::process
