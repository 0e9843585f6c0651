#include "drivers/process/outputs.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace moorage::drivers::process {

Result<core::Outputs> parse_outputs(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  Words lines = split(text, '\n');
  for (auto& line : lines) {
    line.remove_prefix(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
  }
  core::Outputs outputs;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const auto wrong = [&](std::string_view what) {
      return fail("line {} of $MOORAGE_OUTPUT {}: `{}`", line - lines.begin() + 1, what,
                  one_line(*line, 60));
    };
    if (trim(*line).empty() || trim(*line).starts_with('#')) {
      continue;
    }
    if (line->contains('\0')) {
      return wrong("holds a NUL, so it is not UTF-8 text");
    }
    const auto mark = std::min(line->find('='), line->find("<<"));
    const std::string name(trim(line->substr(0, mark)));
    if (mark == std::string_view::npos || name.empty()) {
      return wrong("is neither name=value nor name<<END");
    }
    if ((*line)[mark] == '=') {
      outputs[name] = trim(line->substr(mark + 1));
      continue;
    }
    const auto end = std::ranges::find(
        line + 1, lines.end(), trim(line->substr(mark + 2)),
        [](std::string_view each) { return each.substr(0, each.find_last_not_of(' ') + 1); });
    if (end == lines.end()) {
      return wrong("opens a value that is never closed");
    }
    outputs[name] = join(std::span(line + 1, end), "\n");
    line = end;
  }
  return outputs;
}

}  // namespace moorage::drivers::process
