#include <random>

#include <gmock/gmock.h>

#include "flow/expression.hpp"

namespace moorage::flow {
namespace {

using ::testing::HasSubstr;

/// Every name is one of a few values from outside.
class Outside final : public Symbols, public Scope {
 public:
  Result<FormPtr> resolve(std::vector<std::string>& path) override {
    Form form{.op = Form::Op::reference, .is_free_text = true, .reference = {.name = path.front()}};
    path.erase(path.begin());
    return share(std::move(form));
  }
  [[nodiscard]] json::value look_up(const Reference& reference) const override {
    return member(values_, reference.name);
  }

 private:
  json::value values_ =
      stored_object(R"({"rows": "12", "hostile": "a; rm x", "forged": "\u0000KEY\u0000",
      "escaped": "\"\\u0000KEY\\u0000\"", "table": {"load-data": [1, "b; rm y"]}})");
};

std::string evaluate(std::string_view text) {
  Outside outside;
  const auto form = parse_expression(text, outside);
  const auto value = form ? render(**form, outside) : std::unexpected(form.error());
  return value ? plain_text(*value) + std::string(text) : "error: " + value.error().message;
}

TEST(Expressions, GiveWhatTheyRead) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"1 + 2 * 3 - -4", "11"},
      {"(1 + 2) * 3 % 5", "4"},
      {"10 - 2 - 3", "5"},
      {"'2027-01-31T00:00:00Z' > '2027-01-31T01:00:00+05:00'", "true"},
      {"7 / 2", "3.5"},
      {"'it''s' + \" }}\"", "it's }}"},
      {"int(rows) > 9 and not rows == '13'", "true"},
      {"missing || 'default'", "default"},
      {"int(missing) || 5", "5"},
      {"true && 'then' || 'else'", "then"},
      {"'false' or 0", "0"},
      {"2 in [1, 2]", "true"},
      {"table.load-data[0]", "1"},
      {"table['load-data'][9]", "null"},
      {"from_json('{\"a\": [true]}').a[0]", "true"},
      {"to_json(['a'])", "[\"a\"]"},
      {"date('2027-01-31T23:00:00Z')", "2027-01-31"},
      {"identifier('public.towns')", "public.towns"},
      {"path('s3://b/day=1/é.csv')", "s3://b/day=1/é.csv"},
  };
  for (const auto& [text, value] : cases) {
    EXPECT_EQ(evaluate(text), value) << text;
  }
}

TEST(Expressions, FailRatherThanGuess) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"rows > 9", "use int() or number()"},
      {"rows == 12", "use int() or number()"},
      {"rows in [12]", "use int()"},
      {"rows > '9'", "use int()"},
      {"rows + rows", "use int()"},
      {"1 / 0", "division by zero"},
      {"9223372036854775807 + 1", "too large"},
      {"int('1.5')", "is not an integer"},
      {"identifier('a b')", "is not an identifier"},
      {"path('-rf')", "is not a path"},
      {"path('a/../b')", "is not a path"},
      {"date('2027-02-30')", "is not a date"},
      {"forged", "NUL"},
      {"from_json(escaped)", "NUL"},
      {"itn(1)", "did you mean `int`?"},
      {"(1", "expected `)`"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(evaluate(text), HasSubstr(message)) << text;
  }
}

TEST(Expressions, ThatPassAsSafeNeverHoldOutsideText) {
  constexpr auto tokens = std::to_array<std::string_view>(
      {"hostile", "rows",  "table", ".load-data",  "[1]",      "[",         "]", "(", ")",   ")",
       ",",       "+",     "||",    "&&",          "==",       "in",        "!", "-", "'x'", "1",
       "int(",    "path(", "date(", "identifier(", "to_json(", "from_json("});
  std::mt19937 random(1);  // NOLINT(cert-*): seeded, so that it replays
  Outside outside;
  int safe_values = 0;
  for (int round = 0; round < 200000; ++round) {
    std::string source;
    for (auto count = 1 + (random() % 7); count > 0; --count) {
      source.append(tokens.at(random() % tokens.size())).append(random() % 2 == 0 ? " " : "");
    }
    std::string_view text = source;
    const auto form = parse_expression(text, outside);
    if (const auto value = form && !(*form)->is_free_text ? render(**form, outside) : fail("")) {
      ASSERT_FALSE(plain_text(*value).contains(';')) << source;
      ++safe_values;
    }
  }
  EXPECT_GT(safe_values, 1000);
}

}  // namespace
}  // namespace moorage::flow
