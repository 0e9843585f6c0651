#include "engine/engine.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "engine/secrecy.hpp"

namespace moorage::engine {
namespace {

using core::RunNumber;
using core::Verb;

drivers::Call call_about(const core::Run& run, core::JobNumber number) {
  drivers::Call call = drivers::Call::about(run.records().job(number), run.custody(number));
  call.run_id = run.header().id;
  call.run_folder = run.header().folder;
  call.flow = run.header().flow;
  call.secrets = run.flow().secrets;
  return call;
}

}  // namespace

Engine::Engine(Surroundings surroundings) : around_(std::move(surroundings)) {}
Engine::~Engine() = default;

// ---- Which runs are ours

std::optional<RunNumber> Engine::start(core::RunHeader header, core::Run::FlowPtr flow, Time now) {
  auto claim = around_.store.create_run(std::move(header), flow->source, around_.node);
  if (!claim) {
    return std::nullopt;
  }
  const RunNumber number = claim->records.header.number;
  hold(std::move(*claim), std::move(flow), false, now);
  return number;
}

bool Engine::adopt(RunNumber run, bool as_caretaker, Time now) {
  if (const auto found = held_.find(run);
      found != held_.end() && (as_caretaker || !found->second.is_caretaken)) {
    return true;
  }
  auto claim = around_.store.claim(run, {around_.node, as_caretaker, !lost_.contains(run)});
  if (!claim) {
    return false;
  }
  auto flow = compile(std::move(claim->source));
  if (!flow) {
    throw Fault(fmt::format("the stored flow of {} cannot be read: {}", claim->records.header.id,
                            flow.error().message));
  }
  hold(std::move(*claim), std::move(*flow), as_caretaker, now);
  // Before anything is started: a kill may have been given while nobody was there.
  may_have_commands_ = true;
  return true;
}

void Engine::hold(store::Claim claim, core::Run::FlowPtr flow, bool as_caretaker, Time now) {
  const RunNumber number = claim.records.header.number;
  drop(number);
  Held& held = held_[number];
  held.run =
      std::make_unique<core::Run>(std::move(claim.records), std::move(flow), around_.world, now);
  held.epoch = claim.epoch;
  held.is_caretaken = as_caretaker;
  held.run->set_caretaker(as_caretaker);
  touched_.insert(number);
}

void Engine::drop(RunNumber run) {
  if (const auto found = held_.find(run); found != held_.end()) {
    alarms_.erase({found->second.alarm, run});
    held_.erase(found);
  }
}

void Engine::lose(RunNumber run) {
  if (held_.contains(run)) {
    lost_.insert(run);
    drop(run);
  }
}

Engine::Held* Engine::holder_of(const Ticket& ticket) {
  const auto found = held_.find(ticket.run);
  return found != held_.end() && found->second.epoch == ticket.epoch ? &found->second : nullptr;
}

Result<core::Run::FlowPtr> Engine::compile(flow::Source source) const {
  const std::string path = source.path;
  flow::Diagnostics diagnostics;
  auto flow = flow::compile(std::move(source), around_.vocabulary, diagnostics);
  return flow ? Result<core::Run::FlowPtr>(std::move(flow))
              : fail("{}", trim(diagnostics.print(path)));
}

void Engine::patrol(Time now) {
  next_patrol_ = now + around_.patrol_interval;
  may_have_commands_ = true;
  for (const auto& entry : around_.store.unsettled_runs()) {
    const RunNumber number = entry.header.number;
    if (entry.owner == around_.node) {
      continue;
    }
    lose(number);
    if ((entry.has_obligations || entry.has_commands) &&
        entry.gives_way_to({around_.node, true, !lost_.contains(number)})) {
      adopt(number, true, now);
    }
  }
}

// ---- The step

void Engine::step(Time now) {
  if (now >= next_patrol_) {
    patrol(now);
  }
  take_commands(now);
  std::vector<Ending> endings = take_answers(now);
  for (auto alarm = alarms_.begin(); alarm != alarms_.end() && alarm->first <= now; ++alarm) {
    touched_.insert(alarm->second);
  }
  advance(now);
  const std::vector<Dispatch> dispatches = begin_calls(now);
  // A call that has begun, or was not wanted after all, moves its job's alarm.
  advance(now);
  const std::vector<RunNumber> lost = commit();
  for (const Dispatch& dispatch : dispatches) {
    send(dispatch);
  }
  for (auto& [run, service, call] : endings) {
    if (std::ranges::count(lost, run) == 0 && reveal(call.request, around_.secrets)) {
      service->release(std::move(call));
    }
  }
}

void Engine::take_commands(Time now) {
  if (!std::exchange(may_have_commands_, false)) {
    return;
  }
  for (auto& [id, run, command] : around_.store.waiting_commands(around_.node)) {
    const auto found = held_.find(run);
    if (found == held_.end()) {
      continue;
    }
    Held& held = found->second;
    const auto version = command.version ? compile(*command.version) : nullptr;
    held.replies.push_back(
        {id, version ? held.run->apply(command, *version, now) : std::unexpected(version.error())});
    touched_.insert(run);
  }
}

std::vector<Engine::Ending> Engine::take_answers(Time now) {
  std::vector<Ending> endings;
  for (auto& [ticket, verb, answer] : std::exchange(inbox_, {})) {
    const Held* held = holder_of(ticket);
    if (held == nullptr) {
      continue;
    }
    core::Run& run = *held->run;
    const core::Job& job = run.records().job(ticket.job);
    const bool was_open = job.is_open();
    mask(answer, job, around_.secrets.only(run.flow().secrets));
    run.answer({ticket.job, verb}, std::move(answer), now);
    touched_.insert(ticket.run);
    if (was_open && !job.is_open() && !job.handle.empty() && !job.is_local()) {
      endings.push_back({ticket.run, &around_.catalog.service(job.driver, job.target),
                         call_about(run, ticket.job)});
    }
  }
  return endings;
}

void Engine::advance(Time now) {
  for (const RunNumber number : touched_) {
    const auto found = held_.find(number);
    if (found == held_.end()) {
      continue;
    }
    Held& held = found->second;
    held.run->advance(now);
    for (const auto [job_number, verb] : held.run->take_wants()) {
      const core::Job& job = held.run->records().job(job_number);
      queue_.push(around_.catalog.service(job.driver, job.target), verb,
                  {number, held.epoch, job_number}, held.run->custody(job_number).is_pressing());
    }
    alarms_.erase({held.alarm, number});
    held.alarm = held.run->next_alarm();
    alarms_.emplace(held.alarm, number);
  }
}

std::vector<Dispatch> Engine::begin_calls(Time now) {
  return queue_.take(now, [&](drivers::Service& service, Verb verb, const Ticket& ticket) {
    Held* held = holder_of(ticket);
    if (held == nullptr) {
      return false;
    }
    touched_.insert(ticket.run);
    return held->run->begin({ticket.job, verb}, service.principal(), now);
  });
}

std::vector<RunNumber> Engine::commit() {
  std::vector<store::RunWrite> writes;
  for (const RunNumber number : std::exchange(touched_, {})) {
    const auto found = held_.find(number);
    if (found == held_.end()) {
      continue;
    }
    Held& held = found->second;
    core::Run& run = *held.run;
    store::RunWrite write{
        .epoch = held.epoch,
        .records = &run.records(),
        .source = &run.flow().source,
        .changes = run.take_changes(),
        .replies = std::exchange(held.replies, {}),
        .has_work = run.has_work(),
        .has_obligations = run.has_obligations(),
        .is_denied = run.is_denied(),
        .releases = !run.has_obligations() && (held.is_caretaken || !run.has_work())};
    if (std::exchange(held.is_denied, write.is_denied) != write.is_denied ||
        !write.changes.empty() || !write.replies.empty() || write.releases) {
      writes.push_back(std::move(write));
    }
  }
  if (writes.empty()) {
    return {};
  }
  std::vector<RunNumber> lost = around_.store.commit(writes);
  for (const auto& write : writes) {
    const RunNumber number = write.records->header.number;
    if (std::ranges::count(lost, number) > 0) {
      lose(number);
    } else if (write.releases) {
      drop(number);
    }
  }
  return lost;
}

// ---- Calls

void Engine::send(const Dispatch& dispatch) {
  std::vector<drivers::Call> calls;
  for (const Ticket& ticket : dispatch.tickets) {
    const Held* held = holder_of(ticket);
    if (held == nullptr) {
      queue_.finish(*dispatch.service, dispatch.verb);
      continue;
    }
    drivers::Call call = make_call(*held, ticket, dispatch);
    // A missing secret stops a submit, but must not stand in the way of a cancel that can do
    // without.
    const Result<> revealed = reveal(call.request, around_.secrets);
    if (!revealed && dispatch.verb == Verb::submit) {
      call.reply(core::Answer::refused(revealed.error().message));
    } else if (!revealed &&
               dispatch.service->needs_secrets_of(held->run->records().job(ticket.job).request)) {
      call.reply({.kind = core::Answer::Kind::try_later,
                  .message = revealed.error().message,
                  .is_denied = true});
    } else {
      calls.push_back(std::move(call));
    }
  }
  if (!calls.empty()) {
    dispatch.service->make(dispatch.verb, std::move(calls));
  }
}

drivers::Call Engine::make_call(const Held& held, const Ticket& ticket, const Dispatch& dispatch) {
  drivers::Call call = call_about(*held.run, ticket.job);
  call.reply = [this, ticket, service = dispatch.service,
                verb = dispatch.verb](core::Answer answer) {
    queue_.finish(*service, verb);
    inbox_.push_back({ticket, verb, std::move(answer)});
  };
  call.report = [this, ticket](core::Answer answer) {
    inbox_.push_back({ticket, Verb::poll, std::move(answer)});
  };
  return call;
}

// ---- Questions

Time Engine::next_alarm() const {
  if (!inbox_.empty() || !touched_.empty() || may_have_commands_) {
    return {};
  }
  return std::min(
      {next_patrol_, queue_.next_alarm(), alarms_.empty() ? never : alarms_.begin()->first});
}

const core::Run* Engine::driven(RunNumber run) const {
  const auto found = held_.find(run);
  return found != held_.end() && !found->second.is_caretaken ? found->second.run.get() : nullptr;
}

bool Engine::any_run(const std::function<bool(const core::Run&, bool)>& holds) const {
  return std::ranges::any_of(held_, [&](const auto& entry) {
    return holds(*entry.second.run, entry.second.is_caretaken);
  });
}

}  // namespace moorage::engine
