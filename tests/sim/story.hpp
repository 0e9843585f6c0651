#pragma once

// What a seed asks for: a flow, the weather, and the things that people do.

#include <string>
#include <vector>

#include "core/command.hpp"
#include "sim/cloud.hpp"

namespace moorage::sim {

struct Story {
  flow::Source flow;
  /// The same flow with one request changed and a task added.
  flow::Source edited_flow;
  std::vector<std::string> tasks;
  Weather weather;
  /// In percent of calls, and in numbers over the whole story.
  std::size_t crashes_while_calling = 0;
  std::size_t crashes = 0;
  std::size_t stalls = 0;
  std::size_t commands = 0;
  /// Whether some nodes have another account's credentials.
  bool mixes_accounts = false;
};

Story invent_story(Agenda& agenda);
core::Command invent_command(Agenda& agenda, const Story& story);

}  // namespace moorage::sim
