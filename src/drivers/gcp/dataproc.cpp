// A job on a Dataproc cluster.

#include "drivers/gcp/dataproc_service.hpp"

namespace moorage::drivers::gcp {
namespace {

constexpr StateNames states{"DONE", "ERROR", "CANCELLED"};

flow::Usage usage() {
  const Shape sql = Shape::sql("give the parameter a type that cannot carry code");
  const flow::Fields common = text_maps("properties") +
                              fields("loggingConfig", Shape::object(text_maps("driverLogLevels")));
  const flow::Fields program = common + text_lists("args archiveUris fileUris jarFileUris");
  // Script variables are pasted into the query.
  const flow::Fields query =
      common + fields("queryFileUri") +
      fields("queryList", Shape::object(required("queries", Shape::list(sql)))) +
      flags("continueOnFailure");
  const flow::Fields kinds =
      fields("sparkJob hadoopJob", Shape::object(program + fields("mainClass mainJarFileUri"))) +
      fields("flinkJob", Shape::object(program + fields("mainClass mainJarFileUri savepointUri"))) +
      fields("pysparkJob", Shape::object(program + required("mainPythonFileUri") +
                                         text_lists("pythonFileUris"))) +
      fields("sparkRJob", Shape::object(program + required("mainRFileUri"))) +
      fields("hiveJob pigJob sparkSqlJob",
             Shape::object(query + text_lists("jarFileUris") +
                           fields("scriptVariables", Shape::map(sql)))) +
      fields("prestoJob trinoJob",
             Shape::object(query + text_lists("clientTags") + fields("outputFormat")));
  const Shape job = Shape::object(
      kinds +
          required("placement",
                   Shape::object(fields("clusterName clusterUuid") + text_maps("clusterLabels"))) +
          text_maps("labels") +
          fields("scheduling", Shape::object(integers("maxFailuresPerHour maxFailuresTotal"))) +
          fields("driverSchedulingConfig", Shape::object(integers("memoryMb vcores"))) +
          fields("reference", Shape::object(fields("projectId") + set_by_moorage("jobId"))),
      {split("sparkJob pysparkJob sparkRJob sparkSqlJob hadoopJob hiveJob pigJob prestoJob "
             "trinoJob flinkJob",
             ' ')});
  return {Shape::object(fields("projectId region") + required("job", job) +
                        set_by_moorage("requestId"))};
}

Sighting read_job(const std::string& id, const json::value& job) {
  Sighting sighting =
      states.sight(id, text_at(job, "/status/state"), text_at(job, "/status/details"));
  if (!is_final(sighting.state)) {
    sighting.detail = joined_reasons(
        {sighting.detail, text_at(job, "/status/substate"), text_at(job, "/status/details")});
  } else {
    sighting.logs = text_at(job, "/driverOutputResourceUri");
  }
  return sighting;
}

class Dataproc final : public DataprocService {
 public:
  using DataprocService::DataprocService;

  Answer submit(const Call& call, json::object request) override {
    const Place where = place(request);
    if (const auto lack = lack_of(where, "region")) {
      return *lack;
    }
    request.erase("projectId");
    request.erase("region");
    request["requestId"] = call.key;
    inner_object(inner_object(request, "job"), "reference")["jobId"] = call.key;
    return accepted(call, send_json("POST", jobs(where) + ":submit", request, call.deadline),
                    "/reference/jobId");
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = get(jobs(place(request)) + "/" + call.key);
    return text_at(reply.body, "/status/state").empty()
               ? reply.absent_or_failure()
               : Answer::seen(read_job(call.key, reply.body));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    return send_json("POST", fmt::format("{}/{}:cancel", jobs(place(request)), call.key),
                     json::object())
        .receipt();
  }

  Page<Listed> list(const Query& query) override {
    const Reply reply =
        get(jobs(place(query.place)),
            {{"filter", "status.state = ACTIVE"}, {"pageSize", "500"}, {"pageToken", query.page}});
    return whole(reply.page<Listed>({"/jobs", "/nextPageToken", "nextPageToken unreachable"},
                                    [](const json::value& job) {
                                      const std::string id = text_at(job, "/reference/jobId");
                                      return Listed{id, read_job(id, job)};
                                    }),
                 array_member(reply.body, "unreachable"));
  }

 private:
  [[nodiscard]] std::string jobs(const Place& place) const {
    return fmt::format("{}/projects/{}/regions/{}/jobs", root(place), url_encode(place.project),
                       url_encode(place.location));
  }
};

std::string console(const json::value& target, const json::value& request, const core::Job& job) {
  const Place place(target, request);
  return console_page("dataproc/jobs/" + job.key,
                      {{"project", place.project}, {"region", place.location}});
}

}  // namespace

const Driver dataproc{
    "gcp/dataproc",     &vendor, usage, Dataproc::locate_api, open_remote<Dataproc, dataproc>,
    "projectId region", console};

}  // namespace moorage::drivers::gcp
