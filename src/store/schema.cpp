#include "store/schema.hpp"

#include <array>

#include "base/system.hpp"

namespace moorage::store {
namespace {

constexpr std::int64_t application_id = 0x4D4F4F52;  // "MOOR"

// The format's version is the number of these that a store has had. Once one is released it never
// changes: add another. The fields of runs, tasks, jobs and events are described in
// core/records.hpp.
constexpr std::array migrations{R"sql(
CREATE TABLE installation (id TEXT NOT NULL) STRICT;

CREATE TABLE flows (version INTEGER PRIMARY KEY, path TEXT NOT NULL, text TEXT NOT NULL) STRICT;
CREATE INDEX flows_by_path ON flows (path);

CREATE TABLE runs (
  number INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE, flow TEXT NOT NULL, flow_path TEXT NOT NULL, params TEXT NOT NULL,
  folder TEXT NOT NULL, state TEXT NOT NULL, phase TEXT NOT NULL, cause TEXT NOT NULL,
  is_paused INTEGER NOT NULL, reason TEXT NOT NULL,
  created INTEGER NOT NULL, started INTEGER NOT NULL, ended INTEGER,
  version INTEGER NOT NULL REFERENCES flows,
  -- The node that last took the run, which may have died since. Each taking raises the epoch.
  owner TEXT, is_caretaken INTEGER NOT NULL DEFAULT 0, epoch INTEGER NOT NULL DEFAULT 1,
  is_denied INTEGER NOT NULL DEFAULT 0,
  -- What is left to do, so that nobody has to read a run to find out.
  has_work INTEGER NOT NULL DEFAULT 1, has_obligations INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX unsettled_runs ON runs (number) WHERE has_work OR has_obligations;

CREATE TABLE tasks (
  run INTEGER NOT NULL, position INTEGER NOT NULL,
  name TEXT NOT NULL, role TEXT NOT NULL, state TEXT NOT NULL, needs TEXT NOT NULL,
  attempt INTEGER NOT NULL, retries_spent INTEGER NOT NULL, job INTEGER NOT NULL,
  verdict TEXT NOT NULL, reason TEXT NOT NULL, outputs TEXT NOT NULL,
  is_derived INTEGER NOT NULL, is_cleared INTEGER NOT NULL, owes_on_kill INTEGER NOT NULL,
  is_overdue INTEGER NOT NULL,
  started INTEGER, ended INTEGER, retry_at INTEGER, stop_deadline INTEGER,
  PRIMARY KEY (run, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
  run INTEGER NOT NULL, number INTEGER NOT NULL,
  task TEXT NOT NULL, is_hook INTEGER NOT NULL, attempt INTEGER NOT NULL,
  state TEXT NOT NULL, intent TEXT NOT NULL, key TEXT NOT NULL, driver TEXT NOT NULL,
  timeout INTEGER, handle TEXT NOT NULL, remote_id TEXT NOT NULL,
  sends INTEGER NOT NULL, cancels INTEGER NOT NULL, principal TEXT NOT NULL,
  doubt_since INTEGER, send_deadline INTEGER NOT NULL, search_until INTEGER,
  is_taken INTEGER NOT NULL, is_stale INTEGER NOT NULL, is_stray INTEGER NOT NULL,
  detail TEXT NOT NULL, last_error TEXT NOT NULL, exit_code INTEGER,
  created INTEGER NOT NULL, ended INTEGER,
  outputs TEXT NOT NULL, usage TEXT NOT NULL, logs TEXT NOT NULL,
  target TEXT NOT NULL, request TEXT NOT NULL,
  PRIMARY KEY (run, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
  run INTEGER NOT NULL, sequence INTEGER NOT NULL,
  time INTEGER NOT NULL, kind TEXT NOT NULL, task TEXT NOT NULL, what TEXT NOT NULL,
  detail TEXT NOT NULL, actor TEXT NOT NULL,
  PRIMARY KEY (run, sequence)
) STRICT, WITHOUT ROWID;

CREATE TABLE commands (
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL, body TEXT NOT NULL,
  -- Null until the run's owner has applied the command, or refused it.
  was_applied INTEGER, reply TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX waiting_commands ON commands (id) WHERE was_applied IS NULL;
)sql"};

std::int64_t single_number(Database& database, const char* sql) {
  Query query = database.query(sql);
  query.next();
  return query.get<std::int64_t>();
}

std::size_t checked_version(Database& database) {
  const auto version = static_cast<std::size_t>(single_number(database, "PRAGMA user_version"));
  if (version > migrations.size()) {
    throw Fault(
        fmt::format("the store {} was written by a newer version of moorage (format {}; this "
                    "one reads up to {}); upgrade moorage",
                    database.path(), version, migrations.size()));
  }
  const bool is_ours = version == 0
                           ? single_number(database, "SELECT count(*) FROM sqlite_schema") == 0
                           : single_number(database, "PRAGMA application_id") == application_id;
  if (!is_ours) {
    throw Fault(fmt::format("{} is a database, but not a moorage store; use another --home",
                            database.path()));
  }
  return version;
}

}  // namespace

void migrate(Database& database) {
  if (const Transaction snapshot(database, Transaction::Mode::read);
      checked_version(database) == migrations.size()) {
    return;
  }
  database.use_write_ahead_log();
  Transaction transaction(database, Transaction::Mode::write);
  // Another process may have got there first.
  const std::size_t version = checked_version(database);
  for (std::size_t next = version; next < migrations.size(); ++next) {
    database.execute(migrations.at(next));
  }
  if (version == 0) {
    database.query("INSERT INTO installation VALUES (?)").with(random_token(8)).run();
  }
  database.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                               application_id, migrations.size()));
  transaction.commit();
}

}  // namespace moorage::store
