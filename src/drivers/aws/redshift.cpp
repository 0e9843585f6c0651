// The Redshift Data API, for provisioned clusters and Serverless workgroups alike.

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

using core::JobState;
using flow::Shape;
using flow::ValueType;
using Use = Shape::Field::Use;

Shape request_shape() {
  const Shape sql = Shape::sql(
      R"(for a value, write :{name} and add `Parameters: [{{name: {name}, value: "{expression}"}}]`)");
  const Shape parameter = Shape::object(
      {{"name", Shape::text(), Use::required}, {"value", Shape::text(), Use::required}});
  return Shape::object(
      {
          {"Sql", sql},
          {"Sqls", Shape::list(sql)},
          {"Parameters", Shape::list(parameter)},
          {"ClusterIdentifier"},
          {"WorkgroupName"},
          {"Database"},
          {"DbUser"},
          {"SecretArn"},
          {"StatementName"},
          {"ExecutionMode"},
          {"ResultFormat"},
          {"SessionId"},
          {"SessionKeepAliveSeconds", Shape::of(ValueType::integer)},
          {"WaitTimeSeconds", Shape::of(ValueType::integer)},
          {"WithEvent", Shape::of(ValueType::boolean)},
          {"ClientToken", Shape::text(), Use::set_by_moorage},
      },
      {{"Sql", "Sqls"}, {"ClusterIdentifier", "WorkgroupName", "SessionId"}});
}

Operation operation(std::string_view name, const json::object& body) {
  return {.target = fmt::format("RedshiftData.{}", name), .body = json::serialize(body)};
}

JobState state_of(std::string_view status) {
  if (status == "FINISHED") {
    return JobState::succeeded;
  }
  if (status == "FAILED") {
    return JobState::failed;
  }
  return status == "ABORTED" ? JobState::cancelled : JobState::active;
}

core::Sighting read_statement(const std::string& id, const json::value& statement) {
  const std::string status = text_member(statement, "Status");
  const std::string error = text_member(statement, "Error");
  core::Sighting sighting{.handle = id,
                          .remote_id = one_line(id),
                          .state = state_of(status),
                          .detail = error.empty() ? status : error};
  if (const auto nanoseconds = number_member(statement, "Duration"); nanoseconds >= 0) {
    sighting.outputs["duration_ms"] = fmt::format("{:.0f}", nanoseconds.value_or(0) / 1e6);
  }
  if (number_member(statement, "ResultRows") >= 0) {
    sighting.outputs["result_rows"] = plain_text(member(statement, "ResultRows"));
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

void add_first_row(const json::value& result, core::Outputs& outputs) {
  const json::array& records = array_member(result, "Records");
  const json::array& columns = array_member(result, "ColumnMetadata");
  const json::array* row = records.empty() ? nullptr : records.front().if_array();
  for (std::size_t index = 0; row != nullptr && index < std::min(row->size(), columns.size());
       ++index) {
    const std::string label = text_member(columns[index], "label");
    std::string& output = outputs[label.empty() ? text_member(columns[index], "name") : label];
    output.clear();
    for (const auto* kind :
         {"stringValue", "longValue", "doubleValue", "booleanValue", "blobValue"}) {
      if (const auto& value = member((*row)[index], kind); !value.is_null()) {
        output = plain_text(value);
      }
    }
  }
}

class Redshift final : public AwsService {
 public:
  explicit Redshift(Link link) : AwsService(std::move(link), facts()) {}

  void submit(Call call) override {
    json::object request = stored_object(call.request);
    const std::string own_name = text_member(request, "StatementName");
    request["ClientToken"] = call.key;
    // The key comes first because names can only be searched by prefix.
    request["StatementName"] =
        own_name.empty() ? call.key : fmt::format("{} {}", call.key, own_name);
    send(
        operation(request.contains("Sqls") ? "BatchExecuteStatement" : "ExecuteStatement", request),
        [done = std::move(call.reply)](const Reply& reply) { done(accepted(reply, "Id")); },
        call.deadline);
  }

  void find(Call call) override {
    // Without `Status` it lists finished statements only; without `RoleLevel`, this session's.
    json::object request{
        {"StatementName", call.key}, {"Status", "ALL"}, {"RoleLevel", true}, {"MaxResults", 100}};
    if (!call.page.empty()) {
      request["NextToken"] = call.page;
    }
    const auto match = [key = call.key](const json::value& item) {
      return text_member(item, "StatementName").starts_with(key)
                 ? std::optional(text_member(item, "Id"))
                 : std::nullopt;
    };
    search(operation("ListStatements", request), {"Statements", "NextToken", match},
           std::move(call.reply));
  }

  void cancel(Call call) override {
    send(operation("CancelStatement", {{"Id", call.handle}}),
         [done = std::move(call.reply)](const Reply& reply) {
           const bool was_taken = member(reply.body, "Status") == true;
           done(was_taken ? Answer{.kind = Answer::Kind::received}
                          : reply.trouble.value_or(Answer::refused("Redshift declined it")));
         });
  }

 private:
  static Facts facts() {
    Facts facts{
        .terms = {.guard = core::Guard::token,
                  .token_life = 8h,
                  .retention = 23h,
                  .longest_poll = 5s},
        .capacity_errors = {"ActiveStatementsExceededException", "ActiveSessionsExceededException",
                            "ActiveWaitingRequestsExceededException"}};
    facts.quotas[core::Verb::submit] = {30, 30};
    facts.quotas[core::Verb::poll] = {100, 100};
    facts.quotas[core::Verb::find] = facts.quotas[core::Verb::cancel] = {3, 3};
    return facts;
  }

  void poll_one(Call call) override {
    send(operation("DescribeStatement", {{"Id", call.handle}}),
         [this, id = call.handle, done = std::move(call.reply)](const Reply& reply) {
           if (text_member(reply.body, "Status").empty()) {
             done(reply.absent_or_trouble());
             return;
           }
           core::Sighting sighting = read_statement(id, reply.body);
           const std::string source =
               sighting.state == JobState::succeeded ? statement_with_rows(id, reply.body) : "";
           if (source.empty()) {
             done(Answer::seen(std::move(sighting)));
           } else {
             read_first_row(source, std::move(sighting), done);
           }
         });
  }

  void read_first_row(const std::string& statement, core::Sighting sighting,
                      std::function<void(Answer)> done) {
    send(operation("GetStatementResult", {{"Id", statement}}),
         [sighting = std::move(sighting), done = std::move(done)](const Reply& reply) mutable {
           add_first_row(reply.body, sighting.outputs);
           if (reply.trouble) {
             sighting.detail = "its first row could not be read: " + reply.trouble->message;
           }
           // It has succeeded either way; the core says how long its row is worth waiting for.
           const bool may_pass = reply.trouble && reply.trouble->kind != Answer::Kind::refused &&
                                 !reply.was_too_large;
           Answer answer = may_pass ? *reply.trouble : Answer{.kind = Answer::Kind::seen};
           answer.sightings.push_back(std::move(sighting));
           done(std::move(answer));
         });
  }
};

}  // namespace

const Driver redshift{
    "aws/redshift", {"redshift-data", "redshift_data"}, request_shape, open_as<Redshift>};

}  // namespace moorage::drivers::aws
