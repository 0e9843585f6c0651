// The commands that stop work, hold it, or pass a verdict on it.

#include "api/decisions.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"
#include "cli/watch.hpp"

namespace moorage::cli {
namespace {

using Verb = core::Command::Verb;

/// Long enough for a first cancel to go out, from a command that was told not to wait.
constexpr Duration first_calls = 1s;

/// Gives the command and returns, carrying no work on.
Outcome give_and_go(api::Session& session, const Options& options, const store::RunEntry& run,
                    const core::Command& command) {
  const auto receipt =
      api::give(session, run, command, api::IfOwnerless::apply_only, !options.no_wait);
  if (!receipt) {
    return std::unexpected(receipt.error());
  }
  session.flush(first_calls);
  session.leave();
  const store::RunEntry now = session.entry(run.header.number);
  print(receipt->note.empty() ? fmt::format("the {} is stored; {} is {}\n", name_of(command.verb),
                                            now.header.id, name_of(now.header.state))
                              : receipt->note + "\n");
  report_loose_ends(session, options, {run.header.number});
  return Exit::success;
}

Outcome stop(const api::Home& home, const Options& options, const core::Command& command) {
  api::Session session(home);
  const auto run = session.find_run(options.run);
  if (!run) {
    return std::unexpected(run.error());
  }
  if (options.no_wait) {
    return give_and_go(session, options, *run, command);
  }
  const Shown shown = from_now(session, run->header);
  const auto receipt = api::give(session, *run, command, api::IfOwnerless::carry_on);
  if (!receipt) {
    return std::unexpected(receipt.error());
  }
  if (receipt->owner_is_suspended) {
    complain(receipt->note);
    return Exit::needs_a_person;
  }
  print(receipt->note.empty() ? "" : receipt->note + "\n");
  if (!command.task.empty() && session.driven(shown.number) != nullptr) {
    print(fmt::format("{} has no owner, so it is carried on here; Ctrl-C leaves it as it is\n",
                      shown.id));
  }
  session.catch_signals();
  return watch(session, options, {shown}, {.stopping = command.task});
}

}  // namespace

Outcome kill(const api::Home& home, const Options& options) {
  return stop(home, options, api::command_for(Verb::kill, options.task, options.reason));
}

Outcome abort(const api::Home& home, const Options& options) {
  core::Command command = api::command_for(Verb::abort, "", options.reason);
  command.force = options.force;
  return stop(home, options, command);
}

Outcome mark(const api::Home& home, const Options& options) {
  core::Command command = api::command_for(Verb::mark, options.task, options.reason);
  command.mark = from_name<core::TaskState>(options.verdict).value_or(command.mark);
  return stop(home, options, command);
}

Outcome pause(const api::Home& home, const Options& options) {
  api::Session session(home);
  const auto run = session.find_run(options.run);
  return run ? give_and_go(session, options, *run,
                           api::command_for(Verb::pause, "", options.reason))
             : std::unexpected(run.error());
}

Outcome resolve(const api::Home& home, const Options& options) {
  api::Session session(home);
  const auto id = core::JobId::parse(options.job);
  const auto run = id ? session.store().find_run(id->run) : std::nullopt;
  if (!id || !run) {
    return fail("there is no job `{}`; `moorage jobs` lists them", one_line(options.job));
  }
  core::Command command = api::command_for(Verb::resolve, "", options.reason);
  command.job = id->job;
  command.resolution = from_name<core::JobState>(options.verdict).value_or(command.resolution);
  return give_and_go(session, options, *run, command);
}

}  // namespace moorage::cli
