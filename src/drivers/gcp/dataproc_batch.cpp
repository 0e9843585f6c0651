// Serverless Spark.

#include <algorithm>

#include "drivers/gcp/dataproc_service.hpp"

namespace moorage::drivers::gcp {
namespace {

constexpr StateNames states{"SUCCEEDED", "FAILED", "CANCELLED"};
constexpr Duration shortest_ttl = 10min;
constexpr Duration longest_ttl = 24h * 14;

flow::Usage usage() {
  const flow::Fields program = text_lists("args archiveUris fileUris jarFileUris");
  const Shape sql = Shape::sql("give the parameter a type that cannot carry code");
  const Shape execution = Shape::object(
      fields("idleTtl kmsKey networkUri serviceAccount stagingBucket subnetworkUri ttl") +
      text_lists("networkTags") + unchecked("authenticationConfig"));
  const Shape batch = Shape::object(
      fields("pysparkBatch", Shape::object(program + required("mainPythonFileUri") +
                                           text_lists("pythonFileUris"))) +
          fields("sparkBatch", Shape::object(program + fields("mainClass mainJarFileUri"))) +
          fields("sparkRBatch", Shape::object(program + required("mainRFileUri"))) +
          fields("sparkSqlBatch",
                 Shape::object(required("queryFileUri") + text_lists("jarFileUris") +
                               fields("queryVariables", Shape::map(sql)))) +
          fields("runtimeConfig",
                 Shape::object(fields("cohort containerImage version") + text_maps("properties") +
                               unchecked("autotuningConfig repositoryConfig"))) +
          fields("environmentConfig", Shape::object(fields("executionConfig", execution) +
                                                    unchecked("peripheralsConfig"))) +
          text_maps("labels"),
      {{"pysparkBatch", "sparkBatch", "sparkRBatch", "sparkSqlBatch"}});
  return {Shape::closed(fields("projectId region") + required("batch", batch) +
                        set_by_moorage("batchId requestId"))};
}

Sighting read_batch(const std::string& id, const json::value& batch) {
  // Why it was cancelled is said only of the state before.
  const json::array& history = array_member(batch, "stateHistory");
  const std::string reason =
      first_of({text_at(batch, "/stateMessage"),
                history.empty() ? "" : text_at(history.back(), "/stateMessage")});
  Sighting sighting = states.sight(id, text_at(batch, "/state"), reason);
  if (sighting.state == JobState::cancelled && is_among("ttl", lower_case(reason))) {
    sighting.state = JobState::failed;
  }
  copy_values(sighting.usage, value_at(batch, "/runtimeInfo/approximateUsage"),
              {{"milli_dcu_seconds", "/milliDcuSeconds"},
               {"shuffle_storage_gb_seconds", "/shuffleStorageGbSeconds"}});
  sighting.logs = is_final(sighting.state) ? text_at(batch, "/runtimeInfo/outputUri") : "";
  return sighting;
}

class DataprocBatch final : public DataprocService {
 public:
  using DataprocService::DataprocService;

  Answer submit(const Call& call, json::object request) override {
    const Place where = place(request);
    if (const auto lack = lack_of(where, "region")) {
      return *lack;
    }
    json::object& batch = inner_object(request, "batch");
    if (call.timeout) {
      const auto ttl = std::chrono::ceil<std::chrono::seconds>(
          std::clamp(*call.timeout, shortest_ttl, longest_ttl));
      inner_object(inner_object(batch, "environmentConfig"), "executionConfig")
          .emplace("ttl", fmt::format("{}s", ttl.count()));
    }
    const std::string url =
        net::with_query(batches(where), {{"batchId", call.key}, {"requestId", call.key}});
    return accepted(call, send_json("POST", url, batch, call.deadline), "/name");
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = get(batches(place(request)) + "/" + call.key);
    return text_at(reply.body, "/state").empty() ? reply.absent_or_failure()
                                                 : Answer::seen(read_batch(call.key, reply.body));
  }

  // A batch has no cancel of its own; its operation does.
  Answer cancel(const Call& call, const json::value& request) override {
    const Place where = place(request);
    const Reply reply = get(batches(where) + "/" + call.key);
    const std::string operation = text_at(reply.body, "/operation");
    if (operation.empty()) {
      return reply.failure();
    }
    std::string url = root(where);
    for (const auto segment : split(operation, '/')) {
      url += "/" + url_encode(segment);
    }
    return send({.method = "POST", .url = url + ":cancel"}).receipt();
  }

  Page<Listed> list(const Query& query) override {
    const Reply reply = get(batches(place(query.place)),
                            {{"filter", "state = PENDING OR state = RUNNING OR state = CANCELLING"},
                             {"pageSize", "1000"},
                             {"pageToken", query.page}});
    return whole(reply.page<Listed>({"/batches", "/nextPageToken", "nextPageToken unreachable"},
                                    [](const json::value& batch) {
                                      const std::string name = text_at(batch, "/name");
                                      const std::string id = name.substr(name.rfind('/') + 1);
                                      return Listed{id, read_batch(id, batch)};
                                    }),
                 array_member(reply.body, "unreachable"));
  }

 private:
  [[nodiscard]] std::string batches(const Place& place) const {
    return fmt::format("{}/projects/{}/locations/{}/batches", root(place),
                       url_encode(place.project), url_encode(place.location));
  }
};

std::string console(const json::value& target, const json::value& request, const core::Job& job) {
  const Place place(target, request);
  return console_page(
      fmt::format("dataproc/batches/{}/{}/monitoring", url_encode(place.location), job.key),
      {{"project", place.project}});
}

}  // namespace

const Driver dataproc_batch{"gcp/dataproc-batch",
                            &vendor,
                            usage,
                            DataprocBatch::locate_api,
                            open_remote<DataprocBatch, dataproc_batch>,
                            "projectId region",
                            console};

}  // namespace moorage::drivers::gcp
