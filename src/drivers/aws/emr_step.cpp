// A step on an EMR cluster.

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"elasticmapreduce", "emr"}, "ElasticMapReduce", ""};
constexpr Quota quota{0.5, 10};
constexpr Facts service_facts{.terms = {.guard = core::Guard::marker,
                                        .retention = 24h,
                                        .shortest_poll = 1s,
                                        .longest_poll = 30s},
                              .submit = quota,
                              .poll = quota,
                              .find = quota,
                              .cancel = quota};
constexpr StateNames states{"COMPLETED", "FAILED INTERRUPTED", "CANCELLED"};
constexpr std::size_t longest_name = 256;
/// With backoff, about a minute's worth.
constexpr int most_interrupts = 8;

flow::Usage usage() {
  const Shape jar =
      Shape::object(required("Jar") + fields("MainClass") + fields("Args", Shape::arguments()) +
                    fields("Properties", Shape::list(Shape::object(fields("Key Value")))));
  const Shape monitoring = Shape::object(
      fields("S3MonitoringConfiguration", Shape::object(fields("LogUri EncryptionKeyArn"))));
  const Shape step = Shape::object(fields("Name ActionOnFailure") + required("HadoopJarStep", jar) +
                                   fields("StepMonitoringConfiguration", monitoring));
  return {Shape::object(required("JobFlowId") + required("Steps", Shape::single(step)) +
                        fields("ExecutionRoleArn"))};
}

Sighting read_step(const std::string& id, const json::value& step) {
  const json::value& status = member(step, "Status");
  Sighting sighting = states.sight(id, text_at(status, "/State"),
                                   joined_reasons({text_at(status, "/StateChangeReason/Message"),
                                                   text_at(status, "/FailureDetails/Reason"),
                                                   text_at(status, "/FailureDetails/Message")}));
  sighting.logs = text_at(status, "/FailureDetails/LogFile");
  return sighting;
}

class EmrStep final : public AwsService {
 public:
  explicit EmrStep(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    json::array& steps = request["Steps"].as_array();
    if (steps.size() != 1 || !steps.front().is_object()) {
      return Answer::refused("`Steps` must have exactly one step");
    }
    json::object& step = steps.front().get_object();
    step["Name"] =
        name_with_key(first_of({text_member(step, "Name"), call.task}), call.key, longest_name);
    // EMR's own default would end the cluster.
    step.emplace("ActionOnFailure", "CONTINUE");
    return invoke("AddJobFlowSteps", request, call.deadline).accepted("/StepIds/0");
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = invoke(
        "DescribeStep", {{"ClusterId", member(request, "JobFlowId")}, {"StepId", call.handle}});
    if (!text_at(reply.body, "/Step/Status/State").empty()) {
      return Answer::seen(read_step(call.handle, member(reply.body, "Step")));
    }
    // It has no other error for an id that it does not know.
    return reply.error == "InvalidRequestException"
               ? Answer{Answer::Kind::absent, reply.failure().message}
               : reply.failure();
  }

  Answer cancel(const Call& call, const json::value& request) override {
    const Reply reply = invoke(
        "CancelSteps", {{"ClusterId", member(request, "JobFlowId")},
                        {"StepIds", json::array{call.handle}},
                        {"StepCancellationOption",
                         call.cancels > most_interrupts ? "TERMINATE_PROCESS" : "SEND_INTERRUPT"}});
    return text_at(reply.body, "/CancelStepsInfoList/0/Status") == "FAILED"
               ? Answer::refused("EMR declined it: " +
                                 text_at(reply.body, "/CancelStepsInfoList/0/Reason"))
               : reply.receipt();
  }

  Page<Listed> list(const Query& query) override {
    json::object request{{"ClusterId", member(query.place, "JobFlowId")}, {"Marker", query.page}};
    if (query.live_only) {
      request["StepStates"] = json::array{"PENDING", "RUNNING", "CANCEL_PENDING"};
    }
    const Reply reply = invoke("ListSteps", request);
    auto page = reply.page<Listed>({"/Steps", "/Marker"}, [](const json::value& item) {
      return Listed{key_at_end(text_at(item, "/Name")), read_step(text_at(item, "/Id"), item)};
    });
    // Newest first is promised only where there is no filter.
    if (!query.live_only && has_passed(array_at(reply.body, "/Steps"),
                                       "/Status/Timeline/CreationDateTime", query.since)) {
      page.next.clear();
    }
    return page;
  }

  Page<json::object> places(const std::string& page) override {
    const json::array live{"STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"};
    return invoke("ListClusters", {{"ClusterStates", live}, {"Marker", page}})
        .places({"/Clusters", "/Marker"}, "JobFlowId", "/Id");
  }
};

std::string console(const json::value& target, const json::value& request,
                    const core::Job& /*job*/) {
  return console_page(target, "emr",
                      "/clusterDetails/" + url_encode(text_member(request, "JobFlowId")));
}

}  // namespace

const Driver emr_step{"aws/emr-step", &vendor, usage, locate<api>, open_remote<EmrStep, emr_step>,
                      "JobFlowId",    console};

}  // namespace moorage::drivers::aws
