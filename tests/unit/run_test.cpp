#include "core/run.hpp"

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "unit/flows.hpp"

namespace moorage::core {
namespace {

using Action = Command::Verb;

/// A run whose submits are all accepted, and whose jobs end when the test says.
class Story final : public World {
 public:
  explicit Story(const std::string& flow)
      : run_({.header = {.id = "r", .params = "{}", .started = now_}}, testing::compile(flow).flow,
             *this, now_) {
    pass(0s);
  }

  void pass(Duration time) {
    now_ += time;
    run_.advance(now_);
    for (const Want& want : run_.take_wants()) {
      if (run_.begin(want, "us", now_)) {
        const bool is_cancel = want.verb == Verb::cancel;
        run_.answer(
            want,
            is_cancel ? Answer{.kind = Answer::Kind::received} : Answer::seen({.handle = "job"}),
            now_);
      }
    }
    run_.advance(now_);
  }
  void end(std::string_view task, JobState state) {
    const auto found = std::ranges::find(run_.records().tasks, task, &Task::name);
    run_.answer({found->job, Verb::poll}, Answer::seen({.handle = "job", .state = state}), now_);
    pass(0s);
  }
  void give(const Command& command) {
    EXPECT_TRUE(run_.apply(command, nullptr, now_));
    pass(0s);
  }

  /// The run's state, then each task's.
  [[nodiscard]] std::string states() const {
    Words words{name_of(run_.header().state)};
    for (const Task& task : run_.records().tasks) {
      if (!task.is_hook()) {
        words.push_back(name_of(task.state));
      }
    }
    return join(words, " ");
  }

  std::string new_key() override { return std::to_string(++keys_); }
  Result<std::string> locate(const Errand& /*errand*/) override { return "{}"; }
  Terms terms(const Job& /*job*/) override { return {.guard = Guard::token}; }
  std::optional<std::string> variable(const std::string& /*name*/) override { return std::nullopt; }
  bool has_secret(const std::string& /*name*/) override { return true; }
  std::vector<std::string> kill_script() override { return {}; }

 private:
  Time now_{1000h};
  int keys_ = 0;
  Run run_;
};

TEST(Run, RetriesBackOffAndThenGiveUp) {
  Story story(
      "tasks: {a: {run: x, retries: 2, retry_delay: 10s, retry_backoff: 3}, b: {needs: a}}");
  for (const Duration delay : {10s, 30s}) {
    story.end("a", JobState::failed);
    story.pass(delay - 1ms);
    EXPECT_EQ(story.states(), "running retrying pending");
    story.pass(1ms);
    EXPECT_EQ(story.states(), "running running pending");
  }
  story.end("a", JobState::failed);
  EXPECT_EQ(story.states(), "failed failed upstream_failed");
}

TEST(Run, AFailureLetsOtherBranchesFinish) {
  Story story("tasks: {a: {run: x}, b: {run: x}, c: {needs: b}}");
  story.end("a", JobState::failed);
  story.end("b", JobState::succeeded);
  EXPECT_EQ(story.states(), "failed failed succeeded succeeded");
}

TEST(Run, AFalseIfSkipsTheTaskAndWhatNeedsIt) {
  EXPECT_EQ(Story("tasks: {a: {if: 1 > 2, run: x}, b: {needs: a}}").states(),
            "succeeded skipped skipped");
}

TEST(Run, AKilledTaskKeepsItsSlotUntilItsJobHasEnded) {
  Story story("max_active_tasks: 1\ntasks: {a: {run: x}, b: {run: x}}");
  story.give({.verb = Action::kill, .task = "a"});
  EXPECT_EQ(story.states(), "running killing queued");
  story.end("a", JobState::cancelled);
  EXPECT_EQ(story.states(), "running killed running");
}

TEST(Run, DownstreamOfAMarkWaitsForTheStop) {
  Story story("tasks: {a: {run: x}, b: {needs: a, run: x}}");
  story.give({.verb = Action::mark, .task = "a", .mark = TaskState::succeeded});
  EXPECT_EQ(story.states(), "running killing pending");
  story.end("a", JobState::cancelled);
  EXPECT_EQ(story.states(), "running succeeded running");
}

TEST(Run, AKillBeatsATimeoutsRetry) {
  Story story("tasks: {a: {run: x, timeout: 1m, retries: 1}}");
  story.pass(1min);
  story.give({.verb = Action::kill});
  story.end("a", JobState::cancelled);
  story.pass(1h);
  EXPECT_EQ(story.states(), "killed killed");
}

TEST(Run, APauseHoldsBackARetry) {
  Story story("tasks: {a: {run: x, retries: 1}}");
  story.end("a", JobState::failed);
  story.give({.verb = Action::pause});
  story.pass(1h);
  EXPECT_EQ(story.states(), "paused queued");
}

TEST(Run, AClearGivesFreshRetries) {
  Story story("tasks: {a: {run: x, retries: 1, retry_delay: 0s}}");
  story.end("a", JobState::failed);
  story.end("a", JobState::failed);
  story.give({.verb = Action::clear, .task = "a"});
  story.end("a", JobState::failed);
  EXPECT_EQ(story.states(), "running running");
}

TEST(Run, AKillTakesBackAClearThatIsWaiting) {
  Story story("tasks: {a: {run: x}, b: {needs: a, run: x}}");
  story.give({.verb = Action::kill});
  story.give({.verb = Action::clear, .task = "a"});
  story.give({.verb = Action::kill, .task = "b"});
  story.end("a", JobState::cancelled);
  story.end("a", JobState::succeeded);
  EXPECT_EQ(story.states(), "killed succeeded killed");
}

}  // namespace
}  // namespace moorage::core
