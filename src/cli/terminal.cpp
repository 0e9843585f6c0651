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

/// In columns: fmt pads by display width, so what it leaves unpadded is the width.
std::size_t width_of(std::string_view text) {
  const std::size_t room = text.size() * 2;
  return room + text.size() - fmt::formatted_size("{:{}}", text, room);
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

TerminalSize terminal_size() {
  winsize size{};
  const bool is_known =
      ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return is_known ? TerminalSize{size.ws_row, size.ws_col} : TerminalSize{};
}

std::string clipped(std::string_view line, std::size_t columns) {
  std::size_t used = 0;
  for (std::size_t at = 0, next = 0; at < line.size(); at = next) {
    if (line[at] == '\x1b') {
      next = std::min(line.find('m', at), line.size()) + 1;
      continue;
    }
    for (next = at + 1; next < line.size() && continues_character(line[next]);) {
      ++next;
    }
    used += width_of(line.substr(at, next - at));
    if (used >= columns) {
      return fmt::format("{}…\x1b[0m", line.substr(0, at));
    }
  }
  return std::string(line);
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
