#include "drivers/postgres/client.hpp"

#include <algorithm>
#include <thread>

#include <fcntl.h>
#include <unistd.h>
#include <boost/algorithm/string/replace.hpp>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "drivers/postgres/postgres.hpp"
#include "drivers/postgres/session.hpp"
#include "drivers/process/outputs.hpp"

namespace moorage::drivers::postgres {
namespace {

constexpr std::size_t largest_order = std::size_t{256} << 20;
constexpr Duration backend_patience = 1s;

/// Statistics are reset by a crash and not copied to a standby. So while this stays the same, no
/// transaction id has been given out twice.
constexpr std::string_view era = "(SELECT extract(epoch FROM stats_reset) FROM pg_stat_bgwriter)";

constexpr std::string_view left_adrift =
    "its SQL may have committed by itself, and may not have finished";

Result<Session> connect(const json::value& order, const std::string& name) {
  Settings settings;
  for (const auto& entry : object_at(order, "/settings")) {
    settings[entry.key()] = plain_text(entry.value());
  }
  settings["application_name"] = name;
  return Session::open(std::move(settings));
}

/// The same on a standby, and on no other server. Empty if we may not know.
std::string identity_of(Session& session) {
  const auto row = session.ask("SELECT system_identifier FROM pg_control_system()");
  return row && !row->empty() ? row->front() : "";
}

// ---- Running the statement

/// As a task would, so that the shim masks them.
void write_outputs(const std::vector<std::pair<std::string, std::string>>& outputs) {
  const std::string end = random_token(16);
  std::string text;
  for (auto [name, value] : outputs) {
    std::ranges::replace_if(
        name, [](char c) { return std::string_view("=<#\r\n").contains(c); }, '_');
    const std::string entry =
        fmt::format("{0}<<{1}\n{2}\n{1}\n", first_of({trim(name), "_"}), end, value);
    if (text.size() + entry.size() <= process::largest_outputs / 2) {
      text += entry;
    } else {
      write_all(STDERR_FILENO,
                fmt::format("moorage: the column `{}` is too large to be an output\n", name));
    }
  }
  std::ignore = write_file(setting("MOORAGE_OUTPUT"), text);
}

/// With no regard for quotes or comments: a word that is mistaken for a statement costs only a
/// doubt.
std::string words_of(const std::string& sql) {
  std::string words = " ";
  for (const char c : lower_case(sql)) {
    const bool is_part = is_ascii_alnum(c) || c == '_' || c == '$' || c == '\'';
    words.append(is_part || words.back() != ' ' ? 1 : 0, is_part ? c : ' ');
  }
  return words + " ";
}

/// What followed such a statement could commit, while our transaction read as rolled back.
bool may_roll_back(const std::string& sql) {
  const std::string words = boost::replace_all_copy(words_of(sql), " rollback to ", " ");
  return words.contains(" rollback ") || words.contains(" abort ");
}

/// Outside a transaction these can commit, and say nothing of it.
bool may_commit_unseen(const std::string& sql) {
  const std::string words = words_of(sql);
  return std::ranges::any_of(Words{" call ", " do $", " do '", " do language "},
                             [&](auto start) { return words.contains(start); });
}

class Statement {
 public:
  Statement(const json::value& order, Session& session)
      : order_(order),
        request_(member(order, "request")),
        session_(session),
        is_transaction_(member(request_, "transaction") != false) {}

  Result<> run() {
    Values parameters;
    for (const json::value& value : array_member(request_, "parameters")) {
      parameters.push_back(value.is_null() ? std::nullopt : std::optional(plain_text(value)));
    }
    Result<> done = begin();
    done = done ? session_.execute(text_member(request_, "sql"), parameters, progress_) : done;
    if (!done) {
      done.error().message += progress_.error_code == "25001" && is_transaction_
                                  ? "; give the task `transaction: false`"
                                  : "";
      return done;
    }
    if (!is_transaction_ && session_.is_in_transaction()) {
      return fail("the SQL began a transaction and did not commit it");
    }
    progress_.row.emplace(progress_.row.begin(), "rows_affected",
                          first_of({progress_.rows_affected, "0"}));
    write_outputs(progress_.row);
    if (!session_.is_in_transaction()) {
      std::ignore = mark("finished");
      return {};
    }
    // If the SQL ended our transaction and began another, the note cannot speak for that one.
    done = mark(has_left_transaction() ? "adrift" : "committing");
    return done ? session_.execute("COMMIT", {}, progress_) : done;
  }

  /// After `run` has failed.
  ClientExit give_up(const Error& error) {
    // Running it again would repeat the part that stands.
    if (progress_.has_committed ||
        (!is_transaction_ && may_commit_unseen(text_member(request_, "sql")))) {
      std::ignore = mark("adrift");
      return ClientExit::cut_off;
    }
    if (!session_.ask(session_.is_in_transaction() ? "ROLLBACK" : "SELECT 1")) {
      return ClientExit::cut_off;
    }
    return progress_.error_code == "57014" && error.message.contains("user request")
               ? ClientExit::cancelled
               : ClientExit::failed;
  }

 private:
  Result<> begin() {
    const std::string server = identity_of(session_);
    std::string sql = is_transaction_ ? "BEGIN" : "";
    if (const std::string isolation = text_member(request_, "isolation"); !isolation.empty()) {
      sql += fmt::format("; SET {} ISOLATION LEVEL {}",
                         is_transaction_ ? "TRANSACTION" : "SESSION CHARACTERISTICS AS TRANSACTION",
                         isolation);
    }
    if (const std::string timeout = text_at(order_, "/timeout_ms"); !timeout.empty()) {
      sql += fmt::format("; SET {} statement_timeout = {}", is_transaction_ ? "LOCAL" : "SESSION",
                         timeout);
    }
    sql += fmt::format(
        "; SELECT pid, extract(epoch FROM backend_start), {}, CASE WHEN {} AND NOT "
        "pg_is_in_recovery() THEN pg_current_xact_id() END FROM "
        "pg_stat_get_activity(pg_backend_pid())",
        era, is_transaction_);
    const auto row = session_.ask(sql);
    if (!row || row->size() != 4) {
      return row ? fail("the server does not show our own backend") : std::unexpected(row.error());
    }
    note_ = {{"server", server},  {"pid", row->at(0)}, {"backend_start", row->at(1)},
             {"era", row->at(2)}, {"xid", row->at(3)}, {"is_transaction", is_transaction_}};
    return mark(may_roll_back(text_member(request_, "sql")) ? "adrift" : "sent");
  }

  bool has_left_transaction() {
    return session_.ask("SELECT pg_current_xact_id_if_assigned()") !=
           std::vector{text_member(note_, "xid")};
  }

  Result<> mark(const char* stage) {
    note_["stage"] = stage;
    return replace_file(text_member(order_, "note"), json::serialize(note_));
  }

  const json::value& order_;
  const json::value& request_;
  Session& session_;
  bool is_transaction_;
  json::object note_;
  Progress progress_;
};

ClientExit run(const json::value& order) {
  const auto report = [](const Error& error, ClientExit exit) {
    write_all(STDERR_FILENO, error.message + "\n");
    // What the statement gave may stand yet, so the error is only added.
    write_all(open_file(setting("MOORAGE_OUTPUT"), O_WRONLY | O_CREAT | O_APPEND).get(),
              fmt::format("{0}<<{1}\n{2}\n{1}\n", error_output, random_token(16),
                          first_bytes(error.message, 65536)));
    return exit;
  };
  auto session = connect(order, text_member(order, "key"));
  if (!session) {
    return report(session.error(), ClientExit::failed);
  }
  Statement statement(order, *session);
  const Result<> done = statement.run();
  return done ? ClientExit::succeeded : report(done.error(), statement.give_up(done.error()));
}

// ---- Finding out afterwards

json::object verdict(Fate fate, std::string_view detail) {
  return {{"fate", name_of(fate)}, {"detail", detail}};
}

/// True once it has gone. Pids are reused, so it is known and signalled in one statement.
Result<bool> end_backend(Session& session, const std::string& key, const json::value& note) {
  const Time deadline = current_time() + backend_patience;
  for (;; std::this_thread::sleep_for(10ms)) {
    const auto left = session.ask(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
        "WHERE application_name = $1 OR (pid::text = $2 AND extract(epoch FROM "
        "backend_start)::text = $3)",
        {key, text_at(note, "/pid"), text_at(note, "/backend_start")});
    if (!left || left->at(0) == "0" || current_time() >= deadline) {
      return left ? Result<bool>(left->at(0) == "0") : std::unexpected(left.error());
    }
  }
}

Result<json::object> fate_of_transaction(Session& session, const json::value& note) {
  // An id that a crash has lost may not have been given out since, and asking about it is an error.
  const auto row = session.ask(fmt::format("SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' "
                                           "WHEN {0}::text <> $2 AND $1::xid8 >= "
                                           "pg_snapshot_xmax(pg_current_snapshot()) THEN 'aborted' "
                                           "ELSE pg_xact_status($1::xid8) END, {0}",
                                           era),
                               {text_at(note, "/xid"), text_at(note, "/era")});
  if (!row) {
    return std::unexpected(row.error());
  }
  const std::string& status = row->at(0);
  if (status == "aborted") {
    return verdict(Fate::rolled_back, "its transaction was rolled back");
  }
  if (status == "standby") {
    return verdict(
        Fate::unknown,
        "the server that answers is a standby, which may not have heard of its transaction");
  }
  if (status != "committed") {
    return verdict(Fate::unknown,
                   fmt::format("its backend is gone, but its transaction {} is {}",
                               text_at(note, "/xid"), first_of({status, "too old to look up"})));
  }
  if (row->at(1) != text_at(note, "/era")) {
    return verdict(Fate::unknown,
                   fmt::format("the transaction {} committed, but the server has crashed or failed "
                               "over since, so that may have been another",
                               text_at(note, "/xid")));
  }
  return text_at(note, "/stage") == "committing"
             ? verdict(Fate::committed, "its transaction was committed")
             : verdict(Fate::stopped, left_adrift);
}

Result<json::object> inquire(Session& session, const json::value& order) {
  const json::value& note = member(order, "note");
  if (!note.is_null() && identity_of(session) != text_at(note, "/server")) {
    return verdict(Fate::unknown, "the server that answers is not the one that it was sent to");
  }
  const auto is_gone = end_backend(session, text_member(order, "key"), note);
  if (!is_gone || !*is_gone) {
    return is_gone ? Result<json::object>(verdict(Fate::running, "its backend has yet to end"))
                   : std::unexpected(is_gone.error());
  }
  if (text_at(note, "/stage") == "adrift") {
    return verdict(Fate::stopped, left_adrift);
  }
  if (member(note, "is_transaction") != true) {
    return verdict(Fate::stopped,
                   "it ran outside a transaction, so there is no telling how far it got");
  }
  return text_at(note, "/xid").empty() ? verdict(Fate::rolled_back, "it ran on a standby")
                                       : fate_of_transaction(session, note);
}

Result<json::object> answer(const json::value& order) {
  auto session = connect(order, "moorage");
  if (!session) {
    return std::unexpected(session.error());
  }
  const std::string verb = text_member(order, "verb");
  if (verb == "inquire") {
    return inquire(*session, order);
  }
  const auto row =
      verb == "identify"
          ? session->ask(
                "SELECT format('%s, in the database %s', current_user, current_database())")
          : session->ask(
                "SELECT string_agg(DISTINCT application_name, ' ') FROM pg_stat_activity WHERE "
                "starts_with(application_name, $1)",
                {text_member(order, "key")});
  return row ? Result<json::object>({{"text", row->at(0)}}) : std::unexpected(row.error());
}

}  // namespace

int be_client() {
  const json::value order = stored_object(read_file("/dev/stdin", largest_order).value_or(""));
  if (text_member(order, "verb") == "run") {
    return std::to_underlying(run(order));
  }
  const auto answered = answer(order);
  write_all(
      STDOUT_FILENO,
      json::serialize(answered ? *answered : json::object{{"error", answered.error().message}}));
  return 0;
}

}  // namespace moorage::drivers::postgres
