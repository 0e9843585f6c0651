#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/cloud.hpp"
#include "store/store.hpp"

namespace moorage::sim {

/// Holds what the services see, and what the store says, to the promises. Throws `Violation`.
class Checker {
 public:
  Checker(Agenda& agenda, const Cloud& cloud, store::Store& store, const flow::Flow& flow)
      : agenda_(agenda), cloud_(cloud), store_(store), flow_(flow) {}

  /// A command has been stored, and so acknowledged.
  void on_command(const core::Command& command);
  /// A call leaves a node that has been told of the first `commands_known` commands.
  void on_call(const Cloud::Request& request, std::size_t commands_known, bool is_owner);
  void before_start(const RealJob& job);
  /// After each commit.
  void on_records(const core::RunRecords& run) const;
  /// When the faults have stopped and the run has settled.
  void at_end() const;

  [[nodiscard]] std::size_t commands() const { return commands_.size(); }

 private:
  struct Given {
    core::Command command;
    Time time;
  };

  [[nodiscard]] bool is_killed(const std::string& task, std::size_t commands_known) const;
  [[nodiscard]] bool may_be_cancelled(const core::Job& job) const;
  [[nodiscard]] bool was_asked_for_again(const core::Job& job) const;
  [[nodiscard]] bool is_excused(const std::string& key) const { return late_keys_.contains(key); }
  [[nodiscard]] const flow::Task* definition(const std::string& task) const;

  Agenda& agenda_;
  const Cloud& cloud_;
  store::Store& store_;
  const flow::Flow& flow_;
  std::vector<Given> commands_;
  std::map<std::string, int> sends_;
  std::set<std::string> late_keys_;
};

/// Each simulation has one run.
inline constexpr core::RunNumber the_run{1};

}  // namespace moorage::sim
