// The commands that set work going, and see it through if nobody else will.

#include "api/decisions.hpp"
#include "api/flows.hpp"
#include "api/runs.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"
#include "cli/watch.hpp"

namespace moorage::cli {
namespace {

using Verb = core::Command::Verb;
using How = api::OpenedRun::How;

api::FollowPlan as_owner(const Options& options) {
  return {.interrupt_kills = true, .terminate_kills = options.on_term == "kill"};
}

api::FollowPlan as_resumer(const Options& options) {
  api::FollowPlan plan = as_owner(options);
  plan.sees_cancels_through = true;
  return plan;
}

/// Reports errors and warnings as `check` does.
Result<std::shared_ptr<const flow::Flow>> load_flow(const api::Home& home,
                                                    const std::string& file) {
  const auto checked = api::check_flow(home, file);
  if (!checked) {
    return std::unexpected(checked.error());
  }
  print_to_stderr(checked->diagnostics.print(file));
  if (!checked->flow) {
    return fail("{} has errors, so nothing was run", file);
  }
  return checked->flow;
}

void announce_new_version(const std::string& file) {
  print(fmt::format("using today's version of {}, which has changed since the run began\n", file));
}

void announce(const api::OpenedRun& opened) {
  const core::RunHeader& run = opened.header;
  if (opened.how == How::started) {
    print(fmt::format("run {} of {}\n", run.id, run.flow));
  } else if (opened.how == How::left_alone) {
    print(
        fmt::format("{} has already ended, so nothing is run{}\n", run.id,
                    run.state == core::RunState::succeeded ? "; --again would run it again" : ""));
  } else if (opened.how == How::followed) {
    print(fmt::format("following {}, which another moorage is running\n", run.id));
  } else {
    print(fmt::format("{} {}\n", opened.how == How::resumed ? "resuming" : "restarting", run.id));
  }
  if (opened.has_new_version) {
    announce_new_version(run.flow_path);
  }
}

Outcome resume_all(api::Session& session, const Options& options) {
  std::vector<Shown> runs;
  for (const store::RunEntry& run : session.store().unsettled_runs()) {
    const bool is_held_by_choice = run.header.is_paused && !run.has_commands;
    if (run.gives_way_to({}) && is_held_by_choice) {
      print(fmt::format("{} is paused; to carry it on: {}\n", run.header.id,
                        command_line(options, {"resume", run.header.id})));
    } else if (run.gives_way_to({})) {
      runs.push_back(from_now(session, run.header));
      runs.back().is_aside = !run.has_work && !run.has_commands;
    }
  }
  if (runs.empty()) {
    print("there is nothing to resume\n");
    return Exit::success;
  }
  session.node();
  return watch(session, options, runs, as_resumer(options));
}

Outcome run_again(const api::Home& home, const Options& options, Verb verb) {
  api::Session session(home, true);
  const auto run = session.find_run(options.run);
  if (!run) {
    return std::unexpected(run.error());
  }
  core::Command command = api::command_for(verb, options.task, options.reason);
  command.downstream = options.downstream;
  command.upstream = options.upstream;
  if (const auto allowed = core::check_allowed(command, run->header); !allowed) {
    return std::unexpected(allowed.error());
  }
  if (!options.same_version) {
    const auto today = load_flow(home, run->header.flow_path);
    if (!today) {
      return fail("{}; --same-version would use the flow as it was", today.error().message);
    }
    if ((*today)->source != session.store().source_of(run->header.number)) {
      command.version = (*today)->source;
    }
  }
  const Shown shown = from_now(session, run->header);
  session.catch_signals();
  const auto receipt = api::give(session, *run, command, api::IfOwnerless::carry_on);
  if (!receipt) {
    return std::unexpected(receipt.error());
  }
  if (command.version) {
    announce_new_version(run->header.flow_path);
  }
  print(receipt->note.empty() ? "" : receipt->note + "\n");
  if (receipt->is_carried_on_here) {
    return watch(session, options, {shown}, as_owner(options));
  }
  print(fmt::format("the {} is stored, and the moorage that is running {} will see to it\n",
                    name_of(verb), run->header.id));
  return Exit::success;
}

}  // namespace

Outcome run(const api::Home& home, const Options& options) {
  api::Session session(home, true);
  const auto flow = load_flow(home, options.flow);
  if (!flow) {
    return std::unexpected(flow.error());
  }
  session.catch_signals();
  const auto opened = api::open_run(session, {*flow, options.params, options.run, options.again});
  if (!opened) {
    return std::unexpected(opened.error());
  }
  const core::RunHeader& header = opened->header;
  if (opened->how == How::blocked_by) {
    Table choices;
    choices.add(
        {command_line(options, {"resume", header.id}), "carry it on, reattaching to its jobs"});
    choices.add({command_line(options, {"kill", header.id}), "stop it and its jobs"});
    choices.add({"moorage run ... --id NEW_ID", "start another beside it"});
    complain(
        fmt::format("{} is a run of this flow with these parameters that is still open, but has no "
                    "owner. Its jobs may be "
                    "running, so nothing was started. You can:\n  {}",
                    header.id, trim(choices.text("  "))));
    return Exit::needs_a_person;
  }
  announce(*opened);
  return watch(session, options, {{header.number, header.id, opened->last_event}},
               as_owner(options));
}

Outcome resume(const api::Home& home, const Options& options) {
  api::Session session(home, true);
  session.catch_signals();
  if (options.run.empty()) {
    return resume_all(session, options);
  }
  const auto run = session.find_run(options.run);
  if (!run) {
    return std::unexpected(run.error());
  }
  const Shown shown = from_now(session, run->header);
  // A pause may be among the commands that are waiting.
  if (run->header.is_paused || run->has_commands) {
    const auto receipt =
        api::give(session, *run, api::command_for(Verb::resume), api::IfOwnerless::carry_on);
    if (!receipt) {
      return std::unexpected(receipt.error());
    }
    print(receipt->note.empty() ? "" : receipt->note + "\n");
  }
  return watch(session, options, {shown}, as_resumer(options));
}

Outcome clear(const api::Home& home, const Options& options) {
  return run_again(home, options, Verb::clear);
}

Outcome restart(const api::Home& home, const Options& options) {
  return run_again(home, options, Verb::restart);
}

}  // namespace moorage::cli
