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

/// How long a command whose own runs have ended stays for calls and cancels that are under way.
constexpr Duration linger = 2s;

bool has_cancels_under_way(const core::RunRecords& run) {
  return std::ranges::any_of(run.jobs,
                             [&](const core::Job& job) {
                               return job.is_stopping() && job.state != core::JobState::unknown;
                             }) &&
         core::stop_progress(run, "") != StopProgress::overdue;
}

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
      if (const auto taken = take_what_we_can(); !taken) {
        return std::unexpected(taken.error());
      }
      const auto kind = look(now);
      leave_at = kind && !must_stay() ? std::min(leave_at, now + linger) : never;
      if (kind && (kind != Kind::done || now >= leave_at || (leave_at != never && !would_stay()))) {
        return Ending{.kind = *kind};
      }
      // However large the run, looking takes a small part of the time.
      next_look = pace.next() + (current_time() - now) * 10;
    }
  }

 private:
  /// A run that was aborted by force reads final, and may yet have hooks running here.
  [[nodiscard]] bool must_stay() const {
    return session_.is_releasing() ||
           session_.any_run([&](const core::Run& run, bool is_caretaken) {
             return (!is_caretaken && core::has_open_hook(run.records())) ||
                    (plan_.sees_cancels_through && has_cancels_under_way(run.records()));
           });
  }

  [[nodiscard]] bool would_stay() const {
    return session_.has_calls_in_flight() ||
           session_.any_run([](const core::Run& run, bool is_caretaken) {
             return !is_caretaken && has_cancels_under_way(run.records());
           });
  }

  /// Cheap enough to ask after every step, which spares a short run the wait for the next look.
  bool have_our_runs_just_ended() {
    const bool is_any_open = std::ranges::any_of(plan_.runs, [&](RunNumber number) {
      const core::Run* run = session_.driven(number);
      return run != nullptr && !is_final(run->header().state);
    });
    return std::exchange(was_any_open_, is_any_open) && !is_any_open;
  }

  Result<> take_what_we_can() {
    bool took_any = !std::exchange(has_begun_, true);
    for (const RunNumber number : plan_.runs) {
      if (session_.driven(number) != nullptr) {
        continue;
      }
      const store::RunEntry entry = session_.entry(number);
      const auto adopted =
          !entry.is_settled() && entry.gives_way_to({}) ? session_.adopt(number, false) : false;
      if (!adopted) {
        return std::unexpected(adopted.error());
      }
      took_any |= *adopted;
    }
    // Commands may be waiting, which could change how the runs stand.
    if (took_any) {
      session_.pass_time({});
    }
    return {};
  }

  /// Nothing while any run is worth waiting for.
  std::optional<Kind> look(Time now) {
    std::optional<Kind> worst = Kind::done;
    for (const RunNumber number : plan_.runs) {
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
  bool has_begun_ = false;
  bool has_killed_ = false;
  bool was_any_open_ = false;
};

}  // namespace

Result<Ending> follow(Session& session, const FollowPlan& plan) {
  return Follower(session, plan).run();
}

}  // namespace moorage::api
