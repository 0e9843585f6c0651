// A Job's name is its key, and its handle is its uid.

#include "drivers/kubernetes/kubernetes.hpp"

#include <algorithm>
#include <set>

#include "drivers/kubernetes/kubeconfig.hpp"
#include "drivers/kubernetes/manifest.hpp"
#include "drivers/kubernetes/pod_log.hpp"
#include "drivers/kubernetes/status.hpp"
#include "drivers/web_remote.hpp"

namespace moorage::drivers::kubernetes {
namespace {

using core::Verb;

// A listing brings no logs, so it takes a larger crowd to be worth it.
constexpr Facts service_facts{.terms = {.guard = core::Guard::own_id,
                                        .can_fence = true,
                                        .retention = 24h * 3660,
                                        .longest_poll = 5s},
                              .submit = {50, 100},
                              .poll = {50, 100},
                              .find = {20, 40},
                              .cancel = {50, 100},
                              .results = {50, 100},
                              .crowd = 100};
/// The handle of a Job that has gone, and whose pods were seen to run on.
constexpr std::string_view orphaned = "orphaned";
constexpr Duration last_logs_patience = 1s;
/// Well above what a kubelet keeps of a container.
constexpr std::size_t largest_log_part = std::size_t{32} << 20;

Keyring& keyring_for(const Link& link) {
  const Choice choice{text_member(link.target, "kubeconfig"), text_member(link.target, "context")};
  const std::string server = text_member(link.target, "server");
  const auto source = [&io = link.node.io, choice, server] {
    return find_credentials(io, choice, server);
  };
  return link.node.keyrings
      .try_emplace(fmt::format("kubernetes {} {} {}", server, choice.context, choice.kubeconfig),
                   link.node.io, source)
      .first->second;
}

net::Parameters of_job(const Call& call) {
  return {{"labelSelector", fmt::format("{}={}", key_label, call.key)}};
}

class Kubernetes final : public WebRemote {
 public:
  explicit Kubernetes(const Link& link)
      : WebRemote(link, service_facts, &keyring_for(link)),
        default_namespace_(text_member(link.target, "namespace")) {}

  Answer submit(const Call& call, json::object request) override {
    const auto manifest = job_manifest(call, request);
    if (!manifest) {
      return Answer::refused(manifest.error().message);
    }
    const Reply reply = create(request, *manifest, call.deadline);
    return reply.error == "AlreadyExists" ? Answer::in_doubt(reply.failure().message)
                                          : seen_in(reply);
  }

  Answer find(const Call& call, const json::value& request) override {
    const Reply reply = get(job_path(call, request));
    return reply.is_absent ? reply.absent_or_failure() : seen_in(reply);
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply job = get(job_path(call, request));
    if (!job.is_absent && text_at(job.body, "/metadata/name").empty()) {
      return job.failure();
    }
    // After the Job: once that has ended, it starts no pod that this could miss.
    const Reply pods = list_pods(call, request);
    if (!member(pods.body, "items").is_array()) {
      return pods.failure();
    }
    const json::array& items = array_member(pods.body, "items");
    Sighting sighting = read_job(call.key, job.body, items);
    sighting.handle = job.is_absent && !sighting.detail.empty() ? orphaned : call.handle;
    copy_logs(call, request, items);
    if (job.is_absent && items.empty() && call.handle == orphaned && call.cancels > 0) {
      return Answer::seen({call.handle, call.key, JobState::cancelled,
                           "the Job was deleted, and so were its pods"});
    }
    if (job.is_absent && sighting.detail.empty()) {
      return {.kind = Answer::Kind::absent,
              .message = "its Job has been deleted, and no pod of it is running"};
    }
    if (sighting.detail.empty()) {
      sighting.detail = items.empty() ? why_no_pod(call, request) : "its pod has ended";
    }
    return Answer::seen(std::move(sighting));
  }

  // Suspending deletes the pods and keeps the name taken. With no parallelism, resuming it starts
  // none.
  Answer cancel(const Call& call, const json::value& request) override {
    if (call.handle.empty()) {
      const Reply reply = create(request, tombstone_manifest(call), {});
      if (reply.error == "AlreadyExists") {
        return {.kind = Answer::Kind::received};
      }
      return seen_in(reply).is_trouble() ? reply.failure() : Answer{.kind = Answer::Kind::fenced};
    }
    if (call.cancels == 1) {
      copy_last_logs(call, request);
    }
    const Reply reply = patch(
        call, request,
        {{"metadata", json::object{{"annotations", json::object{{stopped_annotation, "true"}}}}},
         {"spec", json::object{{"suspend", true}, {"parallelism", 0}}}});
    if (!reply.is_absent) {
      return reply.receipt();
    }
    wait_turn(Verb::cancel);
    return send({.method = "DELETE",
                 .url = net::with_query(in_namespace("/api/v1", request) + "/pods", of_job(call))})
        .receipt();
  }

  void release(const Call& call, const json::value& request) override {
    if (call.state == JobState::succeeded || call.state == JobState::failed) {
      const int own = parse_number<int>(text_at(request, "/spec/ttlSecondsAfterFinished"))
                          .value_or(usual_ttl_seconds);
      // After a second send, the name is what shuts out a late request.
      const int ttl = call.sends > 1 ? std::max(own, usual_ttl_seconds) : own;
      wait_turn_for_results();
      patch(call, request, {{"spec", json::object{{"ttlSecondsAfterFinished", ttl}}}});
    } else if (call.state == JobState::cancelled && call.cancels > 0 && call.sends <= 1) {
      wait_turn_for_results();
      send_json("DELETE", job_path(call, request),
                json::object{{"propagationPolicy", "Foreground"},
                             {"preconditions", json::object{{"uid", call.handle}}}});
    }
  }

  Page<Listed> list(const Query& query) override {
    return ours(in_namespace("/apis/batch/v1", query.place), query.page)
        .page<Listed>({"/items", "/metadata/continue"}, [](const json::value& job) {
          return Listed{text_at(job, "/metadata/name"), read_job(job)};
        });
  }

  // Most users may not list across namespaces, which is no reason to skip their own.
  Page<json::object> places(const std::string& page) override {
    const Reply reply = ours("/apis/batch/v1", page);
    auto found = reply.status == 403 ? Page<json::object>{}
                                     : reply.places({"/items", "/metadata/continue"}, "namespace",
                                                    "/metadata/namespace");
    found.items.push_back({{"namespace", default_namespace_}});
    return found;
  }

  Result<std::string> identify() override {
    const std::string source = keyring()->current()->source;
    const Reply reply = send_json(
        "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        json::object{{"apiVersion", "authentication.k8s.io/v1"}, {"kind", "SelfSubjectReview"}});
    const std::string user = reply.is_absent ? "someone whom this version cannot name"
                                             : text_at(reply.body, "/status/userInfo/username");
    return user.empty() ? fail("{}", reply.failure().message)
                        : Result<std::string>(fmt::format("{}, from {}", user, source));
  }

 private:
  [[nodiscard]] Complaint read_complaint(const net::HttpResponse& /*response*/,
                                         const json::value& body) const override {
    const std::string reason = text_member(body, "reason");
    const std::string message = text_member(body, "message");
    return {.name = reason,
            .message = message,
            .is_absent = reason == "NotFound",
            .is_temporary = reason == "Conflict" || message.contains("exceeded quota")};
  }

  [[nodiscard]] std::string in_namespace(std::string_view api, const json::value& request) const {
    return fmt::format(
        "{}/namespaces/{}", api,
        url_encode(first_of({text_member(request, "namespace"), default_namespace_})));
  }
  [[nodiscard]] std::string job_path(const Call& call, const json::value& request) const {
    return fmt::format("{}/jobs/{}", in_namespace("/apis/batch/v1", request), call.key);
  }

  static Answer seen_in(const Reply& reply) {
    const Sighting sighting = read_job(reply.body);
    return sighting.handle.empty() ? reply.failure()
                                   : Answer::seen({sighting.handle, sighting.remote_id});
  }

  Reply create(const json::value& request, const json::object& manifest, Time deadline) {
    return send_json("POST",
                     in_namespace("/apis/batch/v1", request) + "/jobs?fieldValidation=Strict",
                     manifest, deadline);
  }

  Reply patch(const Call& call, const json::value& request, const json::object& changes) {
    return send({.method = "PATCH",
                 .url = job_path(call, request),
                 .headers = {"Content-Type: application/merge-patch+json"},
                 .body = json::serialize(changes)});
  }

  Reply ours(const std::string& under, const std::string& page) {
    return get(under + "/jobs", {{"labelSelector", fmt::format("{}=moorage", manager_label)},
                                 {"limit", "500"},
                                 {"continue", page}});
  }

  Reply list_pods(const Call& call, const json::value& request) {
    wait_turn(Verb::poll);
    return get(in_namespace("/api/v1", request) + "/pods", of_job(call));
  }

  /// A quota or an admission rule that refuses the pod leaves only an event behind.
  std::string why_no_pod(const Call& call, const json::value& request) {
    wait_turn_for_results();
    const Reply events =
        get(in_namespace("/api/v1", request) + "/events",
            {{"fieldSelector", fmt::format("involvedObject.name={},type=Warning", call.key)}});
    const json::array& items = array_member(events.body, "items");
    return items.empty() ? "it has no pod yet"
                         : joined_reasons({text_member(items.back(), "reason"),
                                           text_member(items.back(), "message")});
  }

  /// A log that cannot be had holds nothing up.
  void copy_logs(const Call& call, const json::value& request, const json::array& pods,
                 Time deadline = {}) {
    const Secrets secrets = node().secrets.only(call.secrets);
    const bool can_mask = std::ranges::all_of(
        call.secrets, [&](const std::string& name) { return secrets.has(name); });
    if (!can_mask || call.run_folder.empty() || !copying_.insert(call.key).second) {
      return;
    }
    for (const json::value& pod : pods) {
      if (text_at(pod, "/status/phase") == "Pending") {
        continue;
      }
      const std::string name = text_at(pod, "/metadata/name");
      PodLog log({node().home, call.run_folder, call.key}, secrets, name);
      wait_turn_for_results();
      const std::string url = net::with_query(
          fmt::format("{}/pods/{}/log", in_namespace("/api/v1", request), url_encode(name)),
          {{"container", text_at(pod, "/spec/containers/0/name")},
           {"timestamps", "true"},
           {"sinceTime", log.since()},
           {"limitBytes", std::to_string(largest_log_part)}});
      const Reply reply = send({.url = url, .deadline = deadline});
      log.take(reply.text, !may_be_running(pod));
    }
    copying_.erase(call.key);
  }

  /// They go with the pod. A stop is worth more than they are, so this gets only a moment.
  void copy_last_logs(const Call& call, const json::value& request) {
    const Time deadline = current_time() + last_logs_patience;
    const Reply pods =
        send({.url = net::with_query(in_namespace("/api/v1", request) + "/pods", of_job(call)),
              .deadline = deadline});
    copy_logs(call, request, array_member(pods.body, "items"), deadline);
  }

  std::string default_namespace_;
  /// Jobs whose logs are being copied, which a poll and a cancel might both set about.
  std::set<std::string> copying_;
};

Result<json::object> locate(const Connection& connection, const core::Errand& /*errand*/) {
  const auto site = find_site({connection["kubeconfig"], connection["context"]});
  const auto endpoint = site ? net::base_url(first_of({connection["endpoint"], site->server}))
                             : std::unexpected(site.error());
  if (!endpoint) {
    return std::unexpected(endpoint.error());
  }
  return json::object{
      {"endpoint", *endpoint},
      {"server", site->server},
      {"kubeconfig", site->choice.kubeconfig},
      {"context", site->choice.context},
      {"namespace", first_of({connection["namespace"], site->default_namespace, "default"})}};
}

}  // namespace

const Vendor vendor{"kubernetes", "kubeconfig context namespace", has_usual_settings};
const Driver driver{"kubernetes", &vendor, usage, locate, open_remote<Kubernetes, driver>,
                    "namespace"};

}  // namespace moorage::drivers::kubernetes
