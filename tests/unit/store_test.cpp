#include "store/store.hpp"

#include <set>

#include <gtest/gtest.h>

namespace moorage::store {
namespace {

class Ownership : public ::testing::Test, public Presence {
 protected:
  [[nodiscard]] bool is_alive(const std::string& node) const override {
    return alive.contains(node);
  }
  void wake(const std::string& /*node*/) const override {}

  Claim create(const std::string& id) {
    return store.create_run({.id = id, .params = "{}"}, source, "first").value_or(Claim{});
  }

  /// Whether the store took a write under the claim's epoch.
  bool write(Claim& claim, core::RunState state) {
    claim.records.header.state = state;
    const std::array writes{
        RunWrite{.epoch = claim.epoch, .records = &claim.records, .changes = {.header = true}}};
    return store.commit(writes).empty();
  }

  std::set<std::string> alive{"first", "second", "third"};
  flow::Source source{"/flow.yaml", "tasks: {a: {}}"};
  Store store{":memory:", *this};
};

TEST_F(Ownership, ALiveOwnerKeepsItsRun) {
  EXPECT_FALSE(store.claim(create("r").records.header.number, {"second", false}));
}

TEST_F(Ownership, AWriteUnderAnOldEpochIsRefused) {
  Claim stalled = create("r");
  const auto run = stalled.records.header.number;
  alive.erase("first");
  Claim heir = store.claim(run, {"second", false}).value_or(Claim{});
  EXPECT_TRUE(write(heir, core::RunState::paused));
  EXPECT_FALSE(write(stalled, core::RunState::failed));
  EXPECT_EQ(store.load(run).header.state, core::RunState::paused);
}

TEST_F(Ownership, ACaretakerGivesWayOnlyToANodeThatWillDoMore) {
  const auto run = create("r").records.header.number;
  alive.erase("first");
  EXPECT_TRUE(store.claim(run, {"second", true}));
  EXPECT_FALSE(store.claim(run, {"third", true}));
  EXPECT_TRUE(store.claim(run, {"third", false}));
}

TEST_F(Ownership, ACommandWaitsForWhoeverOwnsTheRunNext) {
  const auto run = create("r").records.header.number;
  store.post(run, {.verb = core::Command::Verb::abort, .reason = "why"});
  alive.erase("first");
  store.claim(run, {"second", false});
  EXPECT_TRUE(store.waiting_commands("first").empty());
  EXPECT_EQ(store.waiting_commands("second").at(0).command.reason, "why");
}

TEST_F(Ownership, AnIdIsGivenOutOnce) {
  EXPECT_EQ(create("r2").records.header.id, "r2");
  EXPECT_EQ(create("").records.header.id, "r3");
  EXPECT_FALSE(store.create_run({.id = "r3"}, source, "first"));
}

}  // namespace
}  // namespace moorage::store
