#pragma once

// Internal to `flow`.

#include "flow/expression.hpp"
#include "flow/interpreters.hpp"
#include "flow/reader.hpp"
#include "flow/shape.hpp"

namespace moorage::flow {

/// Reads YAML values with `${{ }}` in them as forms. After an error it gives a stand-in, never
/// null.
class FormReader {
 public:
  FormReader(Reader& reader, Symbols& symbols) : reader_(reader), symbols_(symbols) {}

  FormPtr read(const Node& node, const Shape& shape);
  /// An expression, with or without `${{ }}` around it.
  FormPtr condition(const Node& node);

 private:
  FormPtr interpolate(const Node& scalar, const Shape& shape);
  Result<FormPtr> hole(std::string_view& text, const Shape& shape);
  FormPtr scalar(const Node& node, const Shape& shape);
  FormPtr list(const Node& node, const Shape& shape);
  FormPtr arguments(const Node& node, CodeInArguments& code);
  FormPtr object(const Node& node, const Shape& shape);
  const Shape& field_shape(const Node& key, const Shape& object);
  void check_presence(const Node& node, const Shape& shape);

  Reader& reader_;
  Symbols& symbols_;
};

}  // namespace moorage::flow
