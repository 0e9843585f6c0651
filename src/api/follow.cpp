#include "api/follow.hpp"

#include <algorithm>
#include <csignal>

#include "api/decisions.hpp"
#include "api/pace.hpp"
#include "core/run.hpp"
#include "core/waiting.hpp"

namespace moorage::api {
namespace {

using core::RunNumber;
using core::StopProgress;
using Kind = Ending::Kind;

/// How long a command whose own runs have ended stays for cancels that it has taken up.
constexpr Duration linger = 2s;

class Follower {
 public:
  Follower(Session& session, const FollowPlan& plan) : session_(session), plan_(plan) {}

  Result<Ending> run() {
    Time next_look;
    Time leave_at = never;
    for (Pace pace;; session_.pass_time(next_look)) {
      if (const auto ending = take_signals()) {
        return *ending;
      }
      const Time now = current_time();
      if (now < next_look && !have_our_runs_just_ended()) {
        continue;
      }
      const auto kind = look(now);
      if (!kind) {
        return std::unexpected(kind.error());
      }
      leave_at = *kind ? std::min(leave_at, now + linger) : never;
      if (*kind && (*kind != Kind::done || !session_.is_cleaning_up() || now >= leave_at)) {
        return Ending{.kind = **kind};
      }
      // However large the run, looking takes a small part of the time.
      next_look = pace.next() + (current_time() - now) * 10;
    }
  }

 private:
  /// Cheap enough to ask after every step, which spares a short run the wait for the next look.
  bool have_our_runs_just_ended() {
    const bool is_any_open = std::ranges::any_of(plan_.runs, [&](RunNumber number) {
      const core::Run* run = session_.driven(number);
      return run != nullptr && !is_final(run->header().state);
    });
    return std::exchange(was_any_open_, is_any_open) && !is_any_open;
  }

  /// Nothing while any run is worth waiting for.
  Result<std::optional<Kind>> look(Time now) {
    std::optional<Kind> worst = Kind::done;
    for (const RunNumber number : plan_.runs) {
      if (session_.driven(number) == nullptr) {
        const store::RunEntry entry = session_.entry(number);
        if (!entry.is_settled() && !entry.is_driven()) {
          if (const auto adopted = session_.adopt(number, false); !adopted) {
            return std::unexpected(adopted.error());
          }
          session_.pass_time({});
        }
      }
      const core::Run* run = session_.driven(number);
      const auto kind = run != nullptr ? look_at_ours(*run, now) : look_at_theirs(number);
      worst = kind && worst ? std::max(kind, worst) : std::nullopt;
    }
    have_our_runs_just_ended();
    return worst;
  }

  [[nodiscard]] std::optional<Kind> look_at_ours(const core::Run& run, Time now) const {
    if (is_final(run.header().state)) {
      return Kind::done;
    }
    if (run.needs_a_person(now)) {
      return Kind::needs_a_person;
    }
    if (!plan_.stopping) {
      return std::nullopt;
    }
    const StopProgress progress = core::stop_progress(run.records(), *plan_.stopping);
    if (progress == StopProgress::overdue) {
      return Kind::overdue;
    }
    return progress == StopProgress::stopped && run.header().is_paused ? std::optional(Kind::done)
                                                                       : std::nullopt;
  }

  std::optional<Kind> look_at_theirs(RunNumber number) {
    if (is_final(session_.entry(number).header.state)) {
      return Kind::done;
    }
    const StopProgress progress =
        plan_.stopping ? core::stop_progress(session_.store().load(number), *plan_.stopping)
                       : StopProgress::stopping;
    if (progress == StopProgress::stopping) {
      return std::nullopt;
    }
    return progress == StopProgress::stopped ? Kind::done : Kind::overdue;
  }

  std::optional<Ending> take_signals() {
    for (const int signal : session_.take_signals()) {
      if (has_killed_ && signal == SIGINT) {
        return Ending{Kind::left_with_kill_stored, signal};
      }
      // Supervisors often send SIGTERM twice, once to the process and once to its group.
      if (!has_killed_ && !kill_our_runs(signal)) {
        return Ending{Kind::detached, signal};
      }
    }
    return std::nullopt;
  }

  bool kill_our_runs(int signal) {
    core::Command kill = command_for(core::Command::Verb::kill);
    kill.by_signal = true;
    kill.reason = signal == SIGINT ? "SIGINT" : "SIGTERM";
    for (const RunNumber number : plan_.runs) {
      if ((signal == SIGINT ? plan_.interrupt_kills : plan_.terminate_kills) &&
          session_.driven(number) != nullptr) {
        session_.store().post(number, kill);
        has_killed_ = true;
      }
    }
    return has_killed_;
  }

  Session& session_;
  const FollowPlan& plan_;
  bool has_killed_ = false;
  bool was_any_open_ = false;
};

}  // namespace

Result<Ending> follow(Session& session, const FollowPlan& plan) {
  return Follower(session, plan).run();
}

}  // namespace moorage::api
