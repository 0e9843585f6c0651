#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "base/names.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace moorage::store {

class Database;

/// One use of a prepared statement. Parameters are bound, and columns read, from left to right.
/// Enums with names are stored by name, and times as milliseconds since 1970.
class Query {
 public:
  Query(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query();

  template <class... Values>
  Query& with(const Values&... values) {
    (bind(values), ...);
    return *this;
  }
  /// False when there are no more rows.
  bool next();
  void run() { next(); }

  template <class T>
  T get() {
    T value{};
    read(value);
    return value;
  }

  /// The text must outlive `next`.
  void bind(std::string_view text);
  void bind_copy(std::string_view text);
  void bind(std::int64_t number);
  void bind(std::nullopt_t /*null*/);
  void bind(Duration duration) { bind(duration.count()); }
  void bind(Time time) { bind(time.time_since_epoch()); }
  template <class T>
    requires std::integral<T> || std::is_enum_v<T>
  void bind(T value) {
    if constexpr (Named<T>) {
      bind(name_of(value));
    } else {
      bind(static_cast<std::int64_t>(value));
    }
  }
  template <class T>
  void bind(const std::optional<T>& value) {
    value ? bind(*value) : bind(std::nullopt);
  }

  void read(std::string& text) { text = read_text(); }
  void read(Duration& duration) { duration = Duration(read_integer()); }
  void read(Time& time) { time = Time(get<Duration>()); }
  template <class T>
    requires std::integral<T> || std::is_enum_v<T>
  void read(T& value) {
    if constexpr (Named<T>) {
      const auto named = from_name<T>(read_text());
      if (!named) {
        damaged();
      }
      value = *named;
    } else {
      value = static_cast<T>(read_integer());
    }
  }
  template <class T>
  void read(std::optional<T>& value) {
    value = skip_null() ? std::nullopt : std::optional(get<T>());
  }

  [[noreturn]] void damaged() const;

 private:
  std::string_view read_text();
  std::int64_t read_integer();
  bool skip_null();

  const Database& database_;
  sqlite3_stmt* statement_;
  int parameter_ = 0;
  int column_ = 0;
};

/// A durable SQLite connection, for one thread. Every failure is a `Fault`.
class Database {
 public:
  explicit Database(std::string path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  /// Statements are cached by address, so `sql` must live as long as the program.
  Query query(const char* sql);
  void execute(const std::string& script);
  void use_write_ahead_log();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Throws unless `status` is a success.
  void check(int status) const;

 private:
  friend class Transaction;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>>
      statements_;
};

/// Rolls back unless committed.
class Transaction {
 public:
  enum class Mode : std::uint8_t { read, write };

  Transaction(Database& database, Mode mode);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  /// When this returns, the writes will survive a power cut.
  void commit();

 private:
  Database& database_;
};

}  // namespace moorage::store
