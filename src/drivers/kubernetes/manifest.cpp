#include "drivers/kubernetes/manifest.hpp"

#include <algorithm>

#include "drivers/remote.hpp"

namespace moorage::drivers::kubernetes {
namespace {

Shape resources_shape() {
  return Shape::object(text_maps("requests limits") + unchecked("claims"));
}

Shape spec_shape() {
  // The kubelet expands `$(NAME)` in these, and here they are the author's to use.
  const Shape expanded = Shape::code("give it in the `env`, `command` or `args` beside `spec`");
  const Shape variable =
      Shape::object(required("name") + fields("value", expanded) + unchecked("valueFrom"));
  const Shape container = Shape::object(
      fields("command args", Shape::list(expanded)) +
      fields("name image imagePullPolicy workingDir restartPolicy terminationMessagePath "
             "terminationMessagePolicy") +
      fields("env", Shape::list(variable)) + fields("resources", resources_shape()) +
      flags("stdin stdinOnce tty") +
      unchecked("envFrom lifecycle livenessProbe ports readinessProbe resizePolicy "
                "restartPolicyRules securityContext startupProbe volumeDevices volumeMounts"));
  const Shape pod =
      Shape::object(fields("containers initContainers", Shape::list(container)) +
                    text_maps("nodeSelector overhead") +
                    fields("dnsPolicy hostname hostnameOverride nodeName preemptionPolicy "
                           "priorityClassName restartPolicy runtimeClassName schedulerName "
                           "serviceAccount serviceAccountName subdomain") +
                    integers("activeDeadlineSeconds priority terminationGracePeriodSeconds") +
                    flags("automountServiceAccountToken enableServiceLinks hostIPC hostNetwork "
                          "hostPID hostUsers setHostnameAsFQDN shareProcessNamespace") +
                    unchecked("affinity dnsConfig hostAliases imagePullSecrets os readinessGates "
                              "resourceClaims resources schedulingGates securityContext "
                              "tolerations topologySpreadConstraints volumes"));
  const Shape pod_template =
      Shape::object(fields("spec", pod) +
                    fields("metadata", Shape::object(text_maps("labels annotations") +
                                                     fields("name") + text_lists("finalizers"))));
  return Shape::object(
      fields("template", pod_template) +
      integers("activeDeadlineSeconds backoffLimit backoffLimitPerIndex completions "
               "maxFailedIndexes parallelism ttlSecondsAfterFinished") +
      fields("completionMode managedBy podReplacementPolicy") + flags("manualSelector suspend") +
      unchecked("podFailurePolicy selector successPolicy"));
}

/// The kubelet would put a variable for `$(NAME)`, and `$` for `$$`.
std::string literal(const json::value& value) {
  const std::string text = text_at(value, "");
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_special = text[at] == '$' && (text[at + 1] == '(' || text[at + 1] == '$');
    escaped.append(is_special ? 2 : 1, text[at]);
  }
  return escaped;
}

json::array& inner_array(json::object& object, std::string_view key) {
  json::value& inner = object[key];
  return inner.is_array() ? inner.get_array() : inner.emplace_array();
}

void set_variable(json::array& variables, json::object variable) {
  const auto* same =
      std::ranges::find(variables, text_member(variable, "name"),
                        [](const json::value& each) { return text_member(each, "name"); });
  if (same != variables.end()) {
    variables.erase(same);
  }
  variables.push_back(std::move(variable));
}

void fill_container(json::object& container, const Call& call, const json::value& request) {
  container.emplace("name", "main");
  if (const json::value& image = member(request, "image"); !image.is_null()) {
    container["image"] = image;
  }
  for (const char* field : {"command", "args"}) {
    if (const auto* given = member(request, field).if_array()) {
      json::array& words = container[field].emplace_array();
      std::ranges::for_each(*given,
                            [&](const json::value& word) { words.emplace_back(literal(word)); });
    }
  }
  for (const auto& kind : object_at(request, "/resources")) {
    json::object& resources = inner_object(container, "resources");
    resources.emplace(kind.key(), kind.value());
    for (const auto& amount : object_at(kind.value(), "")) {
      inner_object(resources, kind.key())[amount.key()] = amount.value();
    }
  }
  json::array& variables = inner_array(container, "env");
  for (const auto& variable : object_at(request, "/env")) {
    set_variable(variables, {{"name", variable.key()}, {"value", literal(variable.value())}});
  }
  for (const json::value& given : array_at(request, "/env")) {
    json::object variable = object_at(given, "");
    if (variable.contains("value")) {
      variable["value"] = literal(member(given, "value"));
    }
    set_variable(variables, std::move(variable));
  }
  for (const auto& [name, value] :
       {std::pair{"MOORAGE_JOB_KEY", call.key}, std::pair{"MOORAGE_RUN_ID", call.run_id},
        std::pair{"MOORAGE_FLOW", call.flow}, std::pair{"MOORAGE_TASK", call.task}}) {
    set_variable(variables, {{"name", name}, {"value", literal(json::value(value))}});
  }
}

json::object manifest(const Call& call, json::object labels, json::object spec) {
  labels[manager_label] = "moorage";
  labels[key_label] = call.key;
  json::object& pod_template = inner_object(spec, "template");
  inner_object(inner_object(pod_template, "metadata"), "labels")[key_label] = call.key;
  inner_object(pod_template, "spec").emplace("restartPolicy", "Never");
  return {{"apiVersion", "batch/v1"},
          {"kind", "Job"},
          {"metadata", json::object{{"name", call.key}, {"labels", labels}}},
          {"spec", spec}};
}

}  // namespace

flow::Usage usage() {
  Shape request =
      Shape::closed(fields("namespace image") + fields("command args", Shape::arguments()) +
                    unchecked("env") + fields("resources", resources_shape()) +
                    fields("spec", spec_shape()) + text_maps("labels annotations"));
  request.any_of = {{"image", "spec"}};
  return {std::move(request)};
}

Result<json::object> job_manifest(const Call& call, const json::value& request) {
  if (const json::value& variables = member(request, "env");
      !variables.is_null() && !variables.is_structured()) {
    return fail("`env` is a mapping of names to values");
  }
  json::object spec = object_at(request, "/spec");
  if (!spec.contains("backoffLimitPerIndex")) {
    spec.emplace("backoffLimit", 0);
  }
  spec.emplace("podReplacementPolicy", "Failed");
  if (call.timeout) {
    spec.emplace("activeDeadlineSeconds",
                 std::chrono::ceil<std::chrono::seconds>(*call.timeout).count());
  }
  // It would remove both the guard and the outcome, so it waits until the outcome is stored.
  spec.erase("ttlSecondsAfterFinished");
  json::array& containers =
      inner_array(inner_object(inner_object(spec, "template"), "spec"), "containers");
  if (containers.empty()) {
    containers.emplace_back(json::object());
  }
  if (!containers.front().is_object()) {
    return fail("each of `containers` is a mapping");
  }
  fill_container(containers.front().get_object(), call, request);

  json::object job = manifest(call, object_at(request, "/labels"), std::move(spec));
  json::object annotations = object_at(request, "/annotations");
  annotations["moorage-task"] = fmt::format("{} {} {}", call.flow, call.run_id, call.task);
  inner_object(job, "metadata")["annotations"] = std::move(annotations);
  return job;
}

json::object tombstone_manifest(const Call& call) {
  const json::object container{{"name", "main"}, {"image", "none"}};
  const json::object pod{{"containers", json::array{container}}};
  return manifest(call, {{tombstone_label, "true"}},
                  {{"completions", 0},
                   {"parallelism", 0},
                   {"ttlSecondsAfterFinished", usual_ttl_seconds},
                   {"template", json::object{{"spec", pod}}}});
}

}  // namespace moorage::drivers::kubernetes
