#include <random>

#include <gtest/gtest.h>

#include "base/json.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "drivers/process/outputs.hpp"
#include "net/rate_limit.hpp"

namespace moorage {
namespace {

using Values = std::map<std::string, std::string, std::less<>>;

TEST(Durations, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("1h 30m"), 90min);
  EXPECT_EQ(parse_duration("1.5h"), 90min);
  EXPECT_EQ(parse_duration("2d"), 48h);
  EXPECT_EQ(parse_duration("0"), 0ms);
}

TEST(Durations, AreNotGuessed) {
  for (const char* text :
       {"", "30", "s", "-1s", "1e3s", "nans", "infs", "5 minutes", "1M", "99999d"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Durations, PrintTheirTwoLargestUnits) {
  EXPECT_EQ(format_duration(999ms), "999ms");
  EXPECT_EQ(format_duration(1540ms), "1.5s");
  EXPECT_EQ(format_duration(5min), "5m");
  EXPECT_EQ(format_duration(1h + 2min + 3s), "1h2m");
  EXPECT_EQ(format_duration(-5s), "0ms");
}

TEST(Times, AreReadInAnyZoneAndPrintedInUtc) {
  EXPECT_EQ(format_time(parse_time("2027-01-31 09:00:00+01:00").value_or(Time{})),
            "2027-01-31T08:00:00Z");
  EXPECT_EQ(format_time(parse_time("2027-01-31T09:00:00.25Z").value_or(Time{})),
            "2027-01-31T09:00:00.250Z");
  EXPECT_EQ(parse_time("2027-02-30"), std::nullopt);
  EXPECT_EQ(parse_time("31/01/2027"), std::nullopt);
}

TEST(Text, SuggestsOnlyWhatIsNear) {
  const Words keys{"retries", "timeout", "Sql"};
  EXPECT_EQ(nearest("retires", keys), "retries");
  EXPECT_EQ(nearest("SQL", keys), "Sql");
  EXPECT_EQ(nearest("banana", keys), std::nullopt);
}

TEST(Text, FromOutsideCannotMoveTheCursorOrBreakOutOfAWord) {
  EXPECT_EQ(one_line("a\x1b[2J\nb\xFF"), "a [2J b\uFFFD");
  EXPECT_EQ(one_line("ééé", 3), "é…");
  EXPECT_EQ(shell_word("it's $x"), R"('it'\''s $x')");
}

TEST(Secrets, AreMaskedTheSameWhereverWritesAreSplit) {
  std::mt19937 random(1);  // NOLINT(cert-*): seeded, so that it replays
  const auto word = [&](std::size_t length) {
    std::string text(length, 'a');
    for (char& c : text) {
      c = static_cast<char>('a' + (random() % 3));
    }
    return text;
  };
  for (int round = 0; round < 5000; ++round) {
    const std::string first = word(2 + (random() % 4));
    const std::string second = word(2 + (random() % 4));
    const Secrets secrets({{"A", first}, {"B", second}});
    const std::string text = word(40);

    Masker masker = secrets.masker();
    std::string streamed;
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + (random() % 6);
      streamed += masker.feed(text.substr(at, size));
    }
    streamed += masker.finish();
    ASSERT_EQ(streamed, secrets.mask(text)) << text << " " << first << " " << second;
    ASSERT_FALSE(streamed.contains(first) || streamed.contains(second)) << streamed;
  }
}

TEST(Secrets, LeaveOtherTextAlone) {
  EXPECT_EQ(Secrets({{"A", "swordfish\n"}, {"EMPTY", ""}}).mask("a swordfish, a sword"),
            "a ***, a sword");
}

TEST(Secrets, OfSeveralLinesAreMaskedLineByLineToo) {
  EXPECT_EQ(
      Secrets(Values{{"KEY", "{\nfirst-line\nsecond-line\n}"}}).mask("{ first-line second-line }"),
      "{ *** *** }");
}

TEST(Outputs, AreReadAsScriptsWriteThem) {
  const auto outputs = drivers::process::parse_outputs(
      "\xEF\xBB\xBFrows=1\r\n\n# note\nrows = 2 \nurl=a=b<<c\nempty=\ntext<<END\n one\n\ntwo\nEND");
  EXPECT_EQ(
      outputs,
      (core::Outputs{{"rows", "2"}, {"url", "a=b<<c"}, {"empty", ""}, {"text", " one\n\ntwo"}}));
}

TEST(Outputs, ThatAreWrongNameTheirLine) {
  for (const char* text : {"a=1\nrows", "a=1\n=2", "a=1\nb<<END\nnever"}) {
    const auto outputs = drivers::process::parse_outputs(text);
    ASSERT_FALSE(outputs);
    EXPECT_TRUE(outputs.error().message.starts_with("line 2 of")) << outputs.error().message;
  }
}

TEST(RateLimit, AllowsABurstAndThenTheRate) {
  net::RateLimit limit(4, 2);
  const Time start{1h};
  limit.take(start);
  EXPECT_LE(limit.ready_at(), start);
  limit.take(start);
  EXPECT_EQ(limit.ready_at(), start + 250ms);
  limit.take(start + 250ms);
  EXPECT_EQ(limit.ready_at(), start + 500ms);
}

}  // namespace
}  // namespace moorage
