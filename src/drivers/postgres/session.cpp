#include "drivers/postgres/session.hpp"

#include <algorithm>

#include <libpq-fe.h>

#include "base/text.hpp"

namespace moorage::drivers::postgres {
namespace {

using Reply = std::unique_ptr<PGresult, decltype(&PQclear)>;

Settings adopt(PQconninfoOption* options) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owned(options, PQconninfoFree);
  Settings settings;
  for (; options != nullptr && options->keyword != nullptr; ++options) {
    if (options->val != nullptr) {
      settings[options->keyword] = options->val;
    }
  }
  return settings;
}

void take_row(const PGresult* reply, Progress& progress) {
  progress.row.clear();
  for (int column = 0; PQntuples(reply) > 0 && column < PQnfields(reply); ++column) {
    std::string value = PQgetvalue(reply, 0, column);
    constexpr Oid boolean = 16;
    if (PQftype(reply, column) == boolean && !value.empty()) {
      value = value == "t" ? "true" : "false";
    }
    progress.row.emplace_back(PQfname(reply, column), std::move(value));
  }
}

/// COPY would wait for data that nobody is going to send, or read.
void refuse_copy(PGconn* connection, ExecStatusType status) {
  if (status == PGRES_COPY_IN) {
    PQputCopyEnd(connection, "moorage has no data to send");
  }
  for (char* data = nullptr; status != PGRES_COPY_IN && PQgetCopyData(connection, &data, 0) > 0;) {
    PQfreemem(data);
  }
}

}  // namespace

Result<Settings> parse_settings(const std::string& text) {
  PQconninfoOption* options = PQconninfoParse(text.c_str(), nullptr);
  if (options == nullptr) {
    return fail(
        "the connection's `endpoint` is neither a postgresql:// URL, with any % or @ in its "
        "password percent-encoded, nor settings such as `host=db dbname=etl`");
  }
  return adopt(options);
}

Settings usual_settings() { return adopt(PQconndefaults()); }

Session::Session(pg_conn* connection) : connection_(connection, PQfinish) {}

Result<Session> Session::open(Settings settings) {
  settings["client_encoding"] = "UTF8";
  // Without these, a server that vanishes is waited for through two hours.
  settings.try_emplace("keepalives_idle", "30");
  settings.try_emplace("keepalives_interval", "10");

  // As text, since only there does an empty value mean "none" and not "see the environment".
  std::string text;
  for (const auto& [name, value] : settings) {
    text += name + "='";
    for (const char c : value) {
      text.append(c == '\'' || c == '\\' ? 1 : 0, '\\').push_back(c);
    }
    text += "' ";
  }
  Session session(PQconnectdb(text.c_str()));
  if (!session.is_connected()) {
    return fail("{}", trim(PQerrorMessage(session.connection_.get())));
  }
  return session;
}

Result<> Session::execute(const std::string& sql, const Values& parameters, Progress& progress) {
  PGconn* connection = connection_.get();
  std::vector<const char*> values;
  std::ranges::transform(parameters, std::back_inserter(values),
                         [](const auto& value) { return value ? value->c_str() : nullptr; });
  const int is_sent =
      values.empty() ? PQsendQuery(connection, sql.c_str())
                     : PQsendQueryParams(connection, sql.c_str(), static_cast<int>(values.size()),
                                         nullptr, values.data(), nullptr, nullptr, 0);
  if (is_sent == 0) {
    return fail("{}", trim(PQerrorMessage(connection)));
  }
  PQsetSingleRowMode(connection);
  Result<> outcome;
  for (bool has_row = false; const Reply reply{PQgetResult(connection), PQclear};) {
    const ExecStatusType status = PQresultStatus(reply.get());
    if ((status == PGRES_SINGLE_TUPLE || status == PGRES_TUPLES_OK) && !has_row) {
      take_row(reply.get(), progress);
    }
    has_row = status == PGRES_SINGLE_TUPLE;
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
      progress.rows_affected = PQcmdTuples(reply.get());
      progress.has_committed |= std::string_view(PQcmdStatus(reply.get())) == "COMMIT";
    } else if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
      refuse_copy(connection, status);
      outcome = fail("COPY to or from the client is not supported; use psql in a `run` task");
    } else if (status == PGRES_FATAL_ERROR && outcome) {
      const char* code = PQresultErrorField(reply.get(), PG_DIAG_SQLSTATE);
      progress.error_code = code != nullptr ? code : "";
      outcome = fail("{}", trim(PQresultErrorMessage(reply.get())));
    }
  }
  return outcome;
}

Result<std::vector<std::string>> Session::ask(const std::string& sql, const Values& parameters) {
  Progress progress;
  if (const auto done = execute(sql, parameters, progress); !done) {
    return std::unexpected(done.error());
  }
  std::vector<std::string> values;
  values.reserve(progress.row.size());
  for (auto& [name, value] : progress.row) {
    values.push_back(std::move(value));
  }
  return values;
}

bool Session::is_connected() const { return PQstatus(connection_.get()) == CONNECTION_OK; }

bool Session::is_in_transaction() const {
  return PQtransactionStatus(connection_.get()) != PQTRANS_IDLE;
}

}  // namespace moorage::drivers::postgres
