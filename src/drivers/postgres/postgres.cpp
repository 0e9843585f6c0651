// A statement is a local process, the client, and is watched as one. Only when the client ends
// without having seen the outcome is the server asked.

#include "drivers/postgres/postgres.hpp"

#include <algorithm>
#include <limits>

#include <unistd.h>

#include "drivers/postgres/client.hpp"
#include "drivers/postgres/session.hpp"
#include "drivers/process/order.hpp"
#include "drivers/remote.hpp"
#include "net/program.hpp"

namespace moorage::drivers::postgres {
namespace {

using core::Verb;
using Reply = std::function<void(Answer)>;

/// Whatever has become of the file that we were started from.
constexpr const char* own_program = "/proc/self/exe";
/// What a job keeps of the environment's settings, so that it is looked for where it was sent.
constexpr std::string_view pinned_settings = "host hostaddr port dbname user service";
constexpr std::string_view secret_settings = "password sslpassword";
constexpr std::array<std::string_view, 3> isolation_levels{"read committed", "repeatable read",
                                                           "serializable"};

flow::Usage usage() {
  const Shape sql = Shape::sql(R"(for a value, write $1 and add `parameters: ["{expression}"]`)");
  return {.request = Shape::closed(required("sql", sql) + unchecked("parameters") +
                                   fields("isolation") + flags("transaction")),
          .is_process = true};
}

Result<json::object> locate(const Connection& connection, const core::Errand& /*errand*/) {
  auto settings = parse_settings(connection["endpoint"]);
  if (!settings) {
    return std::unexpected(settings.error());
  }
  // A service's own settings come before the environment's, so none may be put over them.
  if (Settings usual = usual_settings(); !settings->contains("service")) {
    for (const auto name : split(pinned_settings, ' ')) {
      if (const std::string& value = usual[std::string(name)];
          !value.empty() || name != "service") {
        settings->try_emplace(std::string(name), value);
      }
    }
  }
  json::object kept;
  for (const auto& [name, value] : *settings) {
    if (!is_among(name, secret_settings)) {
      kept[name] = value;
    }
  }
  return json::object{{"settings", kept}};
}

std::optional<std::string> fault_in(const json::value& request) {
  const std::string isolation = lower_case(text_member(request, "isolation"));
  if (!isolation.empty() && std::ranges::count(isolation_levels, isolation) == 0) {
    return fmt::format("unknown isolation `{}`{}", isolation,
                       suggestion(isolation, isolation_levels));
  }
  const json::value& parameters = member(request, "parameters");
  return parameters.is_null() || parameters.is_array()
             ? std::nullopt
             : std::optional("`parameters` is a list, for $1, $2 and so on");
}

/// True if the client saw the outcome, which is then in `sighting`.
bool read_ending(Sighting& sighting) {
  const auto error = sighting.outputs.extract(std::string(error_output));
  const bool has_succeeded = sighting.state == JobState::succeeded;
  const auto exit =
      static_cast<ClientExit>(std::exchange(sighting.exit_code, std::nullopt).value_or(0));
  sighting.detail = error ? error.mapped() : sighting.detail;
  if (exit == ClientExit::failed || exit == ClientExit::cancelled) {
    sighting.state = exit == ClientExit::failed ? JobState::failed : JobState::cancelled;
    sighting.outputs.clear();
    return true;
  }
  return has_succeeded;
}

class Postgres final : public Service {
 public:
  explicit Postgres(const Link& link)
      : node_(link.node),
        terms_(node_.processes.terms()),
        settings_(object_at(link.target, "/settings")) {
    terms_.guard = core::Guard::transaction;
    terms_.settle = link.connection.settle.value_or(terms_.settle);
    terms_.request_timeout = link.connection.request_timeout.value_or(terms_.request_timeout);
    for (const Verb verb : core::all_verbs) {
      const auto& rate = link.connection.rate_limits[verb];
      limits_[verb] = rate ? net::RateLimit(*rate, *rate) : net::RateLimit();
    }
    // A password is for the server that the connection names today, which an old job's may not be.
    const Settings today = parse_settings(link.connection["endpoint"]).value_or(Settings{});
    const bool is_same_server = std::ranges::all_of(today, [&](const auto& entry) {
      return !is_among(entry.first, "host hostaddr port service") ||
             text_member(settings_, entry.first) == entry.second;
    });
    if (!usual_settings().contains("connect_timeout")) {
      settings_.emplace(
          "connect_timeout",
          std::to_string(std::chrono::ceil<std::chrono::seconds>(terms_.request_timeout).count()));
    }
    for (const auto& [name, value] : today) {
      if (is_same_server && is_among(name, secret_settings)) {
        settings_[name] = value;
      }
    }
  }

  [[nodiscard]] core::Terms terms() const override { return terms_; }
  net::RateLimit& rate_limit(Verb verb) override { return limits_[verb]; }
  std::string principal() override { return node_.processes.principal(); }

  void submit(Call call) override {
    const json::value request = stored_object(call.request);
    if (const auto fault = fault_in(request)) {
      call.reply(Answer::refused(*fault));
      return;
    }
    json::object order{{"verb", "run"},
                       {"key", call.key},
                       {"settings", settings_},
                       {"note", note_of(call)},
                       {"request", request}};
    if (call.timeout) {
      order["timeout_ms"] =
          std::min<std::int64_t>(call.timeout->count(), std::numeric_limits<int>::max());
    }
    node_.processes.submit(to_client(std::move(call), false, json::serialize(order)));
  }

  void find(Call call) override { node_.processes.find(to_client(std::move(call), false)); }

  void poll(std::vector<Call> calls) override {
    Call& call = calls.front();
    if (call.run_folder.empty()) {
      // From a sweep, which knows of the backend alone.
      node_.io.spawn([this, call] {
        call.reply(inquire(call, {call.handle, call.key, JobState::cancelled}, {}));
      });
    } else {
      node_.processes.poll({to_client(std::move(call), true)});
    }
  }

  // The poll that follows ends the backend.
  void cancel(Call call) override {
    if (call.run_folder.empty()) {
      call.reply({.kind = Answer::Kind::received});
    } else {
      node_.processes.cancel(to_client(std::move(call), false));
    }
  }

  Survey survey(const std::string& prefix, const std::vector<std::string>& /*places*/) override {
    const auto reply = ask({{"verb", "survey"}, {"key", prefix}});
    if (!reply) {
      return {.gaps = {{"{}", reply.error().message}}};
    }
    Survey survey{.was_reached = true};
    for (const std::string names = text_member(*reply, "text");
         const auto name : split(names, ' ')) {
      if (const std::string key(name); key.size() == key_length && key.starts_with(prefix)) {
        survey.strays.push_back({.job = {.key = key,
                                         .request = "{}",
                                         .handle = key,
                                         .remote_id = key,
                                         .detail = "a backend has this application_name"}});
      }
    }
    return survey;
  }

  Result<std::string> identify() override {
    const auto reply = ask({{"verb", "identify"}});
    return reply ? Result<std::string>(text_member(*reply, "text"))
                 : std::unexpected(reply.error());
  }

 private:
  [[nodiscard]] std::string note_of(const Call& call) const {
    return process::JobFiles{node_.home, call.run_folder, call.key}.named("transaction");
  }

  /// The same call about the client process, with its answers put in the statement's terms.
  Call to_client(Call call, bool is_poll, const std::string& order = "") {
    call.request = json::serialize(json::object{{"argv", json::array{own_program, client_command}},
                                                {"env", json::object()},
                                                {"folder", "/"},
                                                {"kill_grace_ms", 1000},
                                                {"input", order}});
    const Call about{.key = call.key, .cancels = call.cancels, .run_folder = call.run_folder};
    call.reply = [this, about, is_poll, reply = std::move(call.reply)](Answer answer) {
      translate(about, std::move(answer), is_poll, reply);
    };
    call.report = [this, about, reply = std::move(call.report)](Answer answer) {
      translate(about, std::move(answer), true, reply);
    };
    return call;
  }

  void translate(const Call& call, Answer answer, bool is_poll, const Reply& reply) {
    if (answer.sightings.empty()) {
      reply(std::move(answer));
      return;
    }
    Sighting& sighting = answer.sightings.front();
    sighting.remote_id = call.key;
    if (!is_final(sighting.state) || read_ending(sighting)) {
      reply(std::move(answer));
    } else if (!is_poll) {
      reply(Answer::seen({sighting.handle, call.key}));
    } else {
      node_.io.spawn([this, call, sighting, reply] { reply(judge(call, sighting)); });
    }
  }

  /// The client has gone, and did not see the outcome.
  Answer judge(const Call& call, Sighting ending) {
    if (call.cancels > 0) {
      ending.state = JobState::cancelled;
    }
    const std::string path = note_of(call);
    if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
      ending.detail = "nothing was sent to the server: " + ending.detail;
      return Answer::seen(std::move(ending));
    }
    const auto note = read_object(read_text(path), path);
    if (!note) {
      return {.kind = Answer::Kind::absent, .message = note.error().message};
    }
    if (text_member(*note, "stage") == "finished") {
      return Answer::seen(
          {ending.handle, call.key, JobState::succeeded, "", {}, std::move(ending.outputs)});
    }
    return inquire(call, std::move(ending), *note);
  }

  Answer inquire(const Call& call, Sighting ending, const json::value& note) {
    const auto reply = ask({{"verb", "inquire"}, {"key", call.key}, {"note", note}});
    if (!reply) {
      return {.kind = Answer::Kind::absent,
              .message = "its client has gone, and the server cannot be asked what became of it: " +
                         reply.error().message};
    }
    const Fate fate = from_name<Fate>(text_member(*reply, "fate")).value_or(Fate::unknown);
    const std::string detail = text_member(*reply, "detail");
    if (fate == Fate::unknown || (fate == Fate::stopped && ending.state != JobState::cancelled)) {
      return {.kind = Answer::Kind::absent, .message = joined_reasons({detail, ending.detail})};
    }
    if (fate == Fate::running || fate == Fate::committed) {
      ending.state = fate == Fate::running ? JobState::active : JobState::succeeded;
    }
    if (fate != Fate::committed) {
      ending.outputs.clear();
    }
    ending.detail = joined_reasons({detail, ending.state == JobState::failed ? ending.detail : ""});
    return Answer::seen(std::move(ending));
  }

  Result<json::value> ask(json::object order) {
    order["settings"] = settings_;
    auto reply = read_object(
        net::run_program(node_.io, {.arguments = {own_program, std::string(client_command)},
                                    .input = json::serialize(order),
                                    .deadline = current_time() + terms_.request_timeout + 5s}),
        "the client's answer");
    return reply && !member(*reply, "error").is_null()
               ? fail("{}", one_line(text_member(*reply, "error")))
               : std::move(reply);
  }

  const Facilities& node_;
  core::Terms terms_;
  json::object settings_;
  core::ByVerb<net::RateLimit> limits_;
};

}  // namespace

constexpr Vendor vendor{
    "postgres", "",
    [] {
      return !first_of({setting("PGHOST"), setting("PGSERVICE"), setting("PGDATABASE")}).empty();
    },
    [](const std::string& endpoint) {
      return endpoint.contains("postgres") ? !endpoint.starts_with("http")
                                           : !endpoint.contains("://") && endpoint.contains('=');
    }};
constexpr Driver driver{
    "postgres", &vendor, usage, locate,
    [](const Link& link) -> std::unique_ptr<Service> { return std::make_unique<Postgres>(link); }};

}  // namespace moorage::drivers::postgres
