// Glue retries a failed run by starting another. All of those are one job, whose remote id is that
// of the first run and whose handle is that of the latest.

#include <algorithm>
#include <map>

#include "drivers/aws/aws_service.hpp"

namespace moorage::drivers::aws {
namespace {

constexpr Api api{{"glue", "glue"},
                  "AWSGlue",
                  "ConcurrentRunsExceededException ResourceNumberLimitExceededException"};
constexpr Facts service_facts{.terms = {.guard = core::Guard::marker,
                                        .retention = 24h * 90,
                                        .shortest_poll = 500ms,
                                        .longest_poll = 15s},
                              .submit = {10, 20},
                              .poll = {10, 20},
                              .find = {5, 10},
                              .cancel = {10, 20}};
constexpr StateNames states{"SUCCEEDED", "FAILED TIMEOUT ERROR EXPIRED", "STOPPED"};
constexpr std::string_view marker = "--moorage_job_key";
constexpr std::int64_t longest_timeout_minutes = 10080;

flow::Usage usage() {
  return {Shape::object(
      required("JobName") + text_maps("Arguments") +
      fields(
          "JobRunId SecurityConfiguration WorkerType ExecutionClass ExecutionRoleSessionPolicy") +
      integers("AllocatedCapacity Timeout NumberOfWorkers") +
      fields("MaxCapacity", Shape::of(flow::ValueType::number)) + flags("JobRunQueuingEnabled") +
      fields("NotificationProperty", Shape::object(integers("NotifyDelayAfter"))))};
}

std::string key_of(const json::value& run) { return text_member(member(run, "Arguments"), marker); }

/// The id of the run that Glue started this one to retry, however many came between.
std::string first_run(const json::value& run) {
  const std::string id = text_at(run, "/Id");
  return id.substr(0, id.find("_attempt_"));
}

Sighting read_run(const json::value& run) {
  const std::string id = text_at(run, "/Id");
  Sighting sighting =
      states.sight(id, text_at(run, "/JobRunState"),
                   joined_reasons({text_at(run, "/ErrorMessage"), text_at(run, "/StateDetail")}));
  copy_values(sighting.usage, run,
              {{"dpu_seconds", "/DPUSeconds"}, {"duration_seconds", "/ExecutionTime"}});
  // Glue counts for itself only where the capacity varies.
  if (const auto seconds = number_at(run, "/ExecutionTime"),
      capacity = number_at(run, "/MaxCapacity");
      seconds && capacity && !(number_at(run, "/DPUSeconds") > 0)) {
    sighting.usage["dpu_seconds"] = plain_text(*seconds * *capacity);
  }
  if (is_final(sighting.state)) {
    sighting.logs = fmt::format("CloudWatch {}/error, stream {}",
                                first_of({text_at(run, "/LogGroupName"), "/aws-glue/jobs"}), id);
  }
  return sighting;
}

class Glue final : public AwsService {
 public:
  explicit Glue(const Link& link) : AwsService(link, api, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    inner_object(request, "Arguments")[marker] = call.key;
    if (call.timeout) {
      request.emplace("Timeout", minutes(*call.timeout, longest_timeout_minutes));
    }
    return invoke("StartJobRun", request, call.deadline).accepted("/JobRunId");
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply =
        invoke("GetJobRun", {{"JobName", member(request, "JobName")}, {"RunId", call.handle}});
    const json::value& run = member(reply.body, "JobRun");
    if (text_at(run, "/JobRunState").empty()) {
      return reply.absent_or_failure();
    }
    Sighting sighting = read_run(run);
    sighting.handle = call.handle;
    sighting.remote_id = call.remote_id;
    return is_among(text_at(run, "/JobRunState"), "FAILED ERROR")
               ? follow_failure(call, request, run, std::move(sighting))
               : Answer::seen(std::move(sighting));
  }

  // Refusals come inside a 200.
  Answer cancel(const Call& call, const json::value& request) override {
    const Reply reply = invoke("BatchStopJobRun", {{"JobName", member(request, "JobName")},
                                                   {"JobRunIds", json::array{call.handle}}});
    const json::value& error = value_at(reply.body, "/Errors/0/ErrorDetail");
    return error.is_null() ? reply.receipt()
                           : Answer::refused(joined_reasons(
                                 {text_at(error, "/ErrorCode"), text_at(error, "/ErrorMessage")}));
  }

  Page<Listed> list(const Query& query) override {
    const std::string rerun_of = text_member(query.place, "JobRunId");
    std::map<std::string, std::string> keys;
    auto page = runs<Listed>(query, [&](const json::value& run) {
      const std::string previous = text_at(run, "/PreviousRunId");
      Listed listed{key_of(run), read_run(run), !previous.empty() && previous != rerun_of};
      listed.sighting.remote_id = listed.is_retry ? first_run(run) : listed.sighting.remote_id;
      keys[listed.sighting.handle] = listed.key;
      return listed;
    });
    // A retry need not show the arguments that it was given.
    for (Listed& listed : page.items) {
      const std::string& first = listed.sighting.remote_id;
      if (query.live_only && listed.key.empty() && !is_final(listed.sighting.state) &&
          !keys.contains(first)) {
        wait_turn(core::Verb::poll);
        keys[first] = key_of(member(
            invoke("GetJobRun", {{"JobName", member(query.place, "JobName")}, {"RunId", first}})
                .body,
            "JobRun"));
      }
      listed.key = listed.key.empty() && keys.contains(first) ? keys[first] : listed.key;
    }
    return page;
  }

  Page<json::object> places(const std::string& page) override {
    return invoke("ListJobs", {{"MaxResults", 1000}, {"NextToken", page}})
        .places({"/JobNames", "/NextToken"}, "JobName", "");
  }

 private:
  template <class Item>
  Page<Item> runs(const Query& query, const std::function<Item(const json::value&)>& read) {
    const Reply reply = invoke("GetJobRuns", {{"JobName", member(query.place, "JobName")},
                                              {"MaxResults", 200},
                                              {"NextToken", query.page}});
    Page<Item> page = reply.page<Item>({"/JobRuns", "/NextToken"}, read);
    if (has_passed(array_at(reply.body, "/JobRuns"), "/StartedOn", query.since)) {
      page.next.clear();
    }
    return page;
  }

  /// A run has failed, which is the end only if Glue does not start another.
  Answer follow_failure(const Call& call, const json::value& request, const json::value& run,
                        Sighting failure) {
    wait_turn_for_results();
    const Reply definition = invoke("GetJob", {{"JobName", member(request, "JobName")}});
    if (definition.trouble && definition.trouble->kind != Answer::Kind::refused) {
      return *definition.trouble;
    }
    // If we may not read the definition, it may have retries.
    const bool is_known = member(definition.body, "Job").is_object();
    if (is_known && number_at(run, "/Attempt").value_or(0) >=
                        number_at(definition.body, "/Job/MaxRetries").value_or(0)) {
      return Answer::seen(std::move(failure));
    }
    const Time searched = current_time();
    Answer retry = find_retry(call, request);
    if (retry.kind != Answer::Kind::absent) {
      return retry;
    }
    const Time failed = time_at(run, "/CompletedOn")
                            .value_or(time_at(run, "/LastModifiedOn").value_or(call.created));
    if (searched < failed + (2 * facts().terms.settle)) {
      failure.state = JobState::active;
      failure.detail = "Glue may retry it after: " + failure.detail;
    }
    return Answer::seen(std::move(failure));
  }

  Answer find_retry(const Call& call, const json::value& request) {
    Query query{.place = request, .since = call.created - clock_skew};
    for (std::string previous_page = "none"; query.page != previous_page;) {
      wait_turn(core::Verb::find);
      auto page = runs<std::string>(query, [&](const json::value& run) {
        const bool is_ours = key_of(run) == call.key || first_run(run) == call.remote_id;
        return is_ours && text_at(run, "/PreviousRunId") == call.handle ? text_at(run, "/Id") : "";
      });
      if (const auto id = std::ranges::find_if_not(page.items, &std::string::empty);
          id != page.items.end()) {
        return Answer::seen({.handle = *id,
                             .remote_id = call.remote_id,
                             .detail = "Glue is retrying it as " + *id});
      }
      if (page.trouble || page.next.empty()) {
        return page.trouble.value_or(Answer{Answer::Kind::absent});
      }
      previous_page = std::exchange(query.page, std::move(page.next));
    }
    return Answer::in_doubt("the list of runs does not end");
  }
};

std::string console(const json::value& target, const json::value& request, const core::Job& job) {
  return console_page(target, "gluestudio",
                      fmt::format("/job/{}/run/{}", url_encode(text_member(request, "JobName")),
                                  url_encode(job.handle)));
}

}  // namespace

const Driver glue{"aws/glue", &vendor, usage, locate<api>, open_remote<Glue, glue>,
                  "JobName",  console};

}  // namespace moorage::drivers::aws
