// Classic and flex templates. A job's handle is `LOCATION/ID`, and moves on if someone updates it.

#include <algorithm>

#include "drivers/gcp/gcp_service.hpp"

namespace moorage::drivers::gcp {
namespace {

// A name is unique only among active jobs, so it is a marker and no more.
constexpr Facts service_facts{.terms = {.guard = core::Guard::marker,
                                        .retention = 24h * 28,
                                        .shortest_poll = 500ms,
                                        .longest_poll = 15s},
                              .submit = {10, 20},
                              .poll = {20, 40},
                              .find = {10, 20},
                              .cancel = {10, 20}};
constexpr StateNames states{"JOB_STATE_DONE", "JOB_STATE_FAILED",
                            "JOB_STATE_CANCELLED JOB_STATE_DRAINED JOB_STATE_UPDATED"};
/// The name also becomes a label.
constexpr std::size_t longest_name = 63;
constexpr int most_message_pages = 20;
constexpr double usual_drain_minutes = 30;

flow::Usage usage() {
  const flow::Fields environment =
      text_lists("additionalExperiments additionalPipelineOptions") +
      text_maps("additionalUserLabels") + integers("diskSizeGb maxWorkers numWorkers") +
      flags("enableStreamingEngine") +
      fields(
          "ipConfiguration kmsKeyName machineType network serviceAccountEmail streamingMode "
          "subnetwork tempLocation workerRegion workerZone zone");
  const flow::Fields launch = fields("jobName") + text_maps("parameters") + flags("update");
  const Shape classic = Shape::object(
      launch + text_maps("transformNameMapping") +
      fields("environment", Shape::object(environment + flags("bypassTempDirValidation"))));
  const Shape flex = Shape::object(
      launch + fields("containerSpecGcsPath") + unchecked("containerSpec") +
          text_maps("launchOptions transformNameMappings") +
          fields(
              "environment",
              Shape::object(environment + flags("dumpHeapOnOom enableLauncherVmSerialPortLogging") +
                            fields("autoscalingAlgorithm flexrsGoal launcherMachineType "
                                   "saveHeapDumpsToGcsPath sdkContainerImage stagingLocation"))),
      {{"containerSpecGcsPath", "containerSpec"}});
  return {Shape::closed(fields("projectId location gcsPath") + fields("launchParameters", classic) +
                            fields("launchParameter", flex) + flags("drain") +
                            fields("drain_minutes", Shape::of(flow::ValueType::number)),
                        {{"gcsPath", "launchParameter"}})};
}

const char* launch_field(const json::value& request) {
  return member(request, "launchParameter").is_null() ? "launchParameters" : "launchParameter";
}

std::string job_name(const Call& call, const json::value& request) {
  std::string name = lower_case(
      first_of({text_member(member(request, launch_field(request)), "jobName"), call.task}));
  std::ranges::replace_if(name, [](char c) { return !is_ascii_alnum(c); }, '-');
  return name_with_key(name.front() >= 'a' ? name : "job-" + name, call.key, longest_name);
}

Sighting read_job(const json::value& job, std::string_view location) {
  const std::string id = text_at(job, "/id");
  Sighting sighting = states.sight(id, text_at(job, "/currentState"));
  sighting.handle =
      id.empty() ? "" : fmt::format("{}/{}", first_of({text_at(job, "/location"), location}), id);
  return sighting;
}

std::pair<std::string, std::string> location_and_id(const std::string& handle) {
  return {url_encode(handle.substr(0, handle.find('/'))),
          url_encode(handle.substr(handle.find('/') + 1))};
}

class Dataflow final : public GcpService {
 public:
  explicit Dataflow(const Link& link) : GcpService(link, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    const Place where = place(request);
    if (const auto lack = lack_of(where, "location")) {
      return *lack;
    }
    const bool is_flex = request.contains("launchParameter");
    if (is_flex && request.contains("launchParameters")) {
      return Answer::refused(
          "`launchParameters` is for a classic template, and goes with `gcsPath`");
    }
    const std::string name = job_name(call, request);
    json::object& launch = inner_object(request, launch_field(request));
    launch["jobName"] = name;
    const std::string base = fmt::format("{}/locations/{}", project_path(where), where.location);
    const Reply reply =
        is_flex ? send_json("POST", base + "/flexTemplates:launch",
                            json::object{{"launchParameter", launch}}, call.deadline)
                : send_json("POST",
                            net::with_query(base + "/templates:launch",
                                            {{"gcsPath", text_member(request, "gcsPath")}}),
                            launch, call.deadline);
    const Sighting sighting = read_job(member(reply.body, "job"), where.location);
    if (sighting.handle.empty()) {
      // Only a late request of our own can have taken this name.
      return reply.status == 409 && call.sends > 1 ? Answer::in_doubt(reply.failure().message)
                                                   : reply.failure();
    }
    return Answer::seen({sighting.handle, sighting.remote_id});
  }

  Answer find(const Call& call, const json::value& request) override {
    return found_in(
        jobs(place(request),
             {{"filter", "ALL"}, {"name", job_name(call, request)}, {"pageToken", call.page}}),
        call.key);
  }

  Answer poll(const Call& call, const json::value& request) override {
    const std::string path = job_path(call, request);
    const Reply reply = get(path);
    // A job that has only just been launched has no state yet.
    if (text_at(reply.body, "/id").empty()) {
      return reply.absent_or_failure();
    }
    const std::string location = location_and_id(call.handle).first;
    Sighting sighting = read_job(reply.body, location);
    sighting.remote_id = call.remote_id;
    if (const std::string heir = text_at(reply.body, "/replacedByJobId");
        sighting.detail == "JOB_STATE_UPDATED" && !heir.empty()) {
      return Answer::seen({.handle = location + "/" + heir,
                           .remote_id = call.remote_id,
                           .detail = "replaced by " + heir});
    }
    if (is_final(sighting.state)) {
      add_aftermath(path, sighting);
    }
    return Answer::seen(std::move(sighting));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    const std::string path = job_path(call, request);
    const auto ask_for = [&](const char* state) {
      return send_json("PUT", path, json::object{{"requestedState", state}}).receipt();
    };
    if (member(request, "drain") == true) {
      const Reply reply = get(path);
      const std::string state = text_at(reply.body, "/currentState");
      const std::chrono::duration<double, std::ratio<60>> patience(
          number_at(request, "/drain_minutes").value_or(usual_drain_minutes));
      if (!reply.body.is_object()) {
        return reply.failure();
      }
      if (state == "JOB_STATE_DRAINING" &&
          current_time() - time_at(reply.body, "/currentStateTime").value_or(call.created) <
              patience) {
        return {.kind = Answer::Kind::received};
      }
      if (state == "JOB_STATE_RUNNING" && text_at(reply.body, "/type") == "JOB_TYPE_STREAMING") {
        // One that will not drain must stop all the same.
        if (Answer answer = ask_for("JOB_STATE_DRAINED"); answer.kind != Answer::Kind::refused) {
          return answer;
        }
      }
    }
    return ask_for("JOB_STATE_CANCELLED");
  }

  Page<Listed> list(const Query& query) override {
    return jobs(place(query.place), {{"filter", "ACTIVE"}, {"pageToken", query.page}});
  }

 private:
  [[nodiscard]] std::string project_path(const Place& place) const {
    return fmt::format("{}/v1b3/projects/{}", unless_endpoint("https://dataflow.googleapis.com"),
                       url_encode(place.project));
  }

  [[nodiscard]] std::string job_path(const Call& call, const json::value& request) const {
    const auto [location, id] = location_and_id(call.handle);
    return fmt::format("{}/locations/{}/jobs/{}", project_path(place(request)), location, id);
  }

  Page<Listed> jobs(const Place& place, net::Parameters filter) {
    const Reply reply =
        get(project_path(place) + (place.location.empty()
                                       ? "/jobs:aggregated"
                                       : "/locations/" + url_encode(place.location) + "/jobs"),
            std::move(filter));
    return whole(reply.page<Listed>({"/jobs", "/nextPageToken", "nextPageToken failedLocation"},
                                    [&](const json::value& job) {
                                      return Listed{key_at_end(text_at(job, "/name")),
                                                    read_job(job, place.location),
                                                    !text_at(job, "/replaceJobId").empty()};
                                    }),
                 array_member(reply.body, "failedLocation"));
  }

  /// The job itself says neither what it used nor why it failed. Its end stands without them.
  void add_aftermath(const std::string& path, Sighting& sighting) {
    wait_turn_for_results();
    const Reply metrics = get(path + "/metrics");
    for (const json::value& metric : array_member(metrics.body, "metrics")) {
      const std::string name = text_at(metric, "/name/name");
      if (is_among(name, "TotalVcpuTime TotalMemoryUsage") &&
          text_at(metric, "/name/context/tentative") != "true") {
        sighting.usage[name == "TotalVcpuTime" ? "vcpu_seconds" : "memory_mb_seconds"] =
            text_at(metric, "/scalar");
      }
    }
    sighting.logs = fmt::format("Cloud Logging, resource.labels.job_id=\"{}\"",
                                location_and_id(sighting.handle).second);
    std::string page;
    for (int pages = 0; sighting.state == JobState::failed && pages < most_message_pages &&
                        (pages == 0 || !page.empty());
         ++pages) {
      wait_turn_for_results();
      const Reply errors = get(
          path + "/messages",
          {{"minimumImportance", "JOB_MESSAGE_ERROR"}, {"pageSize", "1000"}, {"pageToken", page}});
      const json::array& messages = array_member(errors.body, "jobMessages");
      sighting.detail =
          messages.empty() ? sighting.detail : text_at(messages.back(), "/messageText");
      page = text_at(errors.body, "/nextPageToken");
    }
  }
};

Result<json::object> locate_api(const Connection& connection, const core::Errand& /*errand*/) {
  return locate("dataflow", connection);
}

std::string console(const json::value& target, const json::value& request, const core::Job& job) {
  const auto [location, id] = location_and_id(job.handle);
  return console_page(fmt::format("dataflow/jobs/{}/{}", location, id),
                      {{"project", Place(target, request).project}});
}

}  // namespace

const Driver dataflow{
    "gcp/dataflow",       &vendor, usage, locate_api, open_remote<Dataflow, dataflow>,
    "projectId location", console};

}  // namespace moorage::drivers::gcp
