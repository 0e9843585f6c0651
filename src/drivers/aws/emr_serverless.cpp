#include <algorithm>

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

using core::JobState;
using flow::Shape;
using flow::ValueType;
using Use = Shape::Field::Use;

/// AWS takes no request from a clock that is further out than this.
constexpr Duration clock_skew = 15min;
constexpr std::size_t longest_name = 256;
constexpr std::int64_t longest_timeout_minutes = 1000000;

Shape monitoring_shape() {
  const Shape flag = Shape::of(ValueType::boolean);
  return Shape::object({
      {"s3MonitoringConfiguration", Shape::object({{"logUri"}, {"encryptionKeyArn"}})},
      {"managedPersistenceMonitoringConfiguration",
       Shape::object({{"enabled", flag}, {"encryptionKeyArn"}})},
      {"cloudWatchLoggingConfiguration",
       Shape::object({{"enabled", flag, Use::required},
                      {"logGroupName"},
                      {"logStreamNamePrefix"},
                      {"encryptionKeyArn"},
                      {"logTypes", Shape::map(Shape::list(Shape::text()))}})},
      {"prometheusMonitoringConfiguration", Shape::object({{"remoteWriteUrl"}})},
  });
}

Shape configurations_shape(int levels) {
  return Shape::list(Shape::object(
      {{"classification", Shape::text(), Use::required},
       {"properties", Shape::map(Shape::text())},
       {"configurations", levels > 1 ? configurations_shape(levels - 1) : Shape::any()}}));
}

Shape request_shape() {
  const Shape count = Shape::of(ValueType::integer);
  const Shape texts = Shape::list(Shape::text());
  const Shape spark =
      Shape::object({{"entryPoint", Shape::text(), Use::required},
                     {"entryPointArguments", texts},
                     {"sparkSubmitParameters",
                      Shape::code(R"(pass it as `entryPointArguments: ["{expression}"]`)")}});
  const Shape hive_code = Shape::code("give the parameter a type that cannot carry code");
  const Shape hive = Shape::object(
      {{"query", hive_code, Use::required}, {"initQueryFile"}, {"parameters", hive_code}});
  return Shape::object({
      {"applicationId", Shape::text(), Use::required},
      {"executionRoleArn", Shape::text(), Use::required},
      {"jobDriver",
       Shape::object({{"sparkSubmit", spark}, {"hive", hive}}, {{"sparkSubmit", "hive"}})},
      {"configurationOverrides",
       Shape::object({{"applicationConfiguration", configurations_shape(3)},
                      {"monitoringConfiguration", monitoring_shape()},
                      {"diskEncryptionConfiguration",
                       Shape::object({{"encryptionContext", Shape::map(Shape::text())},
                                      {"encryptionKeyArn"}})}})},
      {"executionIamPolicy", Shape::object({{"policy"}, {"policyArns", texts}})},
      {"executionTimeoutMinutes", count},
      {"retryPolicy", Shape::object({{"maxAttempts", count}, {"maxFailedAttemptsPerHour", count}})},
      {"tags", Shape::map(Shape::text())},
      {"name"},
      {"mode"},
      {"clientToken", Shape::text(), Use::set_by_moorage},
  });
}

std::string application_path(const json::value& request) {
  return "/applications/" + net::url_encode(text_member(request, "applicationId"));
}

std::string job_path(const Call& call) {
  return fmt::format("{}/jobruns/{}", application_path(stored_object(call.request)),
                     net::url_encode(call.handle));
}

/// The service enforces its timeout by cancelling, which is not somebody meaning to stop the job.
bool timed_out(const json::value& run) {
  const std::string details = lower_case(text_member(run, "stateDetails"));
  const double limit = number_member(run, "executionTimeoutMinutes").value_or(0);
  return details.contains("timeout") || details.contains("timed out") ||
         (limit > 0 && number_member(run, "totalExecutionDurationSeconds") >= limit * 60);
}

core::Sighting read_run(const std::string& id, const json::value& run) {
  const std::string state = text_member(run, "state");
  core::Sighting sighting{.handle = id, .remote_id = one_line(id), .detail = state};
  if (state == "SUCCESS") {
    sighting.state = JobState::succeeded;
  } else if (state == "FAILED" || state == "CANCELLED") {
    const std::string details = text_member(run, "stateDetails");
    sighting.state = state == "FAILED" || timed_out(run) ? JobState::failed : JobState::cancelled;
    sighting.detail = details.empty() ? state : details;
  }
  const auto& billed = member(run, "billedResourceUtilization");
  const auto& usage = billed.is_object() ? billed : member(run, "totalResourceUtilization");
  for (const auto& [output, value] :
       {std::pair{"vcpu_hours", &member(usage, "vCPUHour")},
        std::pair{"memory_gb_hours", &member(usage, "memoryGBHour")},
        std::pair{"storage_gb_hours", &member(usage, "storageGBHour")},
        std::pair{"duration_seconds", &member(run, "totalExecutionDurationSeconds")}}) {
    if (value->is_number()) {
      sighting.outputs[output] = plain_text(*value);
    }
  }
  return sighting;
}

class EmrServerless final : public AwsService {
 public:
  explicit EmrServerless(Link link) : AwsService(std::move(link), facts()) {}

  void submit(Call call) override {
    json::object request = stored_object(call.request);
    const std::string application = application_path(request);
    const std::string own_name =
        request.contains("name") ? text_member(request, "name") : call.task;
    request.erase("applicationId");
    request["clientToken"] = call.key;
    // A listing shows neither tokens nor tags, so the name is the only place for the key.
    request["name"] =
        fmt::format("{}-{}", first_bytes(own_name, longest_name - call.key.size() - 1), call.key);
    if (call.timeout && !request.contains("executionTimeoutMinutes")) {
      request["executionTimeoutMinutes"] = std::min(
          std::chrono::ceil<std::chrono::minutes>(*call.timeout).count(), longest_timeout_minutes);
    }
    const auto on_reply = [this, application, done = std::move(call.reply)](const Reply& reply) {
      if (reply.error == "ValidationException" || reply.error == "ConflictException") {
        start_if_stopped(application, accepted(reply, "jobRunId"), done);
      } else {
        done(accepted(reply, "jobRunId"));
      }
    };
    send({.path = application + "/jobruns", .body = json::serialize(request)}, on_reply,
         call.deadline);
  }

  void find(Call call) override {
    const json::value request = stored_object(call.request);
    const auto since = std::chrono::floor<std::chrono::seconds>(call.created - clock_skew);
    const std::string mode = text_member(request, "mode");
    const std::string path = fmt::format(
        "{}/jobruns?createdAtAfter={}&maxResults=50{}", application_path(request),
        net::url_encode(format_time(since)), mode.empty() ? "" : "&mode=" + net::url_encode(mode));
    Operation page{
        .method = "GET",
        .path = call.page.empty() ? path : path + "&nextToken=" + net::url_encode(call.page)};
    const auto match = [key = call.key](const json::value& item) {
      return text_member(item, "name").ends_with(key) ? std::optional(text_member(item, "id"))
                                                      : std::nullopt;
    };
    search(std::move(page), {"jobRuns", "nextToken", match}, std::move(call.reply));
  }

  void cancel(Call call) override {
    send({.method = "DELETE", .path = job_path(call)},
         [done = std::move(call.reply)](const Reply& reply) {
           done(reply.trouble.value_or(Answer{.kind = Answer::Kind::received}));
         });
  }

 private:
  // AWS states neither the token's life nor how long runs are listed, so both are kept short.
  static Facts facts() {
    Facts facts{.terms = {.guard = core::Guard::token,
                          .retention = 24h * 7,
                          .shortest_poll = 250ms,
                          .longest_poll = 15s},
                .capacity_errors = {"ServiceQuotaExceededException"}};
    facts.quotas.values.fill({1, 25});
    facts.quotas[core::Verb::poll] = {10, 50};
    return facts;
  }

  void poll_one(Call call) override {
    send({.method = "GET", .path = job_path(call)},
         [id = call.handle, done = std::move(call.reply)](const Reply& reply) {
           const json::value& run = member(reply.body, "jobRun");
           done(text_member(run, "state").empty() ? reply.absent_or_trouble()
                                                  : Answer::seen(read_run(id, run)));
         });
  }

  /// A submit was refused. If that is because the application is not up, it is only "not yet".
  /// Whatever happens here, no job has started, so no answer is in doubt.
  void start_if_stopped(const std::string& application, const Answer& refusal,
                        const std::function<void(Answer)>& done) {
    send({.method = "GET", .path = application}, [this, application, refusal,
                                                  done](const Reply& reply) {
      const json::value& described = member(reply.body, "application");
      const std::string state = text_member(described, "state");
      const bool blames_state = std::ranges::any_of(
          Words{"STARTED", "STARTING", "STOPPED", "STOPPING", "CREATED", "CREATING"},
          [&](auto word) { return refusal.message.contains(word); });
      const bool starts_itself =
          member(member(described, "autoStartConfiguration"), "enabled") == true;
      if ((state == "STOPPED" || state == "CREATED") && (blames_state || !starts_itself)) {
        start(application, done);
      } else if (state == "STARTING" || state == "STOPPING" || state == "CREATING" ||
                 (state == "STARTED" && blames_state)) {
        done(Answer::try_later(fmt::format("waiting for the application, which is {}", state)));
      } else if (reply.trouble && reply.trouble->kind != Answer::Kind::refused) {
        done(Answer::try_later(refusal.message));
      } else {
        done(refusal);
      }
    });
  }

  void start(const std::string& application, const std::function<void(Answer)>& done) {
    send({.path = application + "/start"}, [done](const Reply& reply) {
      // Any other error may only mean that someone else has just started it.
      done(reply.error == "AccessDeniedException" && reply.trouble
               ? Answer::refused("the application is stopped, and we may not start it: " +
                                 reply.trouble->message)
               : Answer::try_later(reply.error.empty() || !reply.trouble
                                       ? "starting the application"
                                       : reply.trouble->message));
    });
  }
};

}  // namespace

const Driver emr_serverless{"aws/emr-serverless",
                            {"emr-serverless", "emr_serverless"},
                            request_shape,
                            open_as<EmrServerless>};

}  // namespace moorage::drivers::aws
