#pragma once

// What a flow may ask of Kubernetes, and the Job that it makes.

#include <string_view>

#include "base/json_fwd.hpp"
#include "drivers/service.hpp"
#include "flow/shape.hpp"

namespace moorage::drivers::kubernetes {

inline constexpr std::string_view manager_label = "app.kubernetes.io/managed-by";
/// On a Job and its pods. It outlasts the Job, and is the same in every version of Kubernetes.
inline constexpr std::string_view key_label = "moorage-job-key";
inline constexpr std::string_view tombstone_label = "moorage-tombstone";
/// Tells our suspension from a queue's, or a person's.
inline constexpr std::string_view stopped_annotation = "moorage-stopped";
inline constexpr int usual_ttl_seconds = 86400;

flow::Usage usage();
Result<json::object> job_manifest(const Call& call, const json::value& request);
/// A Job that takes the key as its name, and has finished before it starts a pod.
json::object tombstone_manifest(const Call& call);

}  // namespace moorage::drivers::kubernetes
