#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "base/time.hpp"
#include "flow/diagnostic.hpp"
#include "flow/yaml.hpp"

namespace moorage::flow {

/// Reads YAML nodes as typed values. A null pointer is a key that was left out, and reads as
/// nothing. So does a wrong value, once it is reported: reading goes on, to find every error.
class Reader {
 public:
  Reader(std::string_view source, Diagnostics& diagnostics)
      : source_(source), diagnostics_(diagnostics) {}

  void error(const Node& node, const std::string& message) { diagnostics_.error(node.at, message); }
  void warning(const Node& node, const std::string& message) {
    diagnostics_.warning(node.at, message);
  }
  [[nodiscard]] bool has_seen_enough() const { return diagnostics_.is_full(); }
  /// Reports at the `${{` that has `earlier` others before it in the scalar.
  void expression_error(const Node& scalar, std::size_t earlier, const std::string& message);
  /// Reports "unknown `what` `word`", with the likely fix.
  void unknown(const Node& word, std::string_view what, const Words& known);

  std::span<const Node::Entry> entries(const Node* map, std::string_view what);
  /// Reports each key that is not `known`. False if the node is not a mapping at all.
  bool check_keys(const Node& map, std::string_view what, const Words& known);
  /// The items of a list. Any other value is a list of one.
  static std::vector<const Node*> items(const Node* list);

  std::optional<std::string> text(const Node* node);
  std::optional<bool> boolean(const Node* node);
  std::optional<std::int64_t> integer(const Node* node, std::int64_t least, std::int64_t most);
  std::optional<double> number(const Node* node, double least, double most);
  std::optional<Duration> duration(const Node* node, Duration least = 0ms);

 private:
  std::nullopt_t expected(const Node& node, std::string_view what);

  std::string_view source_;
  Words lines_;
  Diagnostics& diagnostics_;
};

}  // namespace moorage::flow
