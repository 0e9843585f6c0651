#pragma once

// Internal to `flow`: other folders hold a `FormPtr` and call `render`.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "flow/form.hpp"
#include "flow/scope.hpp"
#include "flow/value_type.hpp"

namespace moorage::flow {

/// A value with holes in it: an expression, a text with `${{ }}`, or a whole request.
struct Form {
  enum class Op : std::uint8_t {
    literal,
    reference,
    secret,
    /// Gives its operand's value, and fails if it has none. `name` is the author's spelling.
    required,
    text,
    list,
    object,
    index,
    cast,
    call,
    /// Text in which no outside value may open a comment.
    sql,
    /// A list of `cast_to`, from a list or from a single value.
    items,
    logical_not,
    negate,
    logical_and,
    logical_or,
    equal,
    not_equal,
    less,
    less_equal,
    greater,
    greater_equal,
    in,
    add,
    subtract,
    multiply,
    divide,
    remainder,
  };

  Op op = Op::literal;
  /// Whether the value may hold text that the flow's author did not write.
  bool is_free_text = false;
  /// Whether it depends on a value from outside, of any type, that `unsafe` does not vouch for.
  bool is_from_outside = false;
  bool holds_secret = false;
  /// The work of rendering it, and how deep that goes. Forms share parts, as aliases do.
  std::size_t weight = 1;
  std::size_t depth = 1;
  ValueType cast_to = ValueType::string;
  json::value literal;
  Reference reference;
  std::string name;
  std::vector<FormPtr> operands;
  /// For an object, the key of each operand. For a reference, the values it can have, if few.
  std::vector<std::string> keys;
};

/// For a form that depends on nothing outside the flow.
struct NoScope final : Scope {
  [[nodiscard]] json::value look_up(const Reference& /*reference*/) const override { return {}; }
};

FormPtr literal_form(json::value value);
FormPtr text_form(std::string_view text);
/// A form that is free text, or holds a secret, if any of its operands is or does.
Form compound_form(Form::Op op, std::vector<FormPtr> operands);
FormPtr cast_form(FormPtr operand, ValueType type);
FormPtr object_form(std::vector<std::pair<std::string, FormPtr>> members);
FormPtr share(Form form);
/// The same value. A small form with no holes becomes one literal, which takes less memory.
FormPtr compact(FormPtr form);

struct Function {
  std::string_view name;
  bool returns_free_text_if_given;
  Result<json::value> (*call)(const json::value& argument);
};
const std::vector<Function>& functions();

/// Says what the names in an expression mean at the place where it stands.
class Symbols {
 public:
  virtual ~Symbols() = default;
  /// `path` is a dotted name, such as `tasks.load.outputs.rows`. Removes the words that it used:
  /// any that are left index into the value.
  virtual Result<FormPtr> resolve(std::vector<std::string>& path) = 0;
};

/// Parses the expression at the start of `text`, and leaves `text` at whatever follows it.
Result<FormPtr> parse_expression(std::string_view& text, Symbols& symbols);

}  // namespace moorage::flow
