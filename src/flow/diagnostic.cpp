#include "flow/diagnostic.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace moorage::flow {

void Diagnostics::error(Position at, const std::string& message) {
  if (errors_ < limit && add({at, Severity::error, one_line(message)})) {
    ++errors_;
  }
}

void Diagnostics::warning(Position at, const std::string& message) {
  if (warnings_ < limit && add({at, Severity::warning, one_line(message)})) {
    ++warnings_;
  }
}

// An anchor or a default is read once for each task that uses it, but is wrong only once.
bool Diagnostics::add(Diagnostic diagnostic) {
  const auto place = std::ranges::lower_bound(all_, diagnostic);
  if (place != all_.end() && *place == diagnostic) {
    return false;
  }
  all_.insert(place, std::move(diagnostic));
  return true;
}

std::string Diagnostics::print(const std::string& file) const {
  std::string text;
  for (const auto& [at, severity, message] : all_) {
    text += fmt::format("{}:{}:{}: {}: {}\n", file, at.line, at.column, name_of(severity), message);
  }
  if (is_full()) {
    text += fmt::format("{}: stopped after {} errors\n", file, limit);
  }
  return text;
}

}  // namespace moorage::flow
