#include "sim/story.hpp"

#include <array>

namespace moorage::sim {
namespace {

std::string job_body(Agenda& agenda, std::string_view version = "") {
  auto service = service_terms().begin();
  std::advance(service, agenda.below(service_terms().size()));
  return fmt::format("uses: {}, with: {{version: '{}'}}", service->first, version);
}

std::string invent_task(Agenda& agenda, std::size_t index) {
  std::string needs;
  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    needs += agenda.chance(35) ? fmt::format("t{}, ", earlier) : "";
  }
  std::string text = fmt::format("  t{}: {{needs: [{}]", index, needs);
  const auto maybe = [&](std::size_t percent, const std::string& setting) {
    text += agenda.chance(percent) ? ", " + setting : "";
  };
  maybe(90, job_body(agenda, index == 0 ? "${{ vars.version }}" : ""));
  maybe(50, fmt::format("retries: {}", 1 + agenda.below(2)));
  maybe(50, fmt::format("retry_delay: {}s", agenda.below(20)));
  maybe(20, fmt::format("timeout: {}s", 1 + agenda.below(60)));
  maybe(25, "cancel_on_kill: false");
  maybe(15, "durable: false");
  maybe(30, fmt::format("kill_timeout: {}s", agenda.below(30)));
  for (const char* hook : {"on_kill", "on_failure", "on_retry"}) {
    maybe(20, fmt::format("{}: {{{}}}", hook, job_body(agenda)));
  }
  return text + "}\n";
}

}  // namespace

Story invent_story(Agenda& agenda) {
  Story story;
  std::string text;
  for (const char* hook : {"on_kill", "on_failure", "on_success", "finally"}) {
    text += agenda.chance(25) ? fmt::format("{}: {{{}}}\n", hook, job_body(agenda)) : "";
  }
  text += agenda.chance(10) ? fmt::format("timeout: {}s\n", 1 + agenda.below(120)) : "";
  text += "tasks:\n";
  for (std::size_t index = 0, count = 1 + agenda.below(5); index < count; ++index) {
    text += invent_task(agenda, index);
    story.tasks.push_back(fmt::format("t{}", index));
  }
  story.flow = {"/flows/story.yaml", text + "vars: {version: 1}\n"};
  story.edited_flow = {
      story.flow.path,
      text + fmt::format("  added: {{needs: t0, {}}}\nvars: {{version: 2}}\n", job_body(agenda))};

  // Each kind of fault is left out of half the stories, so that none always hides another.
  const auto some = [&](std::size_t most) {
    return agenda.chance(50) ? agenda.below(most + 1) : 0;
  };
  story.mixes_accounts = agenda.chance(8);
  story.weather = {.throttled = some(40),
                   .refused = some(30),
                   .request_lost = some(30),
                   .reply_lost = some(50),
                   .delayed = some(30),
                   .delayed_past_settle = story.mixes_accounts ? 0 : some(40),
                   .failing = some(50),
                   .forgotten = some(10),
                   .cancelled_by_others = some(10)};
  story.crashes_while_calling = some(10);
  story.crashes = some(8);
  story.stalls = some(3);
  story.commands = some(4) + some(6);
  return story;
}

core::Command invent_command(Agenda& agenda, const Story& story) {
  using Verb = core::Command::Verb;
  constexpr std::array verbs{Verb::kill,    Verb::kill,  Verb::kill,   Verb::kill,  Verb::mark,
                             Verb::mark,    Verb::clear, Verb::clear,  Verb::clear, Verb::restart,
                             Verb::restart, Verb::pause, Verb::resume, Verb::abort};
  core::Command command{.verb = agenda.pick(verbs), .actor = "simulation"};
  if (command.verb == Verb::mark || command.verb == Verb::clear ||
      (command.verb == Verb::kill && agenda.chance(40))) {
    command.task = agenda.pick(story.tasks);
  }
  command.force = agenda.chance(30);
  command.mark = agenda.chance(50) ? core::TaskState::succeeded : core::TaskState::failed;
  command.downstream = agenda.chance(40);
  command.upstream = agenda.chance(20);
  if ((command.verb == Verb::clear || command.verb == Verb::restart) && agenda.chance(25)) {
    command.version = agenda.chance(70) ? story.edited_flow : story.flow;
  }
  return command;
}

}  // namespace moorage::sim
