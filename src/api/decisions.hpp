#pragma once

#include <string>

#include "api/session.hpp"
#include "core/command.hpp"

namespace moorage::api {

/// What to do about a run that no live node is carrying on.
enum class IfOwnerless : std::uint8_t { apply_only, carry_on };

struct Receipt {
  /// Anything that the user should be told.
  std::string note;
  /// The command is stored, but its run's owner has been stopped, as by Ctrl-Z.
  bool owner_is_suspended = false;
  /// The run had no owner, so this process took it.
  bool is_carried_on_here = false;
};

/// A command with the user of this process as its actor.
core::Command command_for(core::Command::Verb verb, std::string task = {},
                          std::string_view reason = {});

/// Stores a command and sees that it is applied, by the run's owner or else by us. With
/// `await_owner` unset, a live owner gets only a moment to reply.
Result<Receipt> give(Session& session, const store::RunEntry& run, const core::Command& command,
                     IfOwnerless if_ownerless, bool await_owner = true);

}  // namespace moorage::api
