#include <algorithm>

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"emr-containers", "emr_containers"}, "", "EKSRequestThrottledException"};
constexpr Facts service_facts{.terms = {.guard = core::Guard::token,
                                        .retention = 24h * 7,
                                        .shortest_poll = 250ms,
                                        .longest_poll = 15s},
                              .submit = {1, 25},
                              .poll = {10, 50},
                              .find = {1, 25},
                              .cancel = {1, 25}};
constexpr StateNames states{"COMPLETED", "FAILED", "CANCELLED"};
constexpr std::size_t longest_name = 64;

flow::Usage usage() {
  const Shape options = Shape::code(R"(pass it as `entryPointArguments: ["{expression}"]`)");
  const Shape driver = Shape::object(
      {{"sparkSubmitJobDriver",
        Shape::object(required("entryPoint") + text_lists("entryPointArguments") +
                      fields("sparkSubmitParameters", options))},
       {"sparkSqlJobDriver",
        Shape::object(fields("entryPoint") +
                      fields("sparkSqlParameters",
                             Shape::code("give the parameter a type that cannot carry code")))}},
      {{"sparkSubmitJobDriver", "sparkSqlJobDriver"}});
  const Shape monitoring = Shape::object(
      fields("persistentAppUI") +
      fields("managedLogs", Shape::object(fields("allowAWSToRetainLogs encryptionKeyArn"))) +
      fields("cloudWatchMonitoringConfiguration",
             Shape::object(required("logGroupName") + fields("logStreamNamePrefix"))) +
      fields("s3MonitoringConfiguration",
             Shape::object(required("logUri") + fields("encryptionKeyArn"))) +
      fields("containerLogRotationConfiguration",
             Shape::object(required("rotationSize") + integers("maxFilesToKeep"))));
  Shape request = Shape::object(
      required("virtualClusterId") + fields("name executionRoleArn releaseLabel jobTemplateId") +
      fields("jobDriver", driver) +
      fields("configurationOverrides",
             Shape::object({{"applicationConfiguration", configurations_shape(3)},
                            {"monitoringConfiguration", monitoring}})) +
      text_maps("tags") +
      fields("jobTemplateParameters",
             Shape::map(Shape::code("give the parameter a type that cannot carry code"))) +
      fields("retryPolicyConfiguration", Shape::object(integers("maxAttempts"))) +
      set_by_moorage("clientToken"));
  request.any_of = {{"executionRoleArn", "jobTemplateId"},
                    {"releaseLabel", "jobTemplateId"},
                    {"jobDriver", "jobTemplateId"}};
  return {std::move(request)};
}

std::string runs_path(const json::value& request) {
  return fmt::format("/virtualclusters/{}/jobruns",
                     url_encode(text_member(request, "virtualClusterId")));
}

std::string logs_of(const std::string& id, const json::value& run) {
  const json::value& monitoring = value_at(run, "/configurationOverrides/monitoringConfiguration");
  const std::string path = fmt::format("{}/jobs/{}/", text_at(run, "/virtualClusterId"), id);
  if (const std::string uri = text_at(monitoring, "/s3MonitoringConfiguration/logUri");
      !uri.empty()) {
    return uri + (uri.ends_with('/') ? "" : "/") + path;
  }
  const std::string group = text_at(monitoring, "/cloudWatchMonitoringConfiguration/logGroupName");
  return group.empty() ? "" : fmt::format("CloudWatch {}, {}", group, path);
}

Sighting read_run(const std::string& id, const json::value& run) {
  Sighting sighting =
      states.sight(id, text_at(run, "/state"),
                   joined_reasons({text_at(run, "/failureReason"), text_at(run, "/stateDetails")}));
  sighting.logs = is_final(sighting.state) ? logs_of(id, run) : "";
  return sighting;
}

class EmrEks final : public AwsService {
 public:
  explicit EmrEks(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    const std::string path = runs_path(request);
    std::string name = first_of({text_member(request, "name"), call.task});
    std::ranges::replace_if(
        name, [](char c) { return !is_ascii_alnum(c) && !std::string_view("._/#-").contains(c); },
        '_');
    request.erase("virtualClusterId");
    request["clientToken"] = call.key;
    request["name"] = name_with_key(name, call.key, longest_name);
    return send_json("POST", path, request, call.deadline).accepted("/id");
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = get(runs_path(request) + "/" + url_encode(call.handle));
    const json::value& run = member(reply.body, "jobRun");
    return text_member(run, "state").empty() ? reply.absent_or_failure()
                                             : Answer::seen(read_run(call.handle, run));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    return send({.method = "DELETE", .url = runs_path(request) + "/" + url_encode(call.handle)})
        .receipt();
  }

  Page<Listed> list(const Query& query) override {
    net::Parameters filter{
        {"createdAfter", query_time(query.since)}, {"maxResults", "50"}, {"nextToken", query.page}};
    if (query.live_only) {
      net::add_each(filter, "states", "PENDING SUBMITTED RUNNING CANCEL_PENDING");
    }
    return get(runs_path(query.place), filter)
        .page<Listed>({"/jobRuns", "/nextToken"}, [](const json::value& item) {
          return Listed{key_at_end(text_at(item, "/name")), read_run(text_at(item, "/id"), item)};
        });
  }

  Page<json::object> places(const std::string& page) override {
    return get("/virtualclusters", {{"nextToken", page}, {"states", "RUNNING"}})
        .places({"/virtualClusters", "/nextToken"}, "virtualClusterId", "/id");
  }
};

std::string console(const json::value& target, const json::value& request,
                    const core::Job& /*job*/) {
  return console_page(target, "emr",
                      "/eks/clusters/" + url_encode(text_member(request, "virtualClusterId")));
}

}  // namespace

const Driver emr_eks{"aws/emr-eks",      &vendor, usage, locate<api>, open_remote<EmrEks, emr_eks>,
                     "virtualClusterId", console};

}  // namespace moorage::drivers::aws
