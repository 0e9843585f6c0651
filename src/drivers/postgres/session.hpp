#pragma once

// libpq, blocking: only the client process connects.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"

struct pg_conn;

namespace moorage::drivers::postgres {

using Settings = std::map<std::string, std::string, std::less<>>;
using Values = std::vector<std::optional<std::string>>;

/// What a URL or a connection string says. Its errors never quote it.
Result<Settings> parse_settings(const std::string& text);
/// What libpq would use for all that is left out.
Settings usual_settings();

/// What a text of SQL has done so far.
struct Progress {
  /// Names and values of the first row of the last statement that returns rows. A null is empty.
  std::vector<std::pair<std::string, std::string>> row;
  std::string rows_affected;
  bool has_committed = false;
  std::string error_code;
};

class Session {
 public:
  static Result<Session> open(Settings settings);

  /// Rows beyond the first are dropped as they come.
  Result<> execute(const std::string& sql, const Values& parameters, Progress& progress);
  /// The first row.
  Result<std::vector<std::string>> ask(const std::string& sql, const Values& parameters = {});

  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] bool is_in_transaction() const;

 private:
  explicit Session(pg_conn* connection);

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace moorage::drivers::postgres
