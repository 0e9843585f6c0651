// A job's id is its key, and its handle is where it is.

#include "drivers/gcp/bigquery_request.hpp"
#include "drivers/gcp/gcp_service.hpp"

namespace moorage::drivers::gcp {
namespace {

constexpr Facts service_facts{.terms = {.guard = core::Guard::own_id,
                                        .can_fence = true,
                                        .retention = 24h * 180,
                                        .longest_poll = 5s},
                              .submit = {100},
                              .poll = {100},
                              .find = {100},
                              .cancel = {100},
                              .results = {100}};
constexpr std::string_view tombstone_label = "moorage-tombstone";
/// The handle of a job that we know of only because its id is taken.
constexpr std::string_view unseen = "unseen";
/// A get can miss such a job for some minutes.
constexpr Duration longest_unseen = 5min;

std::string handle_for(std::string_view location) { return fmt::format("in {}", location); }

std::string location_of(std::string_view handle, const Place& place) {
  return first_of({handle.starts_with("in ") ? handle.substr(3) : "", place.location});
}

Sighting read_job(const json::value& job) {
  Sighting sighting{.handle = handle_for(text_at(job, "/jobReference/location")),
                    .remote_id = one_line(text_at(job, "/jobReference/jobId")),
                    .detail = first_of({text_at(job, "/status/state"), text_at(job, "/state")})};
  const json::value& error = value_at(job, "/status/errorResult");
  if (object_at(job, "/configuration/labels").contains(tombstone_label)) {
    return {sighting.handle, "", JobState::abandoned, "never started"};
  }
  if (sighting.detail != "DONE") {
    return sighting;
  }
  sighting.state = JobState::succeeded;
  if (error.is_object()) {
    sighting.detail = joined_reasons({text_at(error, "/reason"), text_at(error, "/message")});
    const bool was_stopped =
        text_at(error, "/reason") == "stopped" && !speaks_of_timeout(sighting.detail);
    sighting.state = was_stopped ? JobState::cancelled : JobState::failed;
  }
  copy_values(sighting.usage, member(job, "statistics"),
              {{"slot_ms", "/totalSlotMs"},
               {"bytes_processed", "/totalBytesProcessed"},
               {"bytes_processed", "/query/totalBytesProcessed"},
               {"bytes_billed", "/query/totalBytesBilled"}});
  copy_values(sighting.outputs, member(job, "statistics"),
              {{"rows_affected", "/query/numDmlAffectedRows"},
               {"rows_affected", "/load/outputRows"},
               {"rows_affected", "/copy/copiedRows"}});
  return sighting;
}

/// A cell as plain JSON: BigQuery wraps each value in `v`, and each record in `f`.
json::value unwrap(const json::value& value, const json::value& field, bool may_repeat = true) {
  if (value.is_array() && may_repeat) {
    json::array items;
    for (const json::value& item : value.get_array()) {
      items.push_back(unwrap(member(item, "v"), field, false));
    }
    return items;
  }
  if (value.is_object()) {
    json::object record;
    for (std::size_t index = 0; const json::value& inner : array_member(field, "fields")) {
      record[text_at(inner, "/name")] =
          unwrap(value_at(value, fmt::format("/f/{}/v", index++)), inner);
    }
    return record;
  }
  const auto microseconds = text_at(field, "/type") == "TIMESTAMP"
                                ? parse_number<std::int64_t>(plain_text(value))
                                : std::nullopt;
  return microseconds
             ? json::value(format_time(
                   Time(std::chrono::floor<Duration>(std::chrono::microseconds(*microseconds)))))
             : value;
}

class BigQuery final : public GcpService {
 public:
  explicit BigQuery(const Link& link) : GcpService(link, service_facts) {}

  Answer submit(const Call& call, json::object request) override {
    auto configuration = bigquery_configuration(request);
    if (!configuration) {
      return Answer::refused(configuration.error().message);
    }
    if (call.timeout) {
      configuration->emplace("jobTimeoutMs", std::to_string(call.timeout->count()));
    }
    return insert(call, place(request), *configuration, call.deadline);
  }

  // Without its location a get sees only some regions, where a listing sees them all.
  Answer find(const Call& call, const json::value& request) override {
    if (!call.page.empty()) {
      return Remote::find(call, request);
    }
    const Reply reply = get_job(call, place(request));
    if (reply.is_absent && place(request).location.empty()) {
      wait_turn(core::Verb::find);
      return Remote::find(call, request);
    }
    const Sighting sighting = read_job(reply.body);
    return sighting.detail.empty() ? reply.absent_or_failure()
                                   : Answer::seen({sighting.handle, call.key});
  }

  Answer poll(const Call& call, const json::value& request) override {
    const Reply reply = get_job(call, place(request));
    Sighting sighting = read_job(reply.body);
    if (sighting.detail.empty()) {
      const bool may_appear = reply.is_absent && call.handle == unseen &&
                              current_time() < call.deadline + longest_unseen;
      return may_appear
                 ? Answer::try_later("BigQuery has the job's id, but does not show the job yet")
                 : reply.absent_or_failure();
    }
    if (sighting.state != JobState::succeeded ||
        !is_among(text_at(reply.body, "/statistics/query/statementType"), "SELECT SCRIPT")) {
      return Answer::seen(std::move(sighting));
    }
    wait_turn_for_results();
    const Reply result = get(fmt::format("{}/queries/{}", project_path(place(request)), call.key),
                             {{"location", location_of(sighting.handle, place(request))},
                              {"maxResults", "1"},
                              {"formatOptions.useInt64Timestamp", "true"}});
    const json::value row = unwrap(value_at(result.body, "/rows/0"), member(result.body, "schema"));
    for (const auto& column : object_at(row, "")) {
      sighting.outputs[column.key()] = text_at(column.value(), "");
    }
    return result.with_results(std::move(sighting));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    const Place where = place(request);
    if (call.handle.empty()) {
      return fence(call, where);
    }
    const std::string path = fmt::format("{}/jobs/{}/cancel", project_path(where), call.key);
    return send({.method = "POST",
                 .url = net::with_query(path, {{"location", location_of(call.handle, where)}})})
        .receipt();
  }

  Page<Listed> list(const Query& query) override {
    net::Parameters filter{
        {"maxResults", "1000"},
        {"pageToken", query.page},
        {"projection", "minimal"},
        {"minCreationTime",
         query.since == Time{} ? "" : std::to_string(query.since.time_since_epoch().count())}};
    if (query.live_only) {
      net::add_each(filter, "stateFilter", "pending running");
      filter.emplace_back("allUsers", "true");
    }
    const Reply reply = get(project_path(place(query.place)) + "/jobs", filter);
    return whole(
        reply.page<Listed>({"/jobs", "/nextPageToken", "etag kind nextPageToken unreachable"},
                           [](const json::value& job) {
                             return Listed{text_at(job, "/jobReference/jobId"), read_job(job)};
                           }),
        array_member(reply.body, "unreachable"));
  }

 private:
  [[nodiscard]] std::string project_path(const Place& place) const {
    return fmt::format("{}/bigquery/v2/projects/{}",
                       unless_endpoint("https://bigquery.googleapis.com"),
                       url_encode(place.project));
  }

  Reply get_job(const Call& call, const Place& place) {
    return get(fmt::format("{}/jobs/{}", project_path(place), call.key),
               {{"location", location_of(call.handle, place)}});
  }

  Answer insert(const Call& call, const Place& place, const json::object& configuration,
                Time deadline) {
    if (const auto lack = lack_of(place, "")) {
      return *lack;
    }
    json::object reference{{"projectId", place.project}, {"jobId", call.key}};
    if (!place.location.empty()) {
      reference["location"] = place.location;
    }
    const Reply reply = send_json(
        "POST", project_path(place) + "/jobs",
        json::object{{"jobReference", reference}, {"configuration", configuration}}, deadline);
    // A missing table can be a 409 too, but only a repeat can clash with our own id.
    if (reply.status == 409 && (call.sends > 1 || deadline == Time{}) && !place.location.empty()) {
      return Answer::seen({.handle = std::string(unseen), .remote_id = call.key});
    }
    if (reply.status == 409 && call.sends > 1) {
      return Answer::in_doubt(reply.failure().message);
    }
    Sighting sighting = read_job(reply.body);
    if (sighting.detail.empty()) {
      return reply.failure();
    }
    // A dry run leaves no job to poll. Any other success has a row to read first.
    const bool is_dry = member(configuration, "dryRun") == true;
    return Answer::seen(is_dry || sighting.state != JobState::succeeded
                            ? std::move(sighting)
                            : Sighting{sighting.handle, call.key});
  }

  // An id is taken only within one location.
  Answer fence(const Call& call, const Place& place) {
    if (place.location.empty()) {
      return {.kind = Answer::Kind::received};
    }
    const json::object configuration{
        {"query", json::object{{"query", "SELECT 1"}, {"useLegacySql", false}}},
        {"labels", json::object{{tombstone_label, "true"}}}};
    Answer answer = insert(call, place, configuration, {});
    return !answer.sightings.empty() && answer.sightings.front().handle != unseen
               ? Answer{.kind = Answer::Kind::fenced}
               : answer;
  }
};

Result<json::object> locate_api(const Connection& connection, const core::Errand& /*errand*/) {
  return locate("bigquery", connection);
}

std::string console(const json::value& target, const json::value& request, const core::Job& job) {
  const Place place(target, request);
  return console_page("bigquery", {{"project", place.project}}) +
         fmt::format("&ws=!1m5!1m4!1m3!1s{}!2s{}!3s{}", url_encode(place.project), job.key,
                     url_encode(location_of(job.handle, place)));
}

}  // namespace

const Driver bigquery{
    "gcp/bigquery",       &vendor, bigquery_usage, locate_api, open_remote<BigQuery, bigquery>,
    "projectId location", console};

}  // namespace moorage::drivers::gcp
