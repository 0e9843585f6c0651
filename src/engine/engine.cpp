#include "engine/engine.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace moorage::engine {
namespace {

using core::RunNumber;
using core::Verb;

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
  take_answers(now);
  for (auto alarm = alarms_.begin(); alarm != alarms_.end() && alarm->first <= now; ++alarm) {
    touched_.insert(alarm->second);
  }
  advance(now);
  const std::vector<Dispatch> dispatches = begin_calls(now);
  // A call that has begun, or was not wanted after all, moves its job's alarm.
  advance(now);
  commit();
  for (const Dispatch& dispatch : dispatches) {
    send(dispatch);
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

void Engine::take_answers(Time now) {
  for (auto& [ticket, verb, answer] : std::exchange(inbox_, {})) {
    if (Held* held = holder_of(ticket)) {
      mask(*held->run, ticket.job, answer);
      held->run->answer({ticket.job, verb}, std::move(answer), now);
      touched_.insert(ticket.run);
    }
  }
}

/// Services quote requests back in their errors, and queries can select anything.
void Engine::mask(const core::Run& run, core::JobNumber number, core::Answer& answer) const {
  const core::Job& job = run.records().job(number);
  const Secrets secrets = around_.secrets.only(run.flow().secrets);
  // What we cannot mask, we do not keep. A local job's shim has masked its own.
  std::string request = job.is_local() ? "" : job.request;
  const Result<> can_mask = reveal(request);
  const auto masked = [&](const std::string& text) {
    return can_mask || text.empty()
               ? one_line(secrets.mask(text))
               : "the service's words are withheld, as " + can_mask.error().message;
  };
  answer.message = masked(answer.message);
  for (core::Sighting& sighting : answer.sightings) {
    sighting.detail = masked(sighting.detail);
    if (!can_mask && sighting.state == core::JobState::succeeded) {
      // Leaves the outputs for a while to a node that has the secret.
      answer.kind = core::Answer::Kind::try_later;
      answer.message = "its outputs cannot be kept, as " + can_mask.error().message;
      answer.is_denied = true;
    }
    if (!can_mask) {
      sighting.outputs.clear();
    }
    for (auto& [name, value] : sighting.outputs) {
      value = job.is_local() ? value : secrets.mask(value, output_mask);
    }
  }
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
                  {number, held.epoch, job_number}, job.is_stopping());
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

void Engine::commit() {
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
    return;
  }
  const std::vector<RunNumber> lost = around_.store.commit(writes);
  for (const auto& write : writes) {
    const RunNumber number = write.records->header.number;
    if (std::ranges::count(lost, number) > 0) {
      lose(number);
    } else if (write.releases) {
      drop(number);
    }
  }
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
    // A missing secret stops a submit, but must not stand in the way of a cancel.
    if (const auto revealed = reveal(call.request); !revealed && dispatch.verb == Verb::submit) {
      call.reply(core::Answer::refused(revealed.error().message));
    } else {
      calls.push_back(std::move(call));
    }
  }
  if (calls.empty()) {
    return;
  }
  switch (dispatch.verb) {
    case Verb::submit:
      dispatch.service->submit(std::move(calls.front()));
      break;
    case Verb::find:
      dispatch.service->find(std::move(calls.front()));
      break;
    case Verb::cancel:
      dispatch.service->cancel(std::move(calls.front()));
      break;
    case Verb::poll:
      dispatch.service->poll(std::move(calls));
      break;
  }
}

Result<> Engine::reveal(std::string& request) const {
  if (!request.contains(R"(\u0000)")) {
    return {};
  }
  json::value value = stored_object(request);
  const Result<> revealed = around_.secrets.reveal(value);
  request = json::serialize(value);
  return revealed;
}

drivers::Call Engine::make_call(const Held& held, const Ticket& ticket, const Dispatch& dispatch) {
  const core::RunHeader& run = held.run->header();
  const core::Job& job = held.run->records().job(ticket.job);
  return {
      .number = job.number,
      .key = job.key,
      .request = job.request,
      .handle = job.handle,
      .page = held.run->search_page(job.number),
      .principal = job.principal,
      .created = job.created,
      .deadline = job.send_deadline,
      .timeout = job.timeout,
      .run_id = run.id,
      .run_folder = run.folder,
      .flow = run.flow,
      .task = job.task,
      .attempt = job.attempt,
      .secrets = held.run->flow().secrets,
      .reply =
          [this, ticket, service = dispatch.service, verb = dispatch.verb](core::Answer answer) {
            queue_.finish(*service, verb);
            inbox_.push_back({ticket, verb, std::move(answer)});
          },
      .report =
          [this, ticket](core::Answer answer) {
            inbox_.push_back({ticket, Verb::poll, std::move(answer)});
          }};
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
