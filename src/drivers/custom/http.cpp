// Any service, as four requests and pointers into their replies.

#include <algorithm>

#include "drivers/custom/declared.hpp"
#include "drivers/web_remote.hpp"

namespace moorage::drivers::custom {
namespace {

constexpr std::array verbs{"submit", "find", "poll", "cancel"};

flow::Usage usage() {
  const Shape address = Shape::code(R"(pass it as `query: {{{name}: "{expression}"}}`)");
  const flow::Fields call =
      fields("method") + fields("path", address) + text_maps("query headers") + unchecked("body");
  const Shape names = Shape::list(Shape::text());
  return {
      .request = Shape::closed(
          common_fields() + fields("url", address) + text_maps("headers") +
          required("submit", Shape::closed(call + fields("id") + text_maps("outputs"))) +
          fields("find", Shape::closed(call + fields("items key id next_page page_parameter"))) +
          fields("poll",
                 Shape::closed(call + required("state") + required("succeeded failed", names) +
                               fields("cancelled", names) + fields("detail logs") +
                               text_maps("outputs usage"))) +
          fields("cancel", Shape::closed(call))),
      .sees_job = true};
}

// A cancel that cannot be sent must not be found out only at the kill.
Result<> check_verb(const json::value& verb) {
  if (const std::string method = text_member(verb, "method");
      !is_among(upper_case(first_of({method, "GET"})), "GET POST PUT PATCH DELETE")) {
    return fail("`{}` is not a method that moorage sends", one_line(method));
  }
  if (text_member(verb, "path").contains(' ')) {
    return fail("a `path` cannot hold a space; write %20");
  }
  for (const auto& header : object_at(verb, "/headers")) {
    if (const auto line =
            net::header_line(header.key(), plain_text(filled(header.value(), "key", "id")));
        !line) {
      return std::unexpected(line.error());
    }
  }
  json::object pointers = object_at(verb, "/outputs");
  pointers.insert(object_at(verb, "/usage").begin(), object_at(verb, "/usage").end());
  for (const char* name : {"id", "items", "key", "next_page", "state", "detail", "logs"}) {
    pointers.emplace(name, text_member(verb, name));
  }
  for (const auto& entry : pointers) {
    if (const std::string pointer = plain_text(entry.value());
        !pointer.empty() && !pointer.starts_with('/')) {
      std::string likely = pointer.substr(pointer.starts_with("$.") ? 2 : 0);
      std::ranges::replace(likely, '.', '/');
      return fail("`{}` is a JSON Pointer, so write `/{}`", entry.key(), one_line(likely));
    }
  }
  return {};
}

/// A search that is wrong would take another job for ours, or miss ours and start it twice.
Result<> check_search(const json::value& request) {
  const json::value& find = member(request, "find");
  const auto has = [&](std::string_view field) { return !member(find, field).is_null(); };
  if (!mentions(member(request, "submit"), "key") && !mentions(member(request, "headers"), "key")) {
    return fail("`submit` must carry `${{{{ job.key }}}}`, or there is nothing to know its job by");
  }
  if (mentions(find, "id") || mentions(member(request, "submit"), "id")) {
    return fail("`submit` and `find` cannot use `job.id`, which is what they are to learn");
  }
  if (has("items") ? !has("key") : !find.is_null() && !has("key") && !mentions(find, "key")) {
    return fail("`find` needs `key`, which points to the text that holds the job's key");
  }
  if (!find.is_null() && has("id") != !value_at(request, "/submit/id").is_null()) {
    return fail("give `id` to both `submit` and `find`, or to neither");
  }
  if (has("next_page") != has("page_parameter")) {
    return fail("`next_page` and `page_parameter` go together");
  }
  return {};
}

Result<json::object> locate(const Connection& connection, const core::Errand& errand) {
  const json::value request = stored_object(errand.request);
  auto target =
      declare(request, member(request, "find").is_null() ? core::Guard::none : core::Guard::marker);
  if (!target) {
    return target;
  }
  const std::string guard = text_member(*target, "guard");
  Result<> checked = guard == "none" ? Result<>() : check_search(request);
  if (is_among(guard, "marker own_id") && member(request, "find").is_null()) {
    checked = fail("the guard `{}` needs a `find`", guard);
  }
  for (const char* verb : verbs) {
    checked = checked ? check_verb(member(request, verb)) : checked;
  }
  // A `url` stays in the request, as it may hold a secret.
  const std::string url = text_member(request, "url");
  const auto endpoint =
      url.contains('\0') ? url : net::base_url(first_of({url, connection["endpoint"]}));
  if (url.empty() && connection["endpoint"].empty()) {
    return fail("give `url`, or a connection with an `endpoint`");
  }
  if (!checked || !endpoint) {
    return std::unexpected(checked ? endpoint.error() : checked.error());
  }
  (*target)["endpoint"] = url.empty() ? *endpoint : "";
  // So that a host that hangs holds up no calls to another.
  const std::string_view rest = std::string_view(url).substr(std::min(url.find("//"), url.size()));
  (*target)["host"] = url.contains('\0') ? "" : rest.substr(0, rest.find_first_of("/?", 2));
  return target;
}

core::Outputs values_in(const json::value& reply, const json::object& pointers) {
  core::Outputs values;
  for (const auto& entry : pointers) {
    if (const json::value& value = value_at(reply, plain_text(entry.value())); !value.is_null()) {
      values[entry.key()] = plain_text(value);
    }
  }
  return values;
}

/// The text in `reply` that the field of `verb` points to; empty if there is no such field.
std::string pointed(const json::value& reply, const json::value& verb, std::string_view field) {
  return member(verb, field).is_null() ? "" : text_at(reply, text_member(verb, field));
}

class Http final : public WebRemote {
 public:
  explicit Http(const Link& link) : WebRemote(link, declared_facts(link.target), nullptr) {}

  Answer submit(const Call& call, json::object given) override {
    const json::value request = std::move(given);
    const json::value& verb = member(request, "submit");
    const Reply reply = make(call, request, "submit", call.deadline);
    if (reply.status == 409 && facts().terms.guard == core::Guard::own_id) {
      return Answer::in_doubt(reply.failure().message);
    }
    Answer answer = member(verb, "id").is_null() ? Answer::seen({call.key, call.key})
                                                 : reply.accepted(text_member(verb, "id"));
    if (!reply.is_success() || answer.is_trouble()) {
      return reply.failure();
    }
    if (member(request, "poll").is_null()) {
      Sighting& sighting = answer.sightings.front();
      sighting.state = JobState::succeeded;
      sighting.outputs = values_in(reply.body, object_at(verb, "/outputs"));
    }
    return answer;
  }

  Answer find(const Call& call, const json::value& request) override {
    const json::value& verb = member(request, "find");
    if (verb.is_null()) {
      return Answer::refused("the task has no `find`");
    }
    const Reply reply = make(call, request, "find");
    const auto read = [&](const json::value& item) {
      const std::string id = member(verb, "id").is_null() ? call.key : pointed(item, verb, "id");
      const bool is_ours =
          member(verb, "key").is_null() || pointed(item, verb, "key").contains(call.key);
      return Listed{is_ours ? call.key : "", {id, one_line(id)}};
    };
    const bool is_list = !member(verb, "items").is_null();
    const std::string items = text_member(verb, "items");
    const std::string next = text_member(verb, "next_page");
    if (!is_list && (!reply.body.is_object() || reply.body.get_object().empty())) {
      return reply.absent_or_failure();
    }
    Answer answer = found_in(is_list ? reply.page<Listed>({items, next}, read)
                                     : Page<Listed>{.items = {read(reply.body)}},
                             call.key);
    // An empty search starts the job again, so it must not come of a pointer that is wrong.
    const json::array& all = array_at(reply.body, items);
    const bool points_nowhere =
        !all.empty() && std::ranges::all_of(all, [&](const json::value& item) {
          return value_at(item, text_member(verb, "key")).is_null();
        });
    if (answer.kind == Answer::Kind::absent &&
        (!is_list || points_nowhere || json::serialize(all).contains(call.key))) {
      return Answer::refused(fmt::format(
          "`find` does not fit the reply, as its `key`, {}, does not lead to the job's: `{}`",
          text_member(verb, "key"), reply.text));
    }
    return answer;
  }

  Answer poll(const Call& call, const json::value& request) override {
    const json::value& verb = member(request, "poll");
    Sighting sighting{call.handle, call.remote_id, JobState::succeeded};
    if (verb.is_null()) {
      return Answer::seen(std::move(sighting));
    }
    const Reply reply = make(call, request, "poll");
    const std::string state = pointed(reply.body, verb, "state");
    if (state.empty()) {
      return reply.absent_or_failure();
    }
    sighting.state = JobState::active;
    for (const JobState end : {JobState::succeeded, JobState::failed, JobState::cancelled}) {
      sighting.state = std::ranges::count(array_member(verb, name_of(end)), state, plain_text) > 0
                           ? end
                           : sighting.state;
    }
    sighting.detail = joined_reasons({state, pointed(reply.body, verb, "detail")});
    sighting.logs = pointed(reply.body, verb, "logs");
    sighting.outputs = values_in(reply.body, object_at(verb, "/outputs"));
    sighting.usage = values_in(reply.body, object_at(verb, "/usage"));
    return Answer::seen(std::move(sighting));
  }

  Answer cancel(const Call& call, const json::value& request) override {
    return member(request, "cancel").is_null()
               ? Answer::refused("the task has no `cancel`, so its job can only be waited for")
               : make(call, request, "cancel").receipt();
  }

 private:
  [[nodiscard]] Complaint read_complaint(const net::HttpResponse& response,
                                         const json::value& /*body*/) const override {
    // A page of HTML is likelier to be from a proxy than from the service.
    return {.is_absent = (response.status == 404 || response.status == 410) &&
                         !trim(response.body).starts_with('<')};
  }

  Reply make(const Call& call, const json::value& request, std::string_view name,
             Time deadline = {}) {
    const json::value verb = filled(member(request, name), call.key, call.handle);
    const auto address = [&](const json::value& part) {
      return text_at(filled(part, call.key, url_encode(call.handle)), "");
    };
    std::string url = address(member(request, "url"));
    const std::string path = address(member(member(request, name), "path"));
    url.resize(url.size() - (url.ends_with('/') && !path.empty() ? 1 : 0));
    url += path.empty() || path.starts_with('/') || path.starts_with('?') ? path : "/" + path;
    net::Parameters query;
    if (name == "find" && !call.page.empty()) {
      query.emplace_back(text_member(verb, "page_parameter"), call.page);
    }
    for (const auto& entry : object_at(verb, "/query")) {
      query.emplace_back(entry.key(), plain_text(entry.value()));
    }
    net::HttpRequest sent{
        .method = upper_case(first_of(
            {text_member(verb, "method"), is_among(name, "submit cancel") ? "POST" : "GET"})),
        .url = net::with_query(url, std::move(query), true),
        .deadline = deadline};
    std::map<std::string, std::string> headers{{"accept", "application/json"},
                                               {"content-type", "application/json"}};
    const json::value common = filled(member(request, "headers"), call.key, call.handle);
    for (const json::value* layer : {&common, &member(verb, "headers")}) {
      for (const auto& entry : object_at(*layer, "")) {
        headers[lower_case(entry.key())] = plain_text(entry.value());
      }
    }
    if (const json::value& body = member(verb, "body"); !body.is_null()) {
      sent.body =
          headers["content-type"].contains("json") ? json::serialize(body) : plain_text(body);
    }
    for (const auto& [header, value] : headers) {
      const auto line = net::header_line(header, value);
      if (!line) {
        return {.trouble = Answer::refused(line.error().message)};
      }
      sent.headers.push_back(*line);
    }

    return send(std::move(sent));
  }
};

}  // namespace

const Driver http{"http", nullptr, usage, locate, open_remote<Http, http>, "", console};

}  // namespace moorage::drivers::custom
