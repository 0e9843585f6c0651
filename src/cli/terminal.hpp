#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.hpp"

namespace moorage::cli {

/// Writes to standard output. False if nobody is reading.
bool print(std::string_view text);
void print_json(const json::value& value);
void print_to_stderr(std::string_view text) noexcept;
/// A line on standard error, under the program's name.
void complain(std::string_view message) noexcept;

/// Prints a JSON list an item at a time, so that its length costs no memory. It ends with the
/// object.
class JsonList {
 public:
  JsonList() = default;
  JsonList(const JsonList&) = delete;
  JsonList& operator=(const JsonList&) = delete;
  ~JsonList() { print(is_empty_ ? "[]\n" : "]\n"); }

  bool add(const json::value& item);

 private:
  bool is_empty_ = true;
};

/// Whether standard output is a terminal that can redraw.
bool is_interactive();
struct TerminalSize {
  std::size_t rows = 24;
  std::size_t columns = 80;
};
TerminalSize terminal_size();
/// Cuts a line, which may hold colours, to a width.
std::string clipped(std::string_view line, std::size_t columns);

/// Colours `text` by what the state or event `name` means, if the terminal wants colour.
std::string painted(std::string_view name, std::string_view text);

/// Columns that line up. One of them may hold states, which are coloured.
class Table {
 public:
  static constexpr std::size_t no_column = ~std::size_t{0};

  explicit Table(std::size_t state_column = no_column) : state_column_(state_column) {}
  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] std::string text(std::string_view indent = "") const;

 private:
  std::size_t state_column_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace moorage::cli
