#include <algorithm>

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"emr-serverless", "emr_serverless"}, "", "ServiceQuotaExceededException"};
// AWS states neither the token's life nor how long runs are listed, so both are kept short.
constexpr Facts service_facts{.terms = {.guard = core::Guard::token,
                                        .retention = 24h * 7,
                                        .shortest_poll = 250ms,
                                        .longest_poll = 15s},
                              .submit = {1, 25},
                              .poll = {10, 50},
                              .find = {1, 25},
                              .cancel = {1, 25}};
constexpr StateNames states{"SUCCESS", "FAILED", "CANCELLED"};
constexpr std::size_t longest_name = 256;
constexpr std::int64_t longest_timeout_minutes = 1000000;

Shape monitoring_shape() {
  return Shape::object(
      fields("s3MonitoringConfiguration", Shape::object(fields("logUri encryptionKeyArn"))) +
      fields("managedPersistenceMonitoringConfiguration",
             Shape::object(flags("enabled") + fields("encryptionKeyArn"))) +
      fields("cloudWatchLoggingConfiguration",
             Shape::object(required("enabled", Shape::of(flow::ValueType::boolean)) +
                           fields("logGroupName logStreamNamePrefix encryptionKeyArn") +
                           fields("logTypes", Shape::map(Shape::list(Shape::text()))))) +
      fields("prometheusMonitoringConfiguration", Shape::object(fields("remoteWriteUrl"))));
}

flow::Usage usage() {
  const Shape spark =
      Shape::object(required("entryPoint") + text_lists("entryPointArguments") +
                    fields("sparkSubmitParameters",
                           Shape::code(R"(pass it as `entryPointArguments: ["{expression}"]`)")));
  const Shape hive_code = Shape::code("give the parameter a type that cannot carry code");
  const Shape hive = Shape::object(required("query", hive_code) + fields("initQueryFile") +
                                   fields("parameters", hive_code));
  const Shape overrides = Shape::object(
      fields("applicationConfiguration", configurations_shape(3)) +
      fields("monitoringConfiguration", monitoring_shape()) +
      fields("diskEncryptionConfiguration",
             Shape::object(text_maps("encryptionContext") + fields("encryptionKeyArn"))));
  return {Shape::object(
      required("applicationId executionRoleArn") +
      fields("jobDriver",
             Shape::object({{"sparkSubmit", spark}, {"hive", hive}}, {{"sparkSubmit", "hive"}})) +
      fields("configurationOverrides", overrides) +
      fields("executionIamPolicy", Shape::object(fields("policy") + text_lists("policyArns"))) +
      fields("retryPolicy", Shape::object(integers("maxAttempts maxFailedAttemptsPerHour"))) +
      integers("executionTimeoutMinutes") + text_maps("tags") + fields("name mode") +
      set_by_moorage("clientToken"))};
}

std::string application_path(const json::value& request) {
  return "/applications/" + url_encode(text_member(request, "applicationId"));
}

std::string job_path(const Call& call, const json::value& request) {
  return fmt::format("{}/jobruns/{}", application_path(request), url_encode(call.handle));
}

/// The service enforces its timeout by cancelling, which is not somebody meaning to stop the job.
bool timed_out(const json::value& run) {
  const double limit = number_member(run, "executionTimeoutMinutes").value_or(0);
  return speaks_of_timeout(text_member(run, "stateDetails")) ||
         (limit > 0 && number_member(run, "totalExecutionDurationSeconds") >= limit * 60);
}

std::string logs_of(const std::string& id, const json::value& run) {
  const json::value& monitoring = value_at(run, "/configurationOverrides/monitoringConfiguration");
  const std::string path =
      fmt::format("applications/{}/jobs/{}/", text_at(run, "/applicationId"), id);
  if (const std::string uri = text_at(monitoring, "/s3MonitoringConfiguration/logUri");
      !uri.empty()) {
    return uri + (uri.ends_with('/') ? "" : "/") + path;
  }
  if (const json::value& watch = member(monitoring, "cloudWatchLoggingConfiguration");
      member(watch, "enabled") == true) {
    return fmt::format("CloudWatch {}, {}",
                       first_of({text_at(watch, "/logGroupName"), "/aws/emr-serverless"}), path);
  }
  return fmt::format(
      "aws emr-serverless get-dashboard-for-job-run --application-id {} --job-run-id {}",
      text_at(run, "/applicationId"), id);
}

Sighting read_run(const std::string& id, const json::value& run) {
  Sighting sighting = states.sight(id, text_at(run, "/state"), text_at(run, "/stateDetails"));
  if (sighting.state == JobState::cancelled && timed_out(run)) {
    sighting.state = JobState::failed;
  }
  const auto& billed = member(run, "billedResourceUtilization");
  copy_values(sighting.usage, billed.is_object() ? billed : member(run, "totalResourceUtilization"),
              {{"vcpu_hours", "/vCPUHour"},
               {"memory_gb_hours", "/memoryGBHour"},
               {"storage_gb_hours", "/storageGBHour"}});
  copy_values(sighting.usage, run, {{"duration_seconds", "/totalExecutionDurationSeconds"}});
  sighting.logs = is_final(sighting.state) ? logs_of(id, run) : "";
  return sighting;
}

class EmrServerless final : public AwsService {
 public:
  explicit EmrServerless(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    const std::string application = application_path(request);
    request.erase("applicationId");
    request["clientToken"] = call.key;
    // A listing shows neither tokens nor tags, so the name is the only place for the key.
    request["name"] =
        name_with_key(first_of({text_member(request, "name"), call.task}), call.key, longest_name);
    if (call.timeout) {
      request.emplace("executionTimeoutMinutes", minutes(*call.timeout, longest_timeout_minutes));
    }
    const Reply reply = send_json("POST", application + "/jobruns", request, call.deadline);
    const Answer answer = reply.accepted("/jobRunId");
    return answer.kind == Answer::Kind::refused &&
                   is_among(reply.error, "ValidationException ConflictException")
               ? start_if_stopped(application, answer)
               : answer;
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = get(job_path(call, request));
    const json::value& run = member(reply.body, "jobRun");
    return text_member(run, "state").empty() ? reply.absent_or_failure()
                                             : Answer::seen(read_run(call.handle, run));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    return send({.method = "DELETE", .url = job_path(call, request)}).receipt();
  }

  Page<Listed> list(const Query& query) override {
    net::Parameters filter{{"createdAtAfter", query_time(query.since)},
                           {"maxResults", "50"},
                           {"mode", text_member(query.place, "mode")},
                           {"nextToken", query.page}};
    if (query.live_only) {
      net::add_each(filter, "states", "SUBMITTED QUEUED PENDING SCHEDULED RUNNING CANCELLING");
    }
    return get(application_path(query.place) + "/jobruns", filter)
        .page<Listed>({"/jobRuns", "/nextToken"}, [](const json::value& item) {
          return Listed{key_at_end(text_at(item, "/name")), read_run(text_at(item, "/id"), item)};
        });
  }

  Page<json::object> places(const std::string& page) override {
    return get("/applications", {{"maxResults", "50"}, {"nextToken", page}})
        .places({"/applications", "/nextToken"}, "applicationId", "/id");
  }

 private:
  /// A submit was refused. If that is because the application is not up, it is only "not yet".
  /// Whatever happens here, no job has started, so no answer is in doubt.
  Answer start_if_stopped(const std::string& application, const Answer& refusal) {
    wait_turn_for_results();
    const Reply reply = get(application);
    const std::string state = text_at(reply.body, "/application/state");
    const bool blames_state =
        std::ranges::any_of(split("STARTED STARTING STOPPED STOPPING CREATED CREATING", ' '),
                            [&](auto word) { return refusal.message.contains(word); });
    const bool starts_itself =
        value_at(reply.body, "/application/autoStartConfiguration/enabled") == true;
    if (is_among(state, "STOPPED CREATED") && (blames_state || !starts_itself)) {
      return start(application);
    }
    if (is_among(state, "STARTING STOPPING CREATING") || (state == "STARTED" && blames_state)) {
      return Answer::try_later(fmt::format("waiting for the application, which is {}", state));
    }
    return reply.trouble && reply.trouble->kind != Answer::Kind::refused
               ? Answer::try_later(refusal.message)
               : refusal;
  }

  Answer start(const std::string& application) {
    const Reply reply = send({.method = "POST",
                              .url = application + "/start",
                              .headers = {"Content-Type: application/json"}});
    // Any other error may only mean that someone else has just started it.
    if (reply.error == "AccessDeniedException") {
      return Answer::refused("the application is stopped, and we may not start it: " +
                             reply.failure().message);
    }
    return Answer::try_later(reply.error.empty() ? "starting the application"
                                                 : reply.failure().message);
  }
};

std::string console(const json::value& target, const json::value& /*request*/,
                    const core::Job& /*job*/) {
  return console_page(target, "emr", "/serverless");
}

}  // namespace

const Driver emr_serverless{
    "aws/emr-serverless", &vendor, usage, locate<api>, open_remote<EmrServerless, emr_serverless>,
    "applicationId mode", console};

}  // namespace moorage::drivers::aws
