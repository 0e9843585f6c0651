#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "flow/diagnostic.hpp"

namespace moorage::flow {

inline constexpr std::size_t largest_file = std::size_t{32} << 20;
inline constexpr std::size_t deepest_nesting = 64;
/// What a document may weigh with its aliases expanded: its text, plus 32 bytes a value.
inline constexpr std::size_t heaviest_document = std::size_t{256} << 20;

/// A YAML value. Scalars stay text: what they mean is up to whoever reads them, so `run: true` is
/// a command and `Database: 007` keeps its zeros. An alias is the same node as its anchor.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };
  struct Entry {
    const Node* key;
    const Node* value;
  };

  Kind kind = Kind::null;
  bool is_quoted = false;
  Position at;
  std::string text;
  std::vector<const Node*> items;
  /// In the file's order, with merge keys applied.
  std::vector<Entry> entries;
  std::size_t weight = 0;
  std::size_t depth = 0;

  [[nodiscard]] const Node* find(std::string_view key) const;
};

class Document {
 public:
  /// After a syntax error or past a limit, `root()` is null. Other errors leave a usable tree.
  Document(std::string_view source, Diagnostics& diagnostics);

  [[nodiscard]] const Node* root() const { return root_; }

 private:
  std::deque<Node> nodes_;
  const Node* root_ = nullptr;
};

}  // namespace moorage::flow
