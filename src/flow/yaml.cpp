#include "flow/yaml.hpp"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>
#include <yaml.h>

#include "base/text.hpp"

namespace moorage::flow {
namespace {

constexpr std::size_t node_weight = 32;

Position position_of(const yaml_mark_t& mark) {
  return {static_cast<int>(mark.line) + 1, static_cast<int>(mark.column) + 1};
}

std::string_view text_of(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

std::string_view line_of(std::string_view source, int line) {
  const auto lines = split(source, '\n');
  const auto index = static_cast<std::size_t>(line - 1);
  return index < lines.size() ? lines[index] : "";
}

/// The usual ways in which a shell command or a template trips YAML up.
std::string_view likely_fix(std::string_view problem, std::string_view line) {
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) {
    return "; indent with spaces, not tabs";
  }
  if (problem.contains("mapping values are not allowed")) {
    return "; check the indentation, and quote a value that holds `: `";
  }
  if (problem.contains("escape")) {
    return "; use single quotes around text with backslashes";
  }
  if (line.contains("${{") && problem.contains("expected ','")) {
    return "; inside [ ] or { }, quote a value that holds ${{ }}";
  }
  if (problem.contains("expected key")) {
    return "; check the indentation, and if a value starts with a quote, quote all of it";
  }
  return "";
}

void report_syntax_error(const yaml_parser_t& parser, std::string_view source,
                         Diagnostics& diagnostics) {
  const std::string_view problem = parser.problem != nullptr ? parser.problem : "out of memory";
  if (parser.error == YAML_READER_ERROR) {
    const auto lines = split(source.substr(0, parser.problem_offset), '\n');
    diagnostics.error({static_cast<int>(lines.size()), static_cast<int>(lines.back().size()) + 1},
                      fmt::format("{}; save the file as UTF-8 text", problem));
    return;
  }
  const Position at = position_of(parser.problem_mark);
  const std::string context =
      parser.context != nullptr
          ? fmt::format(" {} from line {}", parser.context, parser.context_mark.line + 1)
          : "";
  diagnostics.error(at, fmt::format("not valid YAML: {}{}{}", problem, context,
                                    likely_fix(problem, line_of(source, at.line))));
}

/// Turns libyaml's events into nodes. Each step returns false when reading cannot go on.
class Builder {
 public:
  Builder(std::deque<Node>& nodes, Diagnostics& diagnostics)
      : nodes_(nodes), diagnostics_(diagnostics) {}

  bool take(const yaml_event_t& event) {
    const Position at = position_of(event.start_mark);
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        return scalar(event, at);
      case YAML_ALIAS_EVENT:
        return alias(std::string(text_of(event.data.alias.anchor)), at);
      case YAML_SEQUENCE_START_EVENT:
        return open(Node::Kind::list, text_of(event.data.sequence_start.anchor), at);
      case YAML_MAPPING_START_EVENT:
        return open(Node::Kind::map, text_of(event.data.mapping_start.anchor), at);
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        return close();
      default:
        return true;
    }
  }

  const Node* root() { return root_ != nullptr ? root_ : &nodes_.emplace_back(); }

 private:
  struct Open {
    Node* node;
    std::string anchor;
  };

  bool refuse(Position at, const std::string& message) {
    diagnostics_.error(at, message);
    return false;
  }

  bool refuse_nesting(Position at) {
    return refuse(at, fmt::format("values are nested more than {} deep", deepest_nesting));
  }

  bool scalar(const yaml_event_t& event, Position at) {
    const auto& scalar = event.data.scalar;
    const auto tag = text_of(scalar.tag);
    Node& node = nodes_.emplace_back();
    node.at = at;
    node.text.assign(reinterpret_cast<const char*>(scalar.value), scalar.length);
    node.is_quoted = scalar.style != YAML_PLAIN_SCALAR_STYLE || tag == YAML_STR_TAG;
    const bool is_null = node.text.empty() || node.text == "~" || node.text == "null";
    node.kind = is_null && !node.is_quoted ? Node::Kind::null : Node::Kind::scalar;
    node.weight = node_weight + node.text.size();
    // `run: ! grep x` would otherwise lose its `!`, and with it its meaning.
    if (tag.starts_with('!')) {
      diagnostics_.error(at, "YAML reads a leading `!` as a tag; put the value in quotes");
    }
    if (node.text.contains('\0')) {
      diagnostics_.error(at, "text may not hold a NUL character");
    }
    return finish(node, text_of(scalar.anchor), at);
  }

  bool alias(const std::string& name, Position at) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      return refuse(at, fmt::format("no anchor &{} is complete before this alias; if this is "
                                    "text, put it in quotes",
                                    name));
    }
    return finish(*found->second, "", at);
  }

  bool open(Node::Kind kind, std::string_view anchor, Position at) {
    if (open_.size() >= deepest_nesting) {
      return refuse_nesting(at);
    }
    Node& node = nodes_.emplace_back();
    node.kind = kind;
    node.at = at;
    node.weight = node_weight;
    open_.push_back({&node, std::string(anchor)});
    return true;
  }

  bool close() {
    const Open closed = std::move(open_.back());
    open_.pop_back();
    if (closed.node->kind == Node::Kind::map) {
      pair_up(*closed.node);
    }
    return finish(*closed.node, closed.anchor, closed.node->at);
  }

  bool finish(const Node& node, std::string_view anchor, Position at) {
    if (!anchor.empty()) {
      anchors_[std::string(anchor)] = &node;
    }
    if (open_.empty()) {
      if (node.kind == Node::Kind::null) {
        return true;  // A stray `---`.
      }
      return std::exchange(root_, &node) == nullptr ||
             refuse(at, "a second YAML document starts here; keep one to a file");
    }
    Node& parent = *open_.back().node;
    parent.items.push_back(&node);
    parent.weight += node.weight;
    parent.depth = std::max(parent.depth, node.depth + 1);
    if (parent.depth > deepest_nesting) {
      return refuse_nesting(at);
    }
    return parent.weight <= heaviest_document ||
           refuse(at, fmt::format("with its aliases expanded the file is larger than the limit "
                                  "of {} MiB",
                                  heaviest_document >> 20));
  }

  /// A map collects keys and values as items. Its own keys beat merged ones, wherever they stand.
  void pair_up(Node& map) {
    std::unordered_map<std::string_view, const Node*> keys;
    std::vector<const Node*> merged;
    for (std::size_t index = 0; index < map.items.size(); index += 2) {
      const Node* key = map.items[index];
      const Node* value = map.items[index + 1];
      if (key->kind == Node::Kind::list || key->kind == Node::Kind::map) {
        diagnostics_.error(key->at, "a key must be text; an expression is written ${{ }}");
      } else if (key->text == "<<" && !key->is_quoted) {
        const bool is_list = value->kind == Node::Kind::list;
        std::ranges::copy(is_list ? value->items : std::vector{value}, std::back_inserter(merged));
      } else if (const auto [first, is_new] = keys.emplace(key->text, key); is_new) {
        map.entries.push_back({key, value});
      } else {
        diagnostics_.error(key->at, fmt::format("duplicate key `{}`, first given on line {}; "
                                                "rename or remove one",
                                                key->text, first->second->at.line));
      }
    }
    for (const Node* source : merged) {
      if (source->kind != Node::Kind::map) {
        diagnostics_.error(source->at, "`<<` merges a mapping, or a list of mappings");
      }
      for (const auto& entry : source->entries) {
        if (keys.emplace(entry.key->text, entry.key).second) {
          map.entries.push_back(entry);
        }
      }
    }
    map.items = {};
  }

  std::deque<Node>& nodes_;
  Diagnostics& diagnostics_;
  std::vector<Open> open_;
  std::unordered_map<std::string, const Node*> anchors_;
  const Node* root_ = nullptr;
};

}  // namespace

const Node* Node::find(std::string_view key) const {
  const auto found =
      std::ranges::find_if(entries, [&](const Entry& entry) { return entry.key->text == key; });
  return found != entries.end() ? found->value : nullptr;
}

Document::Document(std::string_view source, Diagnostics& diagnostics) {
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> parser_owner(
      &parser, yaml_parser_delete);
  yaml_parser_set_input_string(
      &parser, reinterpret_cast<const unsigned char*>(source.empty() ? "" : source.data()),
      source.size());

  Builder builder(nodes_, diagnostics);
  for (;;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) {
      report_syntax_error(parser, source, diagnostics);
      return;
    }
    const std::unique_ptr<yaml_event_t, decltype(&yaml_event_delete)> event_owner(
        &event, yaml_event_delete);
    if (!builder.take(event)) {
      return;
    }
    if (event.type == YAML_STREAM_END_EVENT) {
      root_ = builder.root();
      return;
    }
  }
}

}  // namespace moorage::flow
