// The Redshift Data API, for provisioned clusters and Serverless workgroups alike.

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"redshift-data", "redshift_data"},
                  "RedshiftData",
                  "ActiveStatementsExceededException ActiveSessionsExceededException "
                  "ActiveWaitingRequestsExceededException"};
constexpr Facts service_facts{
    .terms = {.guard = core::Guard::token, .token_life = 8h, .retention = 23h, .longest_poll = 5s},
    .submit = {30},
    .poll = {100},
    .find = {3},
    .cancel = {3}};
constexpr StateNames states{"FINISHED", "FAILED", "ABORTED"};
/// In the order in which a statement passes through them, so that none slips between two listings.
constexpr std::array<std::string_view, 3> live_states{"SUBMITTED", "PICKED", "STARTED"};

flow::Usage usage() {
  const Shape sql = Shape::sql(
      R"(for a value, write :{name} and add `Parameters: [{{name: {name}, value: "{expression}"}}]`)");
  return {
      Shape::object(fields("Sql", sql) + fields("Sqls", Shape::list(sql)) +
                        fields("Parameters", Shape::list(Shape::object(required("name value")))) +
                        fields("ClusterIdentifier WorkgroupName Database DbUser SecretArn "
                               "StatementName ExecutionMode ResultFormat SessionId") +
                        integers("SessionKeepAliveSeconds WaitTimeSeconds") + flags("WithEvent") +
                        set_by_moorage("ClientToken"),
                    {{"Sql", "Sqls"}, {"ClusterIdentifier", "WorkgroupName", "SessionId"}})};
}

Sighting read_statement(const std::string& id, const json::value& statement) {
  Sighting sighting = states.sight(id, text_at(statement, "/Status"), text_at(statement, "/Error"));
  if (const auto nanoseconds = number_at(statement, "/Duration"); nanoseconds >= 0) {
    sighting.usage["duration_ms"] = fmt::format("{:.0f}", *nanoseconds / 1e6);
  }
  if (number_at(statement, "/ResultRows") >= 0) {
    sighting.usage["result_rows"] = text_at(statement, "/ResultRows");
  }
  if (sighting.state == JobState::failed && number_at(statement, "/RedshiftQueryId") > 0) {
    sighting.logs = "SYS_QUERY_HISTORY, query_id " + text_at(statement, "/RedshiftQueryId");
  }
  return sighting;
}

/// The statement whose rows are the job's: for a batch, the last that has any. Empty if none has.
std::string statement_with_rows(const std::string& id, const json::value& statement) {
  const json::array& parts = array_member(statement, "SubStatements");
  std::string chosen = parts.empty() && member(statement, "HasResultSet") == true ? id : "";
  for (const auto& part : parts) {
    if (member(part, "HasResultSet") == true) {
      chosen = text_member(part, "Id");
    }
  }
  return chosen;
}

core::Outputs first_row(const json::value& result) {
  const json::array& columns = array_at(result, "/ColumnMetadata");
  const json::array& row = array_at(result, "/Records/0");
  core::Outputs outputs;
  for (std::size_t index = 0; index < std::min(row.size(), columns.size()); ++index) {
    const json::value& cell = row[index];
    outputs[first_of({text_at(columns[index], "/label"), text_at(columns[index], "/name")})] =
        first_of({text_at(cell, "/stringValue"), text_at(cell, "/longValue"),
                  text_at(cell, "/doubleValue"), text_at(cell, "/booleanValue"),
                  text_at(cell, "/blobValue")});
  }
  return outputs;
}

class Redshift final : public AwsService {
 public:
  explicit Redshift(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    const std::string own_name = text_member(request, "StatementName");
    request["ClientToken"] = call.key;
    // The key comes first because names can only be searched by prefix.
    request["StatementName"] =
        own_name.empty() ? call.key : fmt::format("{} {}", call.key, own_name);
    return invoke(request.contains("Sqls") ? "BatchExecuteStatement" : "ExecuteStatement", request,
                  call.deadline)
        .accepted("/Id");
  }

  Answer poll(const Call& call, const json::value& /*request*/) override {
    const Reply reply = invoke("DescribeStatement", {{"Id", call.handle}});
    if (text_member(reply.body, "Status").empty()) {
      return reply.absent_or_failure();
    }
    Sighting sighting = read_statement(call.handle, reply.body);
    const std::string source = statement_with_rows(call.handle, reply.body);
    if (sighting.state != JobState::succeeded || source.empty()) {
      return Answer::seen(std::move(sighting));
    }
    wait_turn_for_results();
    const Reply result = invoke("GetStatementResult", {{"Id", source}});
    sighting.outputs = first_row(result.body);
    return result.with_results(std::move(sighting));
  }

  Answer cancel(const Call& call, const json::value& /*request*/) override {
    const Reply reply = invoke("CancelStatement", {{"Id", call.handle}});
    return member(reply.body, "Status") == false ? Answer::refused("Redshift declined it")
                                                 : reply.receipt();
  }

  // A call lists one state or all, so a page of live statements is a state's digit and a token.
  Page<Listed> list(const Query& query) override {
    const std::string at = query.live_only ? first_of({query.page, "0"}) : "0" + query.page;
    const auto state = static_cast<std::size_t>(at.front() - '0');
    // Without `RoleLevel` it would list only this session's.
    auto page =
        invoke("ListStatements", {{"StatementName", query.key},
                                  {"Status", query.live_only ? live_states.at(state) : "ALL"},
                                  {"RoleLevel", true},
                                  {"MaxResults", 100},
                                  {"NextToken", at.substr(1)}})
            .page<Listed>({"/Statements", "/NextToken"}, [](const json::value& item) {
              return Listed{text_at(item, "/StatementName").substr(0, key_length),
                            read_statement(text_at(item, "/Id"), item)};
            });
    if (const auto next = page.next.empty() ? state + 1 : state;
        query.live_only && next < live_states.size()) {
      page.next.insert(0, std::to_string(next));
    }
    return page;
  }
};

std::string console(const json::value& target, const json::value& request,
                    const core::Job& /*job*/) {
  return console_page(target, "redshiftv2",
                      member(request, "WorkgroupName").is_null()
                          ? "queries"
                          : "serverless-query-and-database-monitoring");
}

}  // namespace

const Driver redshift{
    "aws/redshift", &vendor, usage, locate<api>, open_remote<Redshift, redshift>, "", console};

}  // namespace moorage::drivers::aws
