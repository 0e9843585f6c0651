#include "api/runs.hpp"

#include "api/decisions.hpp"
#include "api/node.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "core/request.hpp"
#include "flow/params.hpp"

namespace moorage::api {
namespace {

using core::RunState;
using How = OpenedRun::How;

constexpr std::size_t longest_id = 250;

Result<json::object> parse_given(const std::vector<std::string>& params) {
  json::object given;
  for (const std::string& param : params) {
    const auto equals = param.find('=');
    if (equals == std::string::npos) {
      return fail("-p takes NAME=VALUE, but got `{}`", one_line(param));
    }
    given[param.substr(0, equals)] = param.substr(equals + 1);
  }
  return given;
}

/// An id that is used for something else is a mistake, and not a repeat.
Result<> check_same_work(const core::RunHeader& earlier, const core::RunHeader& asked,
                         const json::object& given) {
  if (earlier.flow != asked.flow) {
    return fail("the id {} belongs to a run of the flow `{}`; choose another", earlier.id,
                earlier.flow);
  }
  const json::value had = stored_object(earlier.params);
  for (const auto& param : stored_object(asked.params)) {
    if (given.contains(param.key()) && member(had, param.key()) != param.value()) {
      return fail("the run {} was started with {}={}; choose another id for other parameters",
                  earlier.id, std::string_view(param.key()),
                  one_line(plain_text(member(had, param.key()))));
    }
  }
  return {};
}

Result<OpenedRun> repeat(Session& session, const store::RunEntry& run, const RunRequest& request) {
  const core::RunHeader& header = run.header;
  OpenedRun opened{.how = run.is_driven() ? How::followed : How::resumed,
                   .header = header,
                   .last_event = session.store().last_event(header.number)};
  core::Command command = command_for(core::Command::Verb::resume);
  if (is_final(header.state)) {
    command.verb = core::Command::Verb::restart;
    command.everything = header.state == RunState::succeeded;
    const bool runs_again = command.everything ? request.again
                                               : header.state == RunState::failed ||
                                                     header.cause == core::Cause::signal;
    opened.how = runs_again ? How::restarted : How::left_alone;
    opened.has_new_version =
        runs_again && session.store().source_of(header.number) != request.flow->source;
    command.version = opened.has_new_version ? std::optional(request.flow->source) : std::nullopt;
  }
  if (opened.how == How::restarted || (opened.how == How::resumed && header.is_paused)) {
    if (const auto given = give(session, run, command, IfOwnerless::carry_on); !given) {
      // Another repeat may have restarted it first.
      if (is_final(session.entry(header.number).header.state)) {
        return std::unexpected(given.error());
      }
      opened.how = How::followed;
    }
  }
  return opened;
}

}  // namespace

Result<OpenedRun> open_run(Session& session, const RunRequest& request) {
  if (!request.id.empty() && (!flow::is_safe_path(request.id) || request.id.size() > longest_id)) {
    return fail(
        "a run's id is up to {} letters, digits and _ - . / : = + @ , % and does not start with "
        "`-`",
        longest_id);
  }
  const auto given = parse_given(request.params);
  if (!given) {
    return std::unexpected(given.error());
  }
  Node& node = session.node();
  const Time now = current_time();
  core::RunRecords draft{.header = {.id = request.id,
                                    .flow = request.flow->name,
                                    .flow_path = request.flow->source.path,
                                    .created = now,
                                    .started = now}};
  const auto params =
      flow::bind_params(*request.flow, *given, core::TaskScope(draft, *given, nullptr, node));
  if (!params) {
    return std::unexpected(params.error());
  }
  draft.header.params = json::serialize(*params);

  for (const auto& run :
       request.id.empty() ? session.store().unsettled_runs() : std::vector<store::RunEntry>{}) {
    if (!is_final(run.header.state) && !run.is_driven() && run.header.flow == draft.header.flow &&
        run.header.params == draft.header.params) {
      return OpenedRun{.how = How::blocked_by, .header = run.header};
    }
  }
  // Better now than hours in. A repeat may only be following, and need none.
  for (const std::string& secret : request.flow->secrets) {
    if (!node.has_secret(secret) && !session.store().find_run(request.id)) {
      return fail("the flow uses the secret {1}, which is not set: export {0}{1}",
                  secret_variable_prefix, secret);
    }
  }
  if (const auto number = node.engine().start(draft.header, request.flow, now)) {
    return OpenedRun{.header = session.entry(*number).header};
  }
  const auto earlier = session.find_run(request.id);
  const auto is_repeat = earlier ? check_same_work(earlier->header, draft.header, *given)
                                 : std::unexpected(earlier.error());
  return is_repeat ? repeat(session, *earlier, request) : std::unexpected(is_repeat.error());
}

}  // namespace moorage::api
