#include "api/decisions.hpp"

#include <algorithm>

#include <pwd.h>
#include <unistd.h>

#include "api/pace.hpp"
#include "base/text.hpp"

namespace moorage::api {
namespace {

constexpr Duration brief_wait = 250ms;
constexpr Duration time_for_cancels = 5s;

Result<> check(Session& session, const core::RunHeader& run, const core::Command& command) {
  // With a new version of the flow, only the owner can say whether it has the task.
  if (!command.task.empty() && !command.version) {
    if (const auto task = session.find_task(run, command.task); !task) {
      return std::unexpected(task.error());
    }
  }
  return core::check_allowed(command, run);
}

/// A wrong config keeps us from carrying the run on, but not from cancelling its jobs.
Result<bool> take(Session& session, core::RunNumber run, const core::Command& command,
                  bool as_caretaker) {
  auto adopted = session.adopt(run, as_caretaker);
  if (adopted) {
    return adopted;
  }
  std::ignore = session.adopt(run, true);
  session.flush(time_for_cancels);
  return fail(
      "the {} is stored and any cancels have been sent, but the run must be resumed once this is "
      "mended: {}",
      name_of(command.verb), adopted.error().message);
}

std::string suspended_note(const store::RunEntry& run, const core::Command& command) {
  return fmt::format(
      "the {} is stored, but the owner of {} ({}) is stopped, as by Ctrl-Z. It takes effect when "
      "you continue that process, or kill it and run `moorage resume`",
      name_of(command.verb), run.header.id, store::LocalPresence::describe(run.owner));
}

}  // namespace

core::Command command_for(core::Command::Verb verb, std::string task, std::string_view reason) {
  const passwd* user = ::getpwuid(::getuid());
  return {.verb = verb,
          .task = std::move(task),
          .actor = user != nullptr ? user->pw_name : fmt::format("uid {}", ::getuid()),
          .reason = one_line(reason)};
}

Result<Receipt> give(Session& session, const store::RunEntry& run, const core::Command& command,
                     IfOwnerless if_ownerless, bool await_owner) {
  if (const auto valid = check(session, run.header, command); !valid) {
    return std::unexpected(valid.error());
  }
  const core::RunNumber number = run.header.number;
  const store::CommandId id = session.store().post(number, command);
  const Time give_up_at = await_owner ? never : current_time() + brief_wait;
  const store::Claimant us{.as_caretaker = if_ownerless == IfOwnerless::apply_only};
  bool is_ours = false;
  for (Pace pace;; session.pass_time(pace.next())) {
    auto reply = session.store().reply_to(id);
    if (reply && !*reply) {
      return std::unexpected(reply->error());
    }
    // A passing caretaker may have applied it, and that leaves the run's work to us.
    const store::RunEntry now = session.entry(number);
    if ((!is_ours || now.owner.empty()) && (!reply || (now.has_work && !us.as_caretaker)) &&
        now.gives_way_to(us)) {
      const auto adopted = take(session, number, command, us.as_caretaker);
      if (!adopted) {
        return std::unexpected(adopted.error());
      }
      is_ours = *adopted;
    }
    if (reply) {
      return Receipt{.note = std::move(**reply), .is_carried_on_here = is_ours && !us.as_caretaker};
    }
    if (!is_ours && store::LocalPresence::is_suspended(now.owner)) {
      return Receipt{.note = suspended_note(now, command), .owner_is_suspended = true};
    }
    if (current_time() >= give_up_at) {
      return Receipt{};
    }
  }
}

}  // namespace moorage::api
