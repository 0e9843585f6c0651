#include "drivers/kubernetes/status.hpp"

#include <algorithm>

#include "drivers/kubernetes/manifest.hpp"
#include "drivers/process/outputs.hpp"
#include "drivers/remote.hpp"

namespace moorage::drivers::kubernetes {
namespace {

const json::value& with(const json::array& items, std::string_view field, std::string_view value) {
  static const json::value nothing;
  const auto* found = std::ranges::find(
      items, value, [&](const json::value& item) { return text_member(item, field); });
  return found != items.end() ? *found : nothing;
}

const json::value& condition(const json::value& object, std::string_view type) {
  return with(array_at(object, "/status/conditions"), "type", type);
}

bool holds(const json::value& object, std::string_view type) {
  return text_member(condition(object, type), "status") == "True";
}

std::string reason_in(const json::value& status) {
  return joined_reasons({text_member(status, "reason"), text_member(status, "message")});
}

/// Empty if nothing is holding it up.
std::string holdup(const json::value& pod) {
  if (const json::value& scheduled = condition(pod, "PodScheduled");
      text_member(scheduled, "status") == "False") {
    return reason_in(scheduled);
  }
  for (const char* list : {"/status/initContainerStatuses", "/status/containerStatuses"}) {
    for (const json::value& status : array_at(pod, list)) {
      if (std::string reason = reason_in(value_at(status, "/state/waiting")); !reason.empty()) {
        return reason;
      }
    }
  }
  return {};
}

/// Of the first container that ended badly, or of the pod itself if it was evicted.
std::string cause_of_failure(const json::value& pod) {
  for (const char* list : {"/status/initContainerStatuses", "/status/containerStatuses"}) {
    for (const json::value& status : array_at(pod, list)) {
      if (const json::value& end = value_at(status, "/state/terminated");
          number_at(end, "/exitCode").value_or(0) != 0) {
        return joined_reasons({reason_in(member(pod, "status")),
                               fmt::format("exit code {} in {}", text_at(end, "/exitCode"),
                                           text_member(status, "name")),
                               reason_in(end)});
      }
    }
  }
  return reason_in(member(pod, "status"));
}

void add_ending(Sighting& sighting, const json::value& pod) {
  const json::value& end = value_at(main_status(pod), "/state/terminated");
  sighting.exit_code = parse_number<int>(text_at(end, "/exitCode"));
  if (const std::string message = text_member(end, "message"); !message.empty()) {
    sighting.outputs = process::parse_outputs(message).value_or(core::Outputs{});
    sighting.outputs["termination_message"] = trim(message);
  }
  if (sighting.state == JobState::failed) {
    sighting.detail = joined_reasons({cause_of_failure(pod), sighting.detail});
  }
}

}  // namespace

bool may_be_running(const json::value& pod) {
  return !is_among(text_at(pod, "/status/phase"), "Succeeded Failed");
}

const json::value& main_status(const json::value& pod) {
  return with(array_at(pod, "/status/containerStatuses"), "name",
              text_at(pod, "/spec/containers/0/name"));
}

Sighting read_job(const json::value& job) {
  const std::string name = text_at(job, "/metadata/name");
  Sighting sighting{.handle = first_of({text_at(job, "/metadata/uid"), name}),
                    .remote_id = one_line(name)};
  const auto end = [&](JobState state, std::string detail) {
    sighting.state = state;
    sighting.detail = std::move(detail);
  };
  // Until the controller has seen the suspension, it may yet start a pod. And one whose work is all
  // done is about to say so.
  const bool is_stopped = object_at(job, "/metadata/annotations").contains(stopped_annotation) &&
                          value_at(job, "/spec/suspend") == true && holds(job, "Suspended") &&
                          !holds(job, "SuccessCriteriaMet") && !holds(job, "FailureTarget") &&
                          !(number_at(job, "/status/active") > 0);
  if (object_at(job, "/metadata/labels").contains(tombstone_label)) {
    end(JobState::abandoned, "never started");
  } else if (holds(job, "Complete")) {
    end(JobState::succeeded, "Complete");
  } else if (holds(job, "Failed")) {
    end(JobState::failed, first_of({reason_in(condition(job, "Failed")), "Failed"}));
  } else if (is_stopped || !text_at(job, "/metadata/deletionTimestamp").empty()) {
    end(JobState::cancelled, is_stopped ? "suspended" : "the Job was deleted");
  } else if (number_at(job, "/status/ready") > 0) {
    sighting.detail = "Running";
  }
  return sighting;
}

Sighting read_job(const std::string& name, const json::value& job, const json::array& pods) {
  Sighting sighting = read_job(job);
  sighting.remote_id = name;
  const auto* running = std::ranges::find_if(pods, may_be_running);
  if (running != pods.end() && (job.is_null() || is_final(sighting.state))) {
    sighting.state = JobState::active;
    sighting.detail = fmt::format("{}; the pod {} has yet to go",
                                  first_of({sighting.detail, "the Job was deleted"}),
                                  text_at(*running, "/metadata/name"));
  } else if (running != pods.end()) {
    sighting.detail = first_of({holdup(*running), text_at(*running, "/status/phase"), "Pending"});
  } else if (!is_final(sighting.state)) {
    sighting.detail = value_at(job, "/spec/suspend") == true ? "suspended" : "";
  } else if (!pods.empty()) {
    // The latest pod that ended as the Job did.
    add_ending(sighting, *std::ranges::max_element(pods, {}, [&](const json::value& pod) {
                 return std::pair{(text_at(pod, "/status/phase") == "Succeeded") ==
                                      (sighting.state == JobState::succeeded),
                                  text_at(pod, "/metadata/creationTimestamp")};
               }));
  }
  return sighting;
}

}  // namespace moorage::drivers::kubernetes
