// A program that answers the four verbs in JSON.

#include <algorithm>
#include <filesystem>

#include "drivers/custom/declared.hpp"
#include "net/program.hpp"

namespace moorage::drivers::custom {
namespace {

using core::Verb;

flow::Usage usage() {
  return {.request = Shape::closed(common_fields() + required("command", Shape::arguments()) +
                                   unchecked("request")),
          .sees_job = true};
}

Result<json::object> locate(const Connection& /*connection*/, const core::Errand& errand) {
  auto target = declare(stored_object(errand.request), core::Guard::marker);
  if (target) {
    (*target)["folder"] = std::filesystem::path(errand.flow_path).parent_path().string();
  }
  return target;
}

core::Outputs values_in(const json::object& object) {
  core::Outputs values;
  for (const auto& entry : object) {
    values[entry.key()] = text_at(entry.value(), "");
  }
  return values;
}

std::string id_in(const json::value& job) {
  return member(job, "id").is_structured() ? "" : text_at(job, "/id");
}

/// Whether an answer has what its verb is for.
bool is_whole(Verb verb, const json::value& answer) {
  switch (verb) {
    case Verb::submit:
      return !id_in(answer).empty();
    case Verb::find:
      return member(answer, "jobs").is_array();
    case Verb::poll:
      return !text_member(answer, "state").empty();
    default:
      return answer.is_object();
  }
}

/// What the plugin printed, or else the answer that its failure amounts to.
using Printed = std::expected<json::value, Answer>;

Printed read_answer(Verb verb, const std::string& output, const std::string& complaint) {
  json::value answer = parse_json(output).value_or(json::value());
  const std::string error = text_at(answer, "/error");
  const std::string message = first_of({text_at(answer, "/message"), error});
  const bool is_reason = verb == Verb::poll && !is_among(error, "refused try_later not_found");
  if ((error.empty() || is_reason) && is_whole(verb, answer)) {
    return answer;
  }
  if (error == "refused" || error == "try_later") {
    return std::unexpected(error == "refused" ? Answer::refused(message)
                                              : Answer::try_later(message));
  }
  if (error == "not_found" && verb == Verb::poll) {
    return std::unexpected(Answer{Answer::Kind::absent, message});
  }
  return std::unexpected(Answer::in_doubt(joined_reasons(
      {"the plugin's answer is not understood", complaint, fmt::format("`{}`", trim(output))})));
}

class Plugin final : public Remote {
 public:
  explicit Plugin(const Link& link)
      : Remote(link, declared_facts(link.target)), folder_(text_member(link.target, "folder")) {}

  Answer submit(const Call& call, json::object request) override {
    const Printed printed = run(Verb::submit, call, std::move(request));
    return printed ? Answer::seen({id_in(*printed), one_line(id_in(*printed))}) : printed.error();
  }

  Answer find(const Call& call, const json::value& request) override {
    const Printed printed = run(Verb::find, call, request);
    if (!printed) {
      return printed.error();
    }
    Page<Listed> page{.next = text_at(*printed, "/next_page")};
    for (const json::value& job : array_member(*printed, "jobs")) {
      page.items.push_back({call.key, {id_in(job), one_line(id_in(job))}});
    }
    return found_in(std::move(page), call.key);
  }

  Answer poll(const Call& call, const json::value& request) override {
    constexpr StateNames states{"succeeded", "failed", "cancelled"};
    const Printed printed = run(Verb::poll, call, request);
    if (!printed) {
      return printed.error();
    }
    Sighting sighting = states.sight(call.handle, text_member(*printed, "state"));
    sighting.detail =
        first_of({text_at(*printed, "/detail"), text_at(*printed, "/error"), sighting.detail});
    sighting.logs = text_at(*printed, "/logs");
    sighting.outputs = values_in(object_at(*printed, "/outputs"));
    sighting.usage = values_in(object_at(*printed, "/usage"));
    return Answer::seen(std::move(sighting));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    const Printed printed = run(Verb::cancel, call, request);
    return printed ? Answer{.kind = Answer::Kind::received} : printed.error();
  }

 private:
  Printed run(Verb verb, const Call& call, const json::value& unfilled) {
    const json::value request = filled(unfilled, call.key, call.handle);
    const Time deadline =
        verb == Verb::submit ? call.deadline : current_time() + facts().terms.request_timeout;
    if (current_time() >= deadline) {
      return std::unexpected(Answer::try_later("its deadline passed before it was sent"));
    }
    const json::object input{
        {"verb", name_of(verb)},
        {"key", call.key},
        {"id", verb == Verb::find ? json::value() : text_or_null(call.handle)},
        {"page", text_or_null(verb == Verb::find ? call.page : "")},
        {"request", member(request, "request")},
        {"timeout_ms", call.timeout ? json::value(call.timeout->count()) : json::value()},
        {"deadline", format_time(deadline)}};
    net::Program program{
        .folder = folder_, .input = json::serialize(input) + "\n", .deadline = deadline};
    std::ranges::transform(array_member(request, "command"), std::back_inserter(program.arguments),
                           plain_text);
    if (program.arguments.empty()) {
      return std::unexpected(Answer::refused("`command` is empty"));
    }
    program.arguments.emplace_back(name_of(verb));
    std::string complaint;
    const auto output = net::run_program(node().io, std::move(program), &complaint);
    if (!output) {
      return std::unexpected(output.error().may_pass ? Answer::in_doubt(output.error().message)
                                                     : Answer::refused(output.error().message));
    }
    return read_answer(verb, *output, complaint);
  }

  std::string folder_;
};

}  // namespace

const Driver plugin{"plugin", nullptr, usage, locate, open_remote<Plugin, plugin>, "", console};

}  // namespace moorage::drivers::custom
