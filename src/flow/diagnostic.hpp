#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "base/names.hpp"

namespace moorage::flow {

/// Line and column, both counted from 1.
struct Position {
  int line = 1;
  int column = 1;
  auto operator<=>(const Position&) const = default;
};

enum class Severity : std::uint8_t { error, warning };
constexpr auto names_of(Severity /*tag*/) {
  return std::to_array<std::string_view>({"error", "warning"});
}

struct Diagnostic {
  Position at;
  Severity severity = Severity::error;
  std::string message;
  auto operator<=>(const Diagnostic&) const = default;
};

/// Everything that is wrong with one file.
class Diagnostics {
 public:
  static constexpr std::size_t limit = 200;

  void error(Position at, const std::string& message);
  void warning(Position at, const std::string& message);

  [[nodiscard]] bool has_errors() const { return errors_ > 0; }
  /// True once further errors would be dropped, so that nobody works out fixes for them.
  [[nodiscard]] bool is_full() const { return errors_ >= limit; }
  [[nodiscard]] const std::vector<Diagnostic>& all() const { return all_; }
  /// One `file:line:column: severity: message` for each, in the file's order.
  [[nodiscard]] std::string print(const std::string& file) const;

 private:
  bool add(Diagnostic diagnostic);

  std::vector<Diagnostic> all_;
  std::size_t errors_ = 0;
  std::size_t warnings_ = 0;
};

}  // namespace moorage::flow
