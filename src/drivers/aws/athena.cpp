#include <algorithm>

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"athena", "athena"}, "AmazonAthena", ""};
constexpr std::size_t batch_size = 50;
// Its listing gives bare ids, of finished queries too, so batches are the cheaper way to watch.
constexpr Facts service_facts{
    .terms = {.guard = core::Guard::token, .retention = 24h * 44, .longest_poll = 5s},
    .submit = {20, 80},
    .poll = {20, 40},
    .find = {5, 10},
    .cancel = {20, 80},
    .results = {100, 200},
    .poll_batch = batch_size,
    .crowd = 0};
constexpr StateNames states{"SUCCEEDED", "FAILED", "CANCELLED"};
constexpr std::string_view comment = "-- ";
/// Well past the longest timeout that an account can have.
constexpr Duration longest_query = 24h;

flow::Usage usage() {
  // Athena reads an execution parameter as an SQL literal, so one with quotes in it is no longer
  // text.
  const Shape sql = Shape::sql("give the parameter a type that cannot carry code");
  const Shape results =
      Shape::object(fields("OutputLocation ExpectedBucketOwner") +
                    fields("EncryptionConfiguration",
                           Shape::object(required("EncryptionOption") + fields("KmsKey"))) +
                    fields("AclConfiguration", Shape::object(required("S3AclOption"))));
  const Shape reuse =
      Shape::object(fields("ResultReuseByAgeConfiguration",
                           Shape::object(flags("Enabled") + integers("MaxAgeInMinutes"))));
  const Shape engine =
      Shape::object(integers("CoordinatorDpuSize MaxConcurrentDpus DefaultExecutorDpuSize") +
                    text_maps("AdditionalConfigs SparkProperties") + unchecked("Classifications"));
  return {Shape::object(
      required("QueryString", sql) + fields("ExecutionParameters", Shape::list(sql)) +
      fields("WorkGroup") +
      fields("QueryExecutionContext", Shape::object(fields("Database Catalog"))) +
      fields("ResultConfiguration", results) + fields("ResultReuseConfiguration", reuse) +
      fields("EngineConfiguration", engine) + set_by_moorage("ClientRequestToken"))};
}

Sighting read_query(const std::string& id, const json::value& query) {
  const json::value& status = member(query, "Status");
  Sighting sighting = states.sight(id, text_at(status, "/State"),
                                   first_of({text_at(status, "/StateChangeReason"),
                                             text_at(status, "/AthenaError/ErrorMessage")}));
  if (sighting.state == JobState::cancelled && speaks_of_timeout(sighting.detail)) {
    sighting.state = JobState::failed;
  }
  copy_values(sighting.usage, query,
              {{"bytes_scanned", "/Statistics/DataScannedInBytes"},
               {"duration_ms", "/Statistics/EngineExecutionTimeInMillis"}});
  copy_values(sighting.outputs, query,
              {{"output_location", "/ResultConfiguration/OutputLocation"}});
  return sighting;
}

/// Some statements are said to be refused if they start with a comment.
bool can_carry_key(const std::string& sql) {
  const std::string_view text = trim(sql);
  return !is_among(upper_case(text.substr(0, text.find_first_of(" \t\r\n"))),
                   "ALTER DROP MSCK OPTIMIZE VACUUM");
}

bool has_rows(const json::value& query) {
  const std::string kind = text_at(query, "/SubstatementType");
  return kind.empty() ? text_at(query, "/StatementType") == "DML" : kind == "SELECT";
}

const json::value* with_id(const json::array& items, const std::string& id) {
  const auto* found = std::ranges::find(
      items, id, [](const json::value& item) { return text_at(item, "/QueryExecutionId"); });
  return found != items.end() ? found : nullptr;
}

bool says_not_found(std::string_view message) { return lower_case(message).contains("not found"); }

class Athena final : public AwsService {
 public:
  explicit Athena(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    request["ClientRequestToken"] = call.key;
    // Nothing but the query itself comes back in a listing.
    if (const std::string sql = text_member(request, "QueryString"); can_carry_key(sql)) {
      request["QueryString"] = fmt::format("{}{}\n{}", comment, call.key, sql);
    }
    return invoke("StartQueryExecution", request, call.deadline).accepted("/QueryExecutionId");
  }

  Answer find(const Call& call, const json::value& request) override {
    return can_carry_key(text_member(request, "QueryString"))
               ? Remote::find(call, request)
               : Answer::refused("this kind of statement cannot carry its key");
  }

  Answer poll(const Call& call, const json::value& /*request*/) override {
    const Reply reply = invoke("GetQueryExecution", {{"QueryExecutionId", call.handle}});
    const json::value& query = member(reply.body, "QueryExecution");
    return text_at(query, "/Status/State").empty() ? reply.absent_or_failure()
                                                   : conclude(call, query);
  }

  std::vector<Answer> poll_many(const std::vector<Call>& calls) override {
    json::array ids;
    std::ranges::transform(calls, std::back_inserter(ids),
                           [](const Call& call) { return json::value(call.handle); });
    const Reply reply = invoke("BatchGetQueryExecution", {{"QueryExecutionIds", ids}});
    std::vector<Answer> answers;
    for (const Call& call : calls) {
      if (const auto* query = with_id(array_at(reply.body, "/QueryExecutions"), call.handle);
          query != nullptr && !text_at(*query, "/Status/State").empty()) {
        answers.push_back(conclude(call, *query));
      } else if (reply.is_success()) {
        wait_turn_for_results();
        answers.push_back(poll(call, {}));
      } else {
        answers.push_back(reply.failure());
      }
    }
    return answers;
  }

  Answer cancel(const Call& call, const json::value& /*request*/) override {
    return invoke("StopQueryExecution", {{"QueryExecutionId", call.handle}}).receipt();
  }

  Page<Listed> list(const Query& query) override {
    const Reply listing =
        invoke("ListQueryExecutions", {{"WorkGroup", text_member(query.place, "WorkGroup")},
                                       {"MaxResults", batch_size},
                                       {"NextToken", query.page}});
    const json::array& ids = array_at(listing.body, "/QueryExecutionIds");
    if (ids.empty()) {
      return listing.page<Listed>({"/QueryExecutionIds", "/NextToken"}, {});
    }
    wait_turn(core::Verb::poll);
    const Reply reply = invoke("BatchGetQueryExecution", {{"QueryExecutionIds", ids}});
    json::array queries;
    for (const json::value& id : ids) {
      const json::value* found = with_id(array_at(reply.body, "/QueryExecutions"), plain_text(id));
      // Any one that is missing could be ours.
      if (found == nullptr) {
        return {.trouble =
                    reply.is_success()
                        ? Answer::in_doubt("Athena did not describe the query " + plain_text(id))
                        : reply.failure()};
      }
      queries.push_back(*found);
    }
    const Time since = query.live_only ? current_time() - longest_query : query.since;
    Page<Listed> page{.next = has_passed(queries, "/Status/SubmissionDateTime", since)
                                  ? ""
                                  : text_at(listing.body, "/NextToken")};
    for (const json::value& item : queries) {
      const std::string sql = text_at(item, "/Query");
      page.items.push_back({sql.starts_with(comment) ? sql.substr(comment.size(), key_length) : "",
                            read_query(text_at(item, "/QueryExecutionId"), item)});
    }
    return page;
  }

  Page<json::object> places(const std::string& page) override {
    return invoke("ListWorkGroups", {{"NextToken", page}})
        .places({"/WorkGroups", "/NextToken"}, "WorkGroup", "/Name");
  }

 private:
  [[nodiscard]] Complaint read_complaint(const net::HttpResponse& response,
                                         const json::value& body) const override {
    Complaint complaint = AwsService::read_complaint(response, body);
    complaint.is_absent = complaint.name == "InvalidRequestException" &&
                          (says_not_found(complaint.message) ||
                           text_member(body, "AthenaErrorCode").contains("NOT_FOUND"));
    return complaint;
  }

  Answer conclude(const Call& call, const json::value& query) {
    Sighting sighting = read_query(call.handle, query);
    if (sighting.state != JobState::succeeded || !has_rows(query)) {
      return Answer::seen(std::move(sighting));
    }
    wait_turn_for_results();
    // The first row that it gives is the heading.
    const Reply result =
        invoke("GetQueryResults", {{"QueryExecutionId", call.handle}, {"MaxResults", 2}});
    const json::array& columns = array_at(result.body, "/ResultSet/ResultSetMetadata/ColumnInfo");
    const json::array& row = array_at(result.body, "/ResultSet/Rows/1/Data");
    for (std::size_t index = 0; index < std::min(row.size(), columns.size()); ++index) {
      sighting.outputs[text_at(columns[index], "/Name")] = text_at(row[index], "/VarCharValue");
    }
    return result.with_results(std::move(sighting));
  }
};

std::string console(const json::value& target, const json::value& /*request*/,
                    const core::Job& job) {
  return console_page(target, "athena", "/query-editor/history/" + url_encode(job.handle));
}

}  // namespace

const Driver athena{"aws/athena", &vendor, usage, locate<api>, open_remote<Athena, athena>,
                    "WorkGroup",  console};

}  // namespace moorage::drivers::aws
