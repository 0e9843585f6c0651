#include "store/database.hpp"

#include <algorithm>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <sqlite3.h>

#include "base/system.hpp"

namespace moorage::store {
namespace {

/// A commit holds the lock for well under a millisecond, which is SQLite's own shortest sleep.
/// Gives up after about a minute.
int wait_for_lock(void* /*context*/, int tries) {
  constexpr int most_tries = 30000;
  std::this_thread::sleep_for(std::chrono::microseconds(std::min(50 + (tries * 10), 2000)));
  return tries < most_tries ? 1 : 0;
}

std::string_view advice(int status) {
  switch (status & 0xFF) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return "; the disk may be full. Nothing recorded is lost, and nothing unrecorded "
             "was started: make room, then run `moorage resume`";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return "; it is damaged, so restore it from a backup or use another --home";
    case SQLITE_BUSY:
      return "; another process has held it for a minute, and may be suspended";
    default:
      return "";
  }
}

}  // namespace

Query::~Query() { sqlite3_reset(statement_); }

bool Query::next() {
  const int status = sqlite3_step(statement_);
  database_.check(status);
  column_ = 0;
  return status == SQLITE_ROW;
}

void Query::bind(std::string_view text) {
  database_.check(sqlite3_bind_text64(statement_, ++parameter_, text.empty() ? "" : text.data(),
                                      text.size(), SQLITE_STATIC, SQLITE_UTF8));
}

void Query::bind_copy(std::string_view text) {
  database_.check(sqlite3_bind_text64(statement_, ++parameter_, text.empty() ? "" : text.data(),
                                      text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(std::int64_t number) {
  database_.check(sqlite3_bind_int64(statement_, ++parameter_, number));
}

void Query::bind(std::nullopt_t /*null*/) {
  database_.check(sqlite3_bind_null(statement_, ++parameter_));
}

std::string_view Query::read_text() {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column_));
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column_++))};
}

std::int64_t Query::read_integer() { return sqlite3_column_int64(statement_, column_++); }

bool Query::skip_null() {
  const bool is_null = sqlite3_column_type(statement_, column_) == SQLITE_NULL;
  column_ += is_null ? 1 : 0;
  return is_null;
}

void Query::damaged() const {
  throw Fault(
      fmt::format("cannot use the store {}: a record holds a value that moorage never writes{}",
                  database_.path(), advice(SQLITE_CORRUPT)));
}

Database::Database(std::string path) : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  // SQLite would create it readable by all, and gives its other files the same mode.
  if (path_ != ":memory:") {
    open_file(path_, O_WRONLY | O_CREAT | O_EXCL);
  }
  // Counting allocations takes a lock around each one.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const int status =
      sqlite3_open_v2(path_.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  check(status);
  sqlite3_busy_handler(connection, wait_for_lock, nullptr);
  execute("PRAGMA synchronous = FULL");
}

Database::~Database() = default;

void Database::use_write_ahead_log() {
  // Two processes that both make the switch can get SQLITE_BUSY without the busy handler.
  int status = SQLITE_BUSY;
  for (int tries = 0; status == SQLITE_BUSY && wait_for_lock(nullptr, tries) != 0; ++tries) {
    status =
        sqlite3_exec(connection_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
  }
  check(status);
}

Query Database::query(const char* sql) {
  auto found = statements_.find(sql);
  if (found == statements_.end()) {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                             nullptr));
    found = statements_.try_emplace(sql, statement, sqlite3_finalize).first;
  }
  return {*this, found->second.get()};
}

void Database::execute(const std::string& script) {
  check(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) {
    return;
  }
  const bool has_cause = status == SQLITE_IOERR || status == SQLITE_CANTOPEN;
  const int cause = has_cause ? sqlite3_system_errno(connection_.get()) : 0;
  throw Fault(
      fmt::format("cannot use the store {}: {}{}{}", path_, sqlite3_errmsg(connection_.get()),
                  cause != 0 ? fmt::format(" ({})", std::generic_category().message(cause)) : "",
                  advice(status)));
}

Transaction::Transaction(Database& database, Mode mode) : database_(database) {
  database_.query(mode == Mode::write ? "BEGIN IMMEDIATE" : "BEGIN").run();
}

Transaction::~Transaction() {
  if (sqlite3_get_autocommit(database_.connection_.get()) == 0) {
    sqlite3_exec(database_.connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

void Transaction::commit() { database_.query("COMMIT").run(); }

}  // namespace moorage::store
