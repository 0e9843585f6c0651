#include "core/command.hpp"

#include "base/json.hpp"

namespace moorage::core {
namespace {

template <Named Enum>
Enum named_member(const json::value& object, std::string_view key) {
  const auto value = from_name<Enum>(text_member(object, key));
  if (!value) {
    throw Fault(fmt::format("the store is damaged: a command has no valid `{}`", key));
  }
  return *value;
}

}  // namespace

std::string Command::to_json() const {
  json::object object{{"verb", name_of(verb)},
                      {"task", task},
                      {"actor", actor},
                      {"reason", reason},
                      {"by_signal", by_signal},
                      {"force", force},
                      {"mark", name_of(mark)},
                      {"downstream", downstream},
                      {"upstream", upstream},
                      {"everything", everything},
                      {"job", std::to_underlying(job)},
                      {"resolution", name_of(resolution)}};
  if (version) {
    object["version"] = {{"path", version->path}, {"text", version->text}};
  }
  return json::serialize(object);
}

Command Command::from_json(std::string_view text) {
  const json::value object = stored_object(text);
  const auto flag = [&](std::string_view key) { return member(object, key) == true; };
  Command command{
      .verb = named_member<Verb>(object, "verb"),
      .task = text_member(object, "task"),
      .actor = text_member(object, "actor"),
      .reason = text_member(object, "reason"),
      .by_signal = flag("by_signal"),
      .force = flag("force"),
      .mark = named_member<TaskState>(object, "mark"),
      .downstream = flag("downstream"),
      .upstream = flag("upstream"),
      .everything = flag("everything"),
      .job = JobNumber{static_cast<std::uint32_t>(number_member(object, "job").value_or(0))},
      .resolution = named_member<JobState>(object, "resolution"),
  };
  if (const auto& version = member(object, "version"); version.is_object()) {
    command.version = {text_member(version, "path"), text_member(version, "text")};
  }
  return command;
}

Result<> check_allowed(const Command& command, const RunHeader& run) {
  using Verb = Command::Verb;
  const Verb verb = command.verb;
  if (run.cause >= Cause::abort &&
      (verb == Verb::mark || verb == Verb::clear || verb == Verb::restart)) {
    return fail("{} was aborted, and stays as a log only; start a new run", run.id);
  }
  if (verb == Verb::restart && run.phase == Phase::working && run.cause == Cause::none) {
    return fail("{} is still {}; restart is for a run that has ended, so use resume, clear or kill",
                run.id, name_of(run.state));
  }
  if (verb == Verb::pause && (run.phase != Phase::working || run.cause != Cause::none)) {
    return fail("{} has no more tasks to start, so there is nothing to pause", run.id);
  }
  return {};
}

}  // namespace moorage::core
