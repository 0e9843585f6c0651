#include "api/decisions.hpp"

#include <algorithm>

#include <pwd.h>
#include <unistd.h>

#include "api/pace.hpp"
#include "base/text.hpp"

namespace moorage::api {

core::Command command_for(core::Command::Verb verb, std::string task, std::string_view reason) {
  const passwd* user = ::getpwuid(::getuid());
  return {.verb = verb,
          .task = std::move(task),
          .actor = user != nullptr ? user->pw_name : fmt::format("uid {}", ::getuid()),
          .reason = one_line(reason)};
}

Result<Receipt> give(Session& session, const store::RunEntry& run, const core::Command& command,
                     IfOwnerless if_ownerless, bool await_owner) {
  const core::RunNumber number = run.header.number;
  if (const auto allowed = core::check_allowed(command, run.header); !allowed) {
    return std::unexpected(allowed.error());
  }
  // With a new version of the flow, only the owner can say whether it has the task.
  if (!command.task.empty() && !command.version) {
    if (const auto task = session.find_task(run.header, command.task); !task) {
      return std::unexpected(task.error());
    }
  }
  const store::CommandId id = session.store().post(number, command);
  const bool as_caretaker = if_ownerless == IfOwnerless::apply_only;
  bool is_ours = false;
  for (Pace pace;; session.pass_time(pace.next())) {
    auto reply = session.store().reply_to(id);
    if (reply && !*reply) {
      return std::unexpected(reply->error());
    }
    // A passing caretaker may have applied it, and that leaves the run's work to us.
    const store::RunEntry now = session.entry(number);
    const bool is_ours_to_take =
        as_caretaker ? !reply && now.owner.empty() : (!reply || now.has_work) && !now.is_driven();
    if (is_ours_to_take) {
      const auto adopted = session.adopt(number, as_caretaker);
      if (!adopted) {
        return fail("the {} is stored, but cannot be carried out, because {}",
                    name_of(command.verb), adopted.error().message);
      }
      is_ours = *adopted;
    }
    if (reply) {
      return Receipt{.note = std::move(**reply), .is_carried_on_here = is_ours && !as_caretaker};
    }
    if (!is_ours_to_take && store::LocalPresence::is_suspended(now.owner)) {
      return Receipt{
          .note = fmt::format("the {} is stored, but the owner of {} ({}) is stopped, as by "
                              "Ctrl-Z. It takes effect "
                              "when you continue that process, or kill it and run `moorage resume`",
                              name_of(command.verb), run.header.id,
                              store::LocalPresence::describe(now.owner)),
          .owner_is_suspended = true};
    }
    if (!is_ours_to_take && !await_owner && !is_ours) {
      return Receipt{};
    }
  }
}

}  // namespace moorage::api
