#include "drivers/census.hpp"

#include <gtest/gtest.h>

namespace moorage::drivers {
namespace {

constexpr std::size_t crowd = 8;
constexpr Duration longest_poll = 5s;
constexpr Time start{1000h};

Call job(std::size_t number) { return {.remote_id = std::to_string(number), .created = start}; }

/// Polls each of the first `count` jobs once, and finds it active.
void poll(Census& census, std::size_t count, Time now) {
  for (std::size_t number = 0; number < count; ++number) {
    census.consult(job(number), longest_poll, now);
    census.note(job(number), true, crowd);
  }
}

Census taken_at(Time now) {
  Census census;
  poll(census, crowd, now);
  EXPECT_TRUE(census.take_due(crowd, now));
  census.finish(Census::Roll{{Census::fingerprint("0"), "RUNNING"}}, 1, now);
  return census;
}

TEST(Census, IsTakenOnlyForACrowd) {
  Census census;
  for (int round = 0; round < 100; ++round) {
    poll(census, crowd - 1, start);
  }
  EXPECT_FALSE(census.take_due(crowd, start));
  poll(census, crowd, start);
  EXPECT_TRUE(census.take_due(crowd, start));
  poll(census, crowd, start);
  EXPECT_FALSE(census.take_due(crowd, start + 1h)) << "one is under way";
}

TEST(Census, AnswersOnlyForJobsThatItListed) {
  Census census = taken_at(start + 1h);
  EXPECT_EQ(census.consult(job(0), longest_poll, start + 1h), "RUNNING");
  EXPECT_EQ(census.consult(job(1), longest_poll, start + 1h), std::nullopt);
}

TEST(Census, GrowsStaleSoonerForAYoungJob) {
  EXPECT_TRUE(taken_at(start + 1h).consult(job(0), longest_poll, start + 1h + 10s));
  EXPECT_FALSE(taken_at(start + 1h).consult(job(0), longest_poll, start + 1h + 11s));
  EXPECT_FALSE(taken_at(start + 2s).consult(job(0), longest_poll, start + 3s));
}

}  // namespace
}  // namespace moorage::drivers
