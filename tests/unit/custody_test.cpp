#include "core/custody.hpp"

#include <gtest/gtest.h>

#include "base/text.hpp"

namespace moorage::core {
namespace {

using Kind = Answer::Kind;

/// One job, with a clock that moves only when told to.
struct Story {
  explicit Story(Terms service) : terms(service) {}

  /// Makes the call, which must be due, and answers it.
  std::vector<Sighting> call(Verb verb, Answer answer, const std::string& principal = "us") {
    EXPECT_TRUE(custody.take_due(verb, now) && custody.begin(verb, principal, now))
        << name_of(verb);
    return custody.answer(verb, std::move(answer), now);
  }
  /// The calls that are owed, now or after a pause.
  [[nodiscard]] std::string owed() const {
    Words verbs;
    for (const Verb verb : all_verbs) {
      if (custody.due(verb, now) != never) {
        verbs.push_back(name_of(verb));
      }
    }
    return join(verbs);
  }
  void crash() { custody = Custody(job, terms, now); }

  Terms terms;
  Time now{1000h};
  Job job{.key = "key", .created = now};
  Custody custody{job, terms, now};
};

Answer seen(const std::string& id, JobState state = JobState::active) {
  return Answer::seen({.handle = id, .remote_id = id, .state = state});
}
Answer absent() { return {.kind = Kind::absent}; }

Duration past_settle(const Terms& terms) { return terms.request_timeout + terms.settle; }

TEST(Custody, ACancelFollowsTheHandleAtOnce) {
  Story story({.guard = Guard::marker});
  story.call(Verb::submit, seen("first"));
  story.custody.stop(Intent::cancel, story.now);
  story.call(Verb::cancel, Answer::refused("it has ended"));
  story.call(Verb::poll, seen("its retry"));
  EXPECT_EQ(story.custody.due(Verb::cancel, story.now), story.now);
}

TEST(Custody, OneFailedSearchCallsForNobody) {
  Story story({.guard = Guard::marker});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  for (const JobState expected : {JobState::submitting, JobState::submitting, JobState::unknown}) {
    story.now += past_settle(story.terms);
    story.call(Verb::find, Answer::in_doubt("bad gateway"));
    EXPECT_EQ(story.job.state, expected);
  }
}

TEST(Custody, TheGuardSaysWhatADoubtLeadsTo) {
  const std::vector<std::pair<Guard, const char*>> cases{{Guard::own_id, "find"},
                                                         {Guard::token, "submit"},
                                                         {Guard::marker, "find"},
                                                         {Guard::transaction, "find"},
                                                         {Guard::none, ""}};
  for (const auto& [guard, next] : cases) {
    Story story({.guard = guard});
    story.call(Verb::submit, Answer::in_doubt("timeout"));
    EXPECT_EQ(story.owed(), next);
    story.crash();
    EXPECT_EQ(story.owed(), next);
    EXPECT_EQ(story.job.state, guard == Guard::none ? JobState::unknown : JobState::submitting);
  }
}

TEST(Custody, AStopNeverReplays) {
  Story story({.guard = Guard::token});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.custody.stop(Intent::cancel, story.now);
  EXPECT_EQ(story.owed(), "find");
}

TEST(Custody, ATokenThatMayHaveExpiredIsNotReplayed) {
  Story story({.guard = Guard::token});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.now += 9min;
  EXPECT_EQ(story.owed(), "find");
}

TEST(Custody, AnOwnIdThatIsAbsentIsSentAgainWithoutSettling) {
  Story story({.guard = Guard::own_id});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.call(Verb::find, absent());
  EXPECT_EQ(story.owed(), "submit");
}

TEST(Custody, AFenceEndsAStopWithoutSettling) {
  Story story({.guard = Guard::own_id, .can_fence = true});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.custody.stop(Intent::cancel, story.now);
  story.call(Verb::find, absent());
  story.call(Verb::cancel, {.kind = Kind::fenced});
  EXPECT_EQ(story.job.state, JobState::abandoned);
  EXPECT_EQ(story.owed(), "");
}

TEST(Custody, AMarkerIsSentAgainOnlyAfterSettleAndALateArrivalIsCaught) {
  Story story({.guard = Guard::marker});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.now += past_settle(story.terms) - 1ms;
  story.call(Verb::find, absent());
  EXPECT_EQ(story.owed(), "find");

  story.now += 1ms;
  story.call(Verb::find, absent());
  story.call(Verb::submit, seen("second"));
  story.now += 19min;
  const auto strays = story.call(
      Verb::find, Answer::found({seen("late").sightings[0], seen("second").sightings[0]}));
  ASSERT_EQ(strays.size(), 1);
  EXPECT_EQ(strays[0].remote_id, "late");

  story.now += 1min;
  story.call(Verb::find, seen("second"));
  EXPECT_EQ(story.owed(), "poll");
}

TEST(Custody, AnEmptySearchPastRetentionProvesNothing) {
  Story story({.guard = Guard::marker, .retention = 24h});
  story.call(Verb::submit, Answer::in_doubt("timeout"));
  story.now += 25h;
  story.call(Verb::find, absent());
  EXPECT_EQ(story.job.state, JobState::unknown);
  EXPECT_EQ(story.owed(), "find");
}

TEST(Custody, ARefusalEndsOnlyItsOwnDoubt) {
  Story first({.guard = Guard::token});
  first.call(Verb::submit, Answer::refused("no"));
  EXPECT_EQ(first.job.state, JobState::failed);

  Story repeat({.guard = Guard::token});
  repeat.call(Verb::submit, Answer::in_doubt("timeout"));
  repeat.now += 1s;
  repeat.call(Verb::submit, Answer::refused("no"));
  EXPECT_EQ(repeat.job.state, JobState::submitting);
  EXPECT_EQ(repeat.owed(), "find");
}

TEST(Custody, AForgottenJobIsPolledUntilItTurnsUp) {
  Story story({.guard = Guard::token});
  story.call(Verb::submit, seen("job"));
  story.now += 1s;
  story.call(Verb::poll, absent());
  EXPECT_FALSE(story.custody.needs_a_person(story.now));
  story.now += story.terms.settle;
  EXPECT_TRUE(story.custody.needs_a_person(story.now));
  story.call(Verb::poll, seen("job"));
  EXPECT_EQ(story.job.state, JobState::active);
}

TEST(Custody, ACancelIsRepeatedWithin2SecondsAndThenAtLeastEvery30) {
  Story story({.guard = Guard::token});
  story.call(Verb::submit, seen("job"));
  story.custody.stop(Intent::cancel, story.now);
  Duration pause{};
  for (int tries = 1; tries <= 100; ++tries) {
    story.call(Verb::cancel, {.kind = tries % 2 == 0 ? Kind::received : Kind::refused});
    pause = story.custody.due(Verb::cancel, story.now) - story.now;
    ASSERT_LE(pause, tries == 1 ? 2s : 30s);
    story.now += pause;
  }
  EXPECT_EQ(pause, 30s);
  EXPECT_EQ(story.job.state, JobState::cancelling);
}

}  // namespace
}  // namespace moorage::core
