#include "flow/expression.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace moorage::flow {
namespace {

using Op = Form::Op;
using Parsed = Result<FormPtr>;

/// Bounds the depth of the tree, and so of the stack, however the terms are arranged.
constexpr int most_terms = 256;

struct Operator {
  std::string_view spelling;
  Op op;
  int precedence;
};
// A spelling comes before any that is its prefix.
constexpr std::array<Operator, 16> operators{{
    {"||", Op::logical_or, 1},
    {"or", Op::logical_or, 1},
    {"&&", Op::logical_and, 2},
    {"and", Op::logical_and, 2},
    {"==", Op::equal, 3},
    {"!=", Op::not_equal, 3},
    {"<=", Op::less_equal, 3},
    {">=", Op::greater_equal, 3},
    {"<", Op::less, 3},
    {">", Op::greater, 3},
    {"in", Op::in, 3},
    {"+", Op::add, 4},
    {"-", Op::subtract, 4},
    {"*", Op::multiply, 5},
    {"/", Op::divide, 5},
    {"%", Op::remainder, 5},
}};
constexpr int comparison_precedence = 3;
constexpr int tightest_precedence = 6;

bool is_name_character(char c) {
  return is_ascii_alnum(c) || c == '_' || static_cast<unsigned char>(c) > 127;
}

Parsed combine(Op op, std::vector<FormPtr> operands) {
  Form form = compound_form(op, std::move(operands));
  if (form.holds_secret) {
    return fail("a secret can only be passed on whole, as ${{{{ secrets.NAME }}}}");
  }
  if (op == Op::equal || op == Op::not_equal) {
    for (const auto& [named, other] : {std::pair(form.operands[0], form.operands[1]),
                                       std::pair(form.operands[1], form.operands[0])}) {
      const std::string text = plain_text(other->literal);
      const Words choices(named->keys.begin(), named->keys.end());
      if (named->op == Op::reference && !choices.empty() && other->literal.is_string() &&
          std::ranges::count(choices, text) == 0) {
        return fail("it can never be '{}'{}", text, suggestion(text, choices));
      }
    }
  }
  if (op == Op::index) {
    form.is_free_text = form.operands[0]->is_free_text;
  } else if (op != Op::add && op != Op::logical_and && op != Op::logical_or && op != Op::list) {
    form.is_free_text = false;  // The result is a number or a boolean.
  }
  return share(std::move(form));
}

class Parser {
 public:
  Parser(std::string_view& text, Symbols& symbols) : text_(text), symbols_(symbols) {}

  Parsed expression(int least_precedence = 1) {
    Parsed left = unary();
    while (left) {
      const auto* found = std::ranges::find_if(operators, [&](const Operator& candidate) {
        return candidate.precedence >= least_precedence && take(candidate.spelling);
      });
      if (found == operators.end()) {
        break;
      }
      const Parsed right = expression(found->precedence + 1);
      left = right ? combine(found->op, {*left, *right}) : right;
    }
    return left;
  }

 private:
  void skip_space() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    const bool runs_on = text_.size() > token.size() && is_name_character(token.back()) &&
                         is_name_character(text_[token.size()]);
    if (!text_.starts_with(token) || runs_on) {
      return false;
    }
    text_.remove_prefix(token.size());
    return true;
  }

  template <class Predicate>
  std::string_view take_while(Predicate belongs) {
    const std::string_view taken(text_.begin(), std::ranges::find_if_not(text_, belongs));
    text_.remove_prefix(taken.size());
    return taken;
  }

  std::unexpected<Error> expected(std::string_view what) {
    skip_space();
    return text_.empty() || text_.starts_with("}}")
               ? fail("expected {} before the end of the expression", what)
               : fail("expected {} at `{}`", what, one_line(text_, 20));
  }

  Parsed closed_by(Parsed inner, std::string_view bracket) {
    return !inner || take(bracket) ? std::move(inner) : expected(fmt::format("`{}`", bracket));
  }

  Parsed unary() {
    if (++terms_ > most_terms) {
      return fail("the expression has more than {} terms", most_terms);
    }
    const auto prefixed = [&](Op op, int precedence) {
      const Parsed operand = expression(precedence);
      return operand ? combine(op, {*operand}) : operand;
    };
    if (take("not")) {
      return prefixed(Op::logical_not, comparison_precedence);
    }
    if (take("!")) {
      return prefixed(Op::logical_not, tightest_precedence);
    }
    return take("-") ? prefixed(Op::negate, tightest_precedence) : indexed(primary());
  }

  Parsed indexed(Parsed whole) {
    while (whole && (text_.starts_with('.') || text_.starts_with('['))) {
      const Parsed key = subscript();
      whole = key ? combine(Op::index, {*whole, *key}) : key;
    }
    return whole;
  }

  /// `.name` or `[expression]`. After a dot a name may hold hyphens, as task names often do.
  Parsed subscript() {
    if (take("[")) {
      return closed_by(expression(), "]");
    }
    take(".");
    const auto name = take_while([](char c) { return is_name_character(c) || c == '-'; });
    if (++terms_ > most_terms) {
      return fail("the expression has more than {} terms", most_terms);
    }
    return name.empty() ? Parsed(expected("a name after the dot")) : text_form(name);
  }

  Parsed primary() {
    if (take("(")) {
      return closed_by(expression(), ")");
    }
    if (take("[")) {
      return list();
    }
    if (text_.starts_with('\'') || text_.starts_with('"')) {
      return quoted();
    }
    if (!text_.empty() && std::isdigit(static_cast<unsigned char>(text_.front())) != 0) {
      auto number =
          convert(json::value(take_while([](char c) { return is_ascii_alnum(c) || c == '.'; })),
                  ValueType::number);
      return number ? Parsed(literal_form(std::move(*number))) : std::unexpected(number.error());
    }
    const auto name = take_while(is_name_character);
    if (name.empty()) {
      return expected("a value");
    }
    if (name == "true" || name == "false" || name == "null") {
      return literal_form(name == "null" ? json::value() : json::value(name == "true"));
    }
    return take("(") ? call(name) : dotted_name(name);
  }

  Parsed list() {
    std::vector<FormPtr> items;
    while (!take("]")) {
      if (!items.empty() && !take(",")) {
        return expected("`,` or `]`");
      }
      Parsed item = expression();
      if (!item) {
        return item;
      }
      items.push_back(*item);
    }
    return combine(Op::list, std::move(items));
  }

  /// A quote is written twice to stand for itself.
  Parsed quoted() {
    const char quote = text_.front();
    std::string content;
    for (;;) {
      const auto end = text_.find(quote, 1);
      if (end == std::string_view::npos) {
        return fail("the text that starts with {} is never closed", quote);
      }
      content += text_.substr(1, end - 1);
      text_.remove_prefix(end + 1);
      if (!text_.starts_with(quote)) {
        return text_form(content);
      }
      content += quote;
    }
  }

  Parsed call(std::string_view name) {
    const auto function = std::ranges::find(functions(), name, &Function::name);
    if (function == functions().end()) {
      Words known;
      std::ranges::transform(functions(), std::back_inserter(known), &Function::name);
      return fail("unknown function `{}`{}", name, suggestion(name, known));
    }
    Parsed argument = closed_by(expression(), ")");
    if (!argument || ((*argument)->holds_secret && name != "unsafe")) {
      return argument ? combine(Op::call, {*argument}) : argument;
    }
    Form form = compound_form(Op::call, {*argument});
    form.name = name;
    form.is_from_outside = form.is_from_outside && name != "unsafe";
    form.is_free_text = form.is_free_text && function->returns_free_text_if_given;
    return share(std::move(form));
  }

  Parsed dotted_name(std::string_view first) {
    std::vector<std::string> path{std::string(first)};
    while (text_.starts_with('.') || text_.starts_with('[')) {
      const std::string_view before = text_;
      Parsed key = subscript();
      if (!key) {
        return key;
      }
      if ((*key)->op != Op::literal || !(*key)->literal.is_string()) {
        text_ = before;
        break;
      }
      path.push_back(plain_text((*key)->literal));
    }
    Parsed value = symbols_.resolve(path);
    for (const auto& key : path) {
      value = value ? combine(Op::index, {*value, text_form(key)}) : value;
    }
    return value;
  }

  std::string_view& text_;
  Symbols& symbols_;
  int terms_ = 0;
};

}  // namespace

Result<FormPtr> parse_expression(std::string_view& text, Symbols& symbols) {
  return Parser(text, symbols).expression();
}

}  // namespace moorage::flow
