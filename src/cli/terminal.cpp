#include "cli/terminal.hpp"

#include <algorithm>
#include <array>

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/json.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace moorage::cli {
namespace {

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80; }));
}

std::string_view colour_of(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> colours{{
      {"32", " succeeded "},
      {"31", " failed killed aborted unknown kill_timeout late_arrival error "},
      {"33", " killing cancelling cancelled retrying paused left "},
      {"36", " running active submitted reattached adopted "},
      {"2", " pending queued skipped upstream_failed abandoned "},
  }};
  const std::string word = fmt::format(" {} ", name);
  const auto* found = std::ranges::find_if(
      colours, [&](const auto& colour) { return colour.second.contains(word); });
  return found != colours.end() ? found->first : "";
}

}  // namespace

bool print(std::string_view text) { return write_all(STDOUT_FILENO, text); }

void print_json(const json::value& value) { print(valid_utf8(json::serialize(value)) + "\n"); }

bool JsonList::add(const json::value& item) {
  return print((std::exchange(is_empty_, false) ? "[" : ",\n") + valid_utf8(json::serialize(item)));
}

void print_to_stderr(std::string_view text) noexcept { write_all(STDERR_FILENO, text); }

void complain(std::string_view message) noexcept {
  print_to_stderr("moorage: ");
  print_to_stderr(message);
  print_to_stderr("\n");
}

bool is_interactive() {
  static const bool answer = ::isatty(STDOUT_FILENO) == 1 && environment_variable("TERM") != "dumb";
  return answer;
}

std::size_t terminal_rows() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

std::string painted(std::string_view name, std::string_view text) {
  static const bool wants_colour = is_interactive() && !environment_variable("NO_COLOR");
  const std::string_view colour = wants_colour ? colour_of(name) : "";
  return colour.empty() ? std::string(text) : fmt::format("\x1b[{}m{}\x1b[0m", colour, text);
}

std::string Table::text(std::string_view indent) const {
  std::vector<std::size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string& cell = row[column];
      line += column == state_column_ ? painted(cell, cell) : cell;
      if (column + 1 < row.size() && widths[column] > 0) {
        line.append(widths[column] - width_of(cell) + 2, ' ');
      }
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

}  // namespace moorage::cli
