#include "flow/form.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "flow/expression.hpp"

namespace moorage::flow {
namespace {

using Op = Form::Op;
using Value = Result<json::value>;

constexpr std::size_t longest_text = std::size_t{16} << 20;

bool holds_nul(const json::value& value) {
  if (const auto* array = value.if_array()) {
    return std::ranges::any_of(*array, holds_nul);
  }
  if (const auto* object = value.if_object()) {
    return std::ranges::any_of(*object, [](const auto& entry) { return holds_nul(entry.value()); });
  }
  return value.is_string() && std::string_view(value.get_string()).contains('\0');
}

/// A NUL is how a secret's reference is marked, so no outside text may bring one.
Value from_outside(Value value) {
  return value && holds_nul(*value) ? fail("the value holds a NUL character") : std::move(value);
}

/// Outputs are text, so the texts `false` and `0` are false too.
bool is_true(const json::value& value) {
  if (const auto* text = value.if_string()) {
    return !text->empty() && *text != "0" && lower_case(*text) != "false";
  }
  if (value.is_number()) {
    return value.to_number<double>() != 0;
  }
  if (value.is_array() || value.is_object()) {
    return value.is_array() ? !value.get_array().empty() : !value.get_object().empty();
  }
  return value.is_bool() && value.get_bool();
}

std::unexpected<Error> mismatch(std::string_view verb, const json::value& a, const json::value& b) {
  const auto show = [](const json::value& value) {
    const std::string text = one_line(plain_text(value), 40);
    return value.is_string() ? fmt::format("the text '{}'", text) : text;
  };
  return fail("cannot {} {} and {}{}", verb, show(a), show(b),
              a.is_string() || b.is_string() ? "; outputs are text, so use int() or number() on "
                                               "them, or compare with text in quotes"
                                             : "");
}

bool are_both(ValueType type, const json::value& a, const json::value& b) {
  return a.is_string() && b.is_string() && convert(a, type) && convert(b, type);
}

Value compare(Op op, const json::value& a, const json::value& b) {
  const bool is_equality = op == Op::equal || op == Op::not_equal;
  std::partial_ordering order = std::partial_ordering::unordered;
  if (a.is_int64() && b.is_int64()) {
    order = a.get_int64() <=> b.get_int64();
  } else if (a.is_number() && b.is_number()) {
    order = a.to_number<double>() <=> b.to_number<double>();
  } else if (!is_equality && are_both(ValueType::number, a, b)) {
    return mismatch("order", a, b);  // As text, '10' would come before '9'.
  } else if (are_both(ValueType::datetime, a, b)) {
    order = parse_time(trim(a.get_string())) <=> parse_time(trim(b.get_string()));
  } else if (a.is_string() && b.is_string()) {
    order = std::string_view(a.get_string()) <=> std::string_view(b.get_string());
  } else if (!is_equality || (a.kind() != b.kind() && !a.is_null() && !b.is_null())) {
    return mismatch("compare", a, b);
  } else if (a == b) {
    order = std::partial_ordering::equivalent;
  }
  switch (op) {
    case Op::equal:
      return std::is_eq(order);
    case Op::not_equal:
      return std::is_neq(order);
    case Op::less:
      return std::is_lt(order);
    case Op::less_equal:
      return std::is_lteq(order);
    case Op::greater:
      return std::is_gt(order);
    default:
      return std::is_gteq(order);
  }
}

Value contains(const json::value& whole, const json::value& part) {
  if (const auto* array = whole.if_array()) {
    for (const auto& item : *array) {
      if (Value is_equal = compare(Op::equal, part, item); is_equal != json::value(false)) {
        return is_equal;
      }
    }
    return false;
  }
  if (whole.is_object() && part.is_string()) {
    return whole.get_object().contains(part.get_string());
  }
  if (whole.is_string() && part.is_string()) {
    return std::string_view(whole.get_string()).contains(std::string_view(part.get_string()));
  }
  return mismatch("use `in` on", part, whole);
}

Value whole_arithmetic(Op op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflows = false;
  if (op == Op::add) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (op == Op::subtract) {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (op == Op::multiply) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b != -1) {
    result = a % b;
  }
  return overflows ? Value(fail("the result is too large")) : Value(result);
}

Value arithmetic(Op op, const json::value& a, const json::value& b) {
  if (op == Op::add && a.is_string() && b.is_string()) {
    return json::value(plain_text(a) + plain_text(b));
  }
  if (!a.is_number() || !b.is_number()) {
    return mismatch("do arithmetic on", a, b);
  }
  const auto x = a.to_number<double>();
  const auto y = b.to_number<double>();
  if ((op == Op::divide || op == Op::remainder) && y == 0) {
    return fail("division by zero");
  }
  if (a.is_int64() && b.is_int64() && op != Op::divide) {
    return whole_arithmetic(op, a.get_int64(), b.get_int64());
  }
  double result = std::fmod(x, y);
  if (op == Op::add || op == Op::subtract) {
    result = op == Op::add ? x + y : x - y;
  } else if (op == Op::multiply || op == Op::divide) {
    result = op == Op::multiply ? x * y : x / y;
  }
  return std::isfinite(result) ? Value(result) : Value(fail("the result is too large"));
}

json::value element(const json::value& whole, const json::value& key) {
  if (whole.is_array() && key.is_int64()) {
    const auto* item = whole.get_array().if_contains(static_cast<std::size_t>(key.get_int64()));
    return item != nullptr ? *item : json::value();
  }
  return member(whole, plain_text(key));
}

Value concatenate(const Form& form, const json::array& parts) {
  std::string text;
  bool ends_from_outside = false;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const std::string part = plain_text(parts[index]);
    const bool is_from_outside = form.operands[index]->is_from_outside;
    const bool joins_dashes =
        text.ends_with('-') && part.starts_with('-') && (is_from_outside || ends_from_outside);
    if (form.op == Op::sql && (joins_dashes || (is_from_outside && part.contains("--")))) {
      return fail(
          "`{}` would put `--`, which opens a comment, into the SQL; put spaces around it, or bind "
          "it as a parameter",
          one_line(part, 60));
    }
    ends_from_outside = is_from_outside;
    text += part;
    if (text.size() > longest_text) {
      return fail("the text is longer than the limit of {} MiB", longest_text >> 20);
    }
  }
  return json::value(text);
}

Value items(json::value value, ValueType type) {
  json::array list;
  if (value.is_array()) {
    list = std::move(value.get_array());
  } else {
    list.push_back(std::move(value));
  }
  for (auto& item : list) {
    Value converted =
        type == ValueType::string ? convert(item, type) : from_outside(convert(item, type));
    if (!converted) {
      return converted;
    }
    item = std::move(*converted);
  }
  return json::value(std::move(list));
}

Value call(std::string_view name, const json::value& argument) {
  const auto function = std::ranges::find(functions(), name, &Function::name);
  return function->call(argument);
}

/// Applies an operator whose operands have all been rendered.
Value apply(const Form& form, json::array values) {
  switch (form.op) {
    case Op::text:
    case Op::sql:
      return concatenate(form, values);
    case Op::list:
      return json::value(std::move(values));
    case Op::object: {
      json::object object;
      for (std::size_t index = 0; index < values.size(); ++index) {
        object[form.keys[index]] = std::move(values[index]);
      }
      return json::value(std::move(object));
    }
    case Op::index:
      return element(values[0], values[1]);
    case Op::cast:
    case Op::call:
      if (values[0].is_null()) {
        return json::value();  // Missing stays missing, so that `||` can give a default.
      }
      if (form.holds_secret) {
        return std::move(values[0]);
      }
      return from_outside(form.op == Op::cast ? convert(values[0], form.cast_to)
                                              : call(form.name, values[0]));
    case Op::items:
      return items(std::move(values[0]), form.cast_to);
    case Op::logical_not:
      return !is_true(values[0]);
    case Op::negate:
      return arithmetic(Op::subtract, 0, values[0]);
    case Op::in:
      return contains(values[1], values[0]);
    case Op::add:
      if (form.operands[0]->is_free_text && form.operands[1]->is_free_text &&
          are_both(ValueType::number, values[0], values[1])) {
        return mismatch("add", values[0], values[1]);  // As text, '10' + '9' would be '109'.
      }
      [[fallthrough]];
    case Op::subtract:
    case Op::multiply:
    case Op::divide:
    case Op::remainder:
      return arithmetic(form.op, values[0], values[1]);
    default:
      return compare(form.op, values[0], values[1]);
  }
}

/// A missing output is a mistake unless the author gave a default for it, with `||`.
Value look_up(const Reference& reference, const Scope& scope, bool has_default) {
  json::value value = scope.look_up(reference);
  if (reference.kind == Reference::Kind::task_outputs) {
    if (value.is_null() && !has_default) {
      return fail("the task has no output `{}`", reference.name);
    }
    if (plain_text(value).contains(output_mask)) {
      return fail("the output held a secret's value, so it was masked and cannot be passed on");
    }
  }
  return from_outside(std::move(value));
}

Value require(const Form& form, const Scope& scope) {
  Value value = render(*form.operands[0], scope);
  if (!value) {
    return fail("in `{}`: {}", form.name, value.error().message);
  }
  return value->is_null() ? fail("`{}` has no value", form.name) : std::move(value);
}

bool is_fixed(const Form& form) {
  return form.op != Op::reference && form.op != Op::secret &&
         std::ranges::all_of(form.operands,
                             [](const FormPtr& operand) { return is_fixed(*operand); });
}

template <ValueType Type>
Value cast(const json::value& value) {
  return convert(value, Type);
}

}  // namespace

const std::vector<Function>& functions() {
  static const std::vector<Function> all{
      {"int", false, cast<ValueType::integer>},
      {"number", false, cast<ValueType::number>},
      {"identifier", false, cast<ValueType::identifier>},
      {"path", false, cast<ValueType::path>},
      {"date", false,
       [](const json::value& value) -> Value {
         const Value time = convert(value, ValueType::datetime);
         return time ? json::value(plain_text(*time).substr(0, 10)) : time;
       }},
      {"unsafe", false, [](const json::value& value) -> Value { return value; }},
      {"from_json", true, [](const json::value& value) { return parse_json(plain_text(value)); }},
      {"to_json", true,
       [](const json::value& value) -> Value { return json::value(json::serialize(value)); }},
  };
  return all;
}

FormPtr share(Form form) { return std::make_shared<const Form>(std::move(form)); }

FormPtr literal_form(json::value value) {
  Form form;
  form.weight += value.is_string() ? value.get_string().size() / 32 : 0;
  form.literal = std::move(value);
  return share(std::move(form));
}

FormPtr text_form(std::string_view text) { return literal_form(json::value(text)); }

Form compound_form(Op op, std::vector<FormPtr> operands) {
  Form form;
  form.op = op;
  for (const auto& operand : operands) {
    form.is_free_text |= operand->is_free_text;
    form.is_from_outside |= operand->is_from_outside;
    form.holds_secret |= operand->holds_secret;
    form.weight += operand->weight;
    form.depth = std::max(form.depth, operand->depth + 1);
  }
  form.operands = std::move(operands);
  return form;
}

FormPtr cast_form(FormPtr operand, ValueType type) {
  Form form = compound_form(Op::cast, {std::move(operand)});
  form.cast_to = type;
  return share(std::move(form));
}

FormPtr object_form(std::vector<std::pair<std::string, FormPtr>> members) {
  std::vector<std::string> keys;
  std::vector<FormPtr> values;
  for (auto& [key, value] : members) {
    keys.push_back(std::move(key));
    values.push_back(std::move(value));
  }
  Form form = compound_form(Op::object, std::move(values));
  form.keys = std::move(keys);
  return share(std::move(form));
}

FormPtr compact(FormPtr form) {
  // A large one is likely made of vars, which it shares with others.
  constexpr std::size_t heaviest = 200;
  if (form->weight > heaviest || !is_fixed(*form)) {
    return form;
  }
  auto value = render(*form, NoScope());
  return value ? literal_form(std::move(*value)) : form;
}

Result<json::value> render(const Form& form, const Scope& scope, bool has_default) {
  switch (form.op) {
    case Op::literal:
      return form.literal;
    case Op::reference:
      return look_up(form.reference, scope, has_default);
    case Op::secret:
      return json::value(secret_reference(form.name));
    case Op::required:
      return require(form, scope);
    case Op::logical_and:
    case Op::logical_or: {
      Value left = render(*form.operands[0], scope, form.op == Op::logical_or);
      const bool decides = !left || is_true(*left) == (form.op == Op::logical_or);
      return decides ? std::move(left) : render(*form.operands[1], scope, has_default);
    }
    default:
      break;
  }
  json::array values;
  values.reserve(form.operands.size());
  for (const auto& operand : form.operands) {
    Value value =
        render(*operand, scope, has_default && (form.op == Op::call || form.op == Op::index));
    if (!value) {
      return value;
    }
    values.push_back(std::move(*value));
  }
  return apply(form, std::move(values));
}

Result<bool> holds(const Form& condition, const Scope& scope) {
  const Value value = render(condition, scope);
  return value ? Result<bool>(is_true(*value)) : std::unexpected(value.error());
}

}  // namespace moorage::flow
