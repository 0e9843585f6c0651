#include "flow/form_reader.hpp"

#include <algorithm>

namespace moorage::flow {
namespace {

using Op = Form::Op;
using Use = Shape::Field::Use;

constexpr std::string_view opening = "${{";
constexpr std::string_view closing = "}}";

const Shape& any_shape() {
  static const Shape any;
  return any;
}

const Shape& argument_shape(bool is_code) {
  static const Shape text = Shape::text();
  static const Shape code = Shape::code(
      R"(this argument says what to run, so add `env: {{{variable}: "{expression}"}}` and read that)");
  return is_code ? code : text;
}

std::string fixed_text(const Form& form) {
  return plain_text(render(form, NoScope()).value_or(json::value()));
}

const Shape& element_shape(const Shape& shape) {
  return shape.element.empty() ? any_shape() : shape.element.front();
}

/// The advice of the first code field in `shape`, or nothing if it has none.
std::string_view code_within(const Shape& shape) {
  std::string_view advice = (shape.is_arguments ? argument_shape(true) : shape).instead_of_splicing;
  for (const auto& field : shape.fields) {
    advice = advice.empty() ? code_within(field.shape) : advice;
  }
  return advice.empty() && !shape.element.empty() ? code_within(shape.element.front()) : advice;
}

std::string splice_error(std::string_view spelled, const Form& form, std::string_view advice) {
  const Form* named = &form;
  while (!named->operands.empty()) {
    named = named->operands.front().get();
  }
  std::string name = named->op == Op::secret ? named->name : named->reference.name;
  if (name.empty() ||
      !std::ranges::all_of(name, [](char c) { return is_ascii_alnum(c) || c == '_'; })) {
    name = "value";
  }
  const std::string rewrite = fmt::format(
      fmt::runtime(advice), fmt::arg("name", name), fmt::arg("variable", upper_case(name)),
      fmt::arg("expression", fmt::format("${{{{ {} }}}}", spelled)));
  return fmt::format(
      "`{0}` is outside text, and may not be spliced into code: {1}; or {2}"
      "write unsafe({0}) if you trust it",
      spelled, rewrite,
      form.holds_secret ? "" : "check it with int(), date(), identifier() or path(); or ");
}

/// What YAML would make of an unquoted scalar. A number counts only if it prints the same again,
/// so `007` and `1.10` stay text.
json::value guess_type(const Node& node) {
  if (!node.is_quoted) {
    if (const std::string word = lower_case(node.text); word == "true" || word == "false") {
      return word == "true";
    }
    if (const auto number = convert(json::value(node.text), ValueType::number);
        number && plain_text(*number) == node.text) {
      return *number;
    }
  }
  return json::value(node.text);
}

}  // namespace

FormPtr FormReader::read(const Node& node, const Shape& shape) {
  if (node.kind == Node::Kind::scalar && node.text.contains(opening)) {
    return interpolate(node, shape);
  }
  if (shape.type == ValueType::list || (!shape.type && node.kind == Node::Kind::list)) {
    return list(node, shape);
  }
  if (shape.type == ValueType::object || (!shape.type && node.kind == Node::Kind::map)) {
    return object(node, shape);
  }
  return scalar(node, shape);
}

FormPtr FormReader::condition(const Node& node) {
  const std::string source = reader_.text(&node).value_or("true");
  std::string_view text = trim(source);
  if (text.starts_with(opening) && text.ends_with(closing)) {
    text = text.substr(opening.size(), text.size() - opening.size() - closing.size());
  }
  auto form = parse_expression(text, symbols_);
  if (form && !trim(text).empty()) {
    form =
        fail("unexpected `{}`; compare with `==`, and write the whole condition as one expression",
             one_line(text, 20));
  }
  if (form && (*form)->holds_secret) {
    form = fail("a condition cannot read a secret");
  }
  if (!form) {
    reader_.error(node, form.error().message);
  }
  return form.value_or(literal_form(true));
}

/// Reads from just after `${{` to just after `}}`.
Result<FormPtr> FormReader::hole(std::string_view& text, const Shape& shape) {
  const std::string_view start = text;
  auto inner = parse_expression(text, symbols_);
  if (!inner) {
    return inner;
  }
  const std::string_view spelled = trim(start.substr(0, start.size() - text.size()));
  if (!trim(text).starts_with(closing)) {
    return text.contains(closing) ? fail("unexpected `{}` in the expression", one_line(text, 20))
                                  : fail("this `${{{{` is never closed with `}}}}`");
  }
  text.remove_prefix(text.find(closing) + closing.size());
  if (const auto advice = code_within(shape); !advice.empty() && (*inner)->is_free_text) {
    return std::unexpected(Error{splice_error(spelled, **inner, advice)});
  }
  Form required = compound_form(Op::required, {*inner});
  required.name = spelled;
  return share(std::move(required));
}

FormPtr FormReader::interpolate(const Node& scalar, const Shape& shape) {
  std::vector<FormPtr> parts;
  std::string_view text = scalar.text;
  for (std::size_t holes = 0; !text.empty(); ++holes) {
    const auto before = text.substr(0, text.find(opening));
    if (!before.empty()) {
      parts.push_back(text_form(before));
    }
    if (before.size() == text.size()) {
      break;
    }
    text.remove_prefix(before.size() + opening.size());
    const std::string_view rest = text;
    if (auto form = hole(text, shape)) {
      parts.push_back(*form);
    } else {
      reader_.expression_error(scalar, holes, form.error().message);
      text = rest;
    }
  }
  // A lone expression keeps its type; with text around it, it is text.
  const bool is_lone = parts.size() == 1 && shape.type != ValueType::string;
  FormPtr form =
      is_lone
          ? parts.front()
          : share(compound_form(shape.is_sql || element_shape(shape).is_sql ? Op::sql : Op::text,
                                std::move(parts)));
  if (!shape.type || shape.type == ValueType::string) {
    return form;
  }
  if (shape.type == ValueType::list && !shape.element.empty()) {
    Form items = compound_form(Op::items, {form});
    items.cast_to = element_shape(shape).type.value_or(ValueType::string);
    return share(std::move(items));
  }
  return cast_form(form, *shape.type);
}

FormPtr FormReader::scalar(const Node& node, const Shape& shape) {
  if (!shape.type) {
    return literal_form(node.kind == Node::Kind::null ? json::value() : guess_type(node));
  }
  const auto text = reader_.text(&node);
  auto value = convert(json::value(text.value_or("")), *shape.type);
  if (text && !value) {
    reader_.error(node, value.error().message);
  }
  return literal_form(std::move(value).value_or(json::value()));
}

FormPtr FormReader::list(const Node& node, const Shape& shape) {
  if (CodeInArguments code; shape.is_arguments) {
    return arguments(node, code);
  }
  if (shape.is_single && Reader::items(&node).size() != 1) {
    reader_.error(node, "give exactly one item here, and make a task of each other one");
  }
  std::vector<FormPtr> items;
  for (const Node* item : Reader::items(&node)) {
    items.push_back(read(*item, element_shape(shape)));
  }
  return share(compound_form(Op::list, std::move(items)));
}

FormPtr FormReader::arguments(const Node& node, CodeInArguments& code) {
  std::vector<FormPtr> items;
  for (const Node* item : Reader::items(&node)) {
    FormPtr form = read(*item, argument_shape(false));
    if (code.take(form->is_from_outside || form->holds_secret ? item->text : fixed_text(*form))) {
      form = read(*item, argument_shape(true));
    }
    items.push_back(std::move(form));
  }
  return share(compound_form(Op::list, std::move(items)));
}

FormPtr FormReader::object(const Node& node, const Shape& shape) {
  std::vector<std::pair<std::string, FormPtr>> members;
  CodeInArguments code;
  for (const auto& field : shape.fields) {
    if (const Node* list = field.shape.is_arguments ? node.find(field.name) : nullptr;
        list != nullptr && list->kind == Node::Kind::list) {
      members.emplace_back(field.name, arguments(*list, code));
    }
  }
  for (const auto& [key, value] : reader_.entries(&node, "fields")) {
    const Shape& field = field_shape(*key, shape);
    if (!field.is_arguments || value->kind != Node::Kind::list) {
      members.emplace_back(key->text, read(*value, field));
    }
  }
  check_presence(node, shape);
  return object_form(std::move(members));
}

// Services ignore a field that they do not know, so a misspelt one would fail silently. One that
// is nothing like ours may just be newer than we are.
const Shape& FormReader::field_shape(const Node& key, const Shape& object) {
  if (object.fields.empty()) {
    return element_shape(object);
  }
  const auto field = std::ranges::find(object.fields, key.text, &Shape::Field::name);
  if (field != object.fields.end()) {
    if (field->use == Use::set_by_moorage) {
      reader_.error(key, fmt::format("moorage sets `{}` itself; remove it", key.text));
    }
    return field->shape;
  }
  Words known;
  std::ranges::transform(object.fields, std::back_inserter(known), &Shape::Field::name);
  if (object.is_closed || nearest(key.text, known)) {
    reader_.unknown(key, "field", known);
  } else {
    reader_.warning(key, fmt::format("unknown field `{}` is sent as it is", key.text));
  }
  return any_shape();
}

void FormReader::check_presence(const Node& node, const Shape& shape) {
  // A field that is there but misspelt has been reported already.
  const auto is_missing = [&](const Words& names) {
    return std::ranges::none_of(node.entries, [&](const Node::Entry& entry) {
      const bool is_known =
          std::ranges::count(shape.fields, entry.key->text, &Shape::Field::name) > 0;
      return is_known ? std::ranges::count(names, entry.key->text) > 0
                      : nearest(entry.key->text, names).has_value();
    });
  };
  for (const auto& field : shape.fields) {
    if (field.use == Use::required && is_missing({field.name})) {
      reader_.error(node, fmt::format("the field `{}` is missing", field.name));
    }
  }
  for (const auto& group : shape.any_of) {
    if (is_missing(group)) {
      reader_.error(node, fmt::format("the field `{}` is missing", join(group, "` or `")));
    }
  }
  for (const auto& group : shape.one_of) {
    const auto given =
        std::ranges::count_if(group, [&](auto name) { return node.find(name) != nullptr; });
    if (given > 1 || is_missing(group)) {
      reader_.error(node, fmt::format("give exactly one of the fields {}", join(group)));
    }
  }
}

}  // namespace moorage::flow
