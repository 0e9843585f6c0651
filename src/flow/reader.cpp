#include "flow/reader.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "flow/value_type.hpp"

namespace moorage::flow {
namespace {

/// What people who come from other tools write for our keys.
constexpr std::array<std::pair<std::string_view, std::string_view>, 28> other_spellings{{
    {"k8s", "kubernetes"},
    {"cmds", "command"},
    {"arguments", "args"},
    {"env_vars", "env"},
    {"json", "body"},
    {"host", "endpoint"},
    {"database", "endpoint"},
    {"password", "endpoint"},
    {"depends_on", "needs"},
    {"dependsOn", "needs"},
    {"depends", "needs"},
    {"dependencies", "needs"},
    {"after", "needs"},
    {"command", "run"},
    {"cmd", "run"},
    {"script", "run"},
    {"jobs", "tasks"},
    {"steps", "tasks"},
    {"retry", "retries"},
    {"max_retries", "retries"},
    {"environment", "env"},
    {"parameters", "params"},
    {"inputs", "params"},
    {"cwd", "working_dir"},
    {"working-directory", "working_dir"},
    {"options", "choices"},
    {"values", "choices"},
    {"endpoint_url", "endpoint"},
}};

std::string describe(const Node& node) {
  switch (node.kind) {
    case Node::Kind::null:
      return "nothing";
    case Node::Kind::list:
      return "a list";
    case Node::Kind::map:
      return "a mapping";
    case Node::Kind::scalar:
      break;
  }
  return fmt::format("`{}`", one_line(node.text, 60));
}

}  // namespace

void Reader::expression_error(const Node& scalar, std::size_t earlier, const std::string& message) {
  if (lines_.empty()) {
    lines_ = split(source_, '\n');
  }
  // Quoting and folding move text about, so look for the same `${{` in the file itself.
  for (auto line = static_cast<std::size_t>(scalar.at.line); line <= lines_.size(); ++line) {
    const std::string_view text = lines_[line - 1];
    int column = 0;
    for (std::size_t byte = 0; byte < text.size(); ++byte) {
      column += continues_character(text[byte]) ? 0 : 1;
      const Position here{static_cast<int>(line), column};
      if (here >= scalar.at && text.substr(byte).starts_with("${{") && earlier-- == 0) {
        diagnostics_.error(here, message);
        return;
      }
    }
  }
  error(scalar, message);
}

void Reader::unknown(const Node& word, std::string_view what, const Words& known) {
  if (diagnostics_.is_full()) {
    return;
  }
  std::string_view meant = word.text;
  for (const auto name : known) {
    meant = name.ends_with("/" + word.text) ? name : meant;
  }
  for (const auto& [theirs, ours] : other_spellings) {
    if (theirs == word.text && std::ranges::count(known, ours) > 0) {
      meant = ours;
    }
  }
  error(word,
        fmt::format("unknown {} `{}`{}", what, one_line(word.text, 200), suggestion(meant, known)));
}

std::span<const Node::Entry> Reader::entries(const Node* map, std::string_view what) {
  if (map == nullptr || map->kind == Node::Kind::null) {
    return {};
  }
  if (map->kind != Node::Kind::map) {
    expected(*map, fmt::format("{} as a mapping of `name: value` lines", what));
  }
  return map->entries;
}

bool Reader::check_keys(const Node& map, std::string_view what, const Words& known) {
  for (const auto& [key, value] : entries(&map, fmt::format("a {}", what))) {
    if (std::ranges::count(known, key->text) == 0) {
      unknown(*key, fmt::format("{} key", what), known);
    }
  }
  return map.kind == Node::Kind::map || map.kind == Node::Kind::null;
}

std::vector<const Node*> Reader::items(const Node* list) {
  if (list == nullptr || list->kind == Node::Kind::null) {
    return {};
  }
  return list->kind == Node::Kind::list ? list->items : std::vector{list};
}

std::nullopt_t Reader::expected(const Node& node, std::string_view what) {
  error(node, fmt::format("expected {}, but found {}", what, describe(node)));
  return std::nullopt;
}

std::optional<std::string> Reader::text(const Node* node) {
  if (node == nullptr) {
    return std::nullopt;
  }
  if (node->kind == Node::Kind::map) {
    return expected(*node, "text (quote it if it holds `: ` or starts with `{`)");
  }
  if (node->kind != Node::Kind::scalar) {
    return expected(*node, "text");
  }
  return node->text;
}

std::optional<bool> Reader::boolean(const Node* node) {
  if (node == nullptr) {
    return std::nullopt;
  }
  const auto value = parse_boolean(node->text);
  return value ? value : expected(*node, "true or false");
}

std::optional<std::int64_t> Reader::integer(const Node* node, std::int64_t least,
                                            std::int64_t most) {
  if (node == nullptr) {
    return std::nullopt;
  }
  const auto value = parse_number<std::int64_t>(node->text);
  return value && *value >= least && *value <= most
             ? value
             : expected(*node, fmt::format("a whole number from {} to {}", least, most));
}

std::optional<double> Reader::number(const Node* node, double least, double most) {
  if (node == nullptr) {
    return std::nullopt;
  }
  const auto value = parse_number<double>(node->text);
  return value && *value >= least && *value <= most
             ? value
             : expected(*node, fmt::format("a number from {} to {}", least, most));
}

std::optional<Duration> Reader::duration(const Node* node, Duration least) {
  if (node == nullptr) {
    return std::nullopt;
  }
  const auto value = parse_duration(node->text);
  if (!value) {
    return expected(*node, "a duration with its unit, such as 250ms, 30s, 1h30m or 2d");
  }
  return *value >= least
             ? value
             : expected(*node, fmt::format("a duration of at least {}", format_duration(least)));
}

}  // namespace moorage::flow
