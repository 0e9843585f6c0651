#pragma once

#include <memory>
#include <string>

#include "drivers/installed.hpp"
#include "flow/flow.hpp"

namespace moorage::testing {

struct Compiled {
  std::shared_ptr<const flow::Flow> flow;
  std::string messages;
};

inline Compiled compile(std::string text) {
  static const flow::Vocabulary vocabulary = drivers::vocabulary();
  flow::Diagnostics diagnostics;
  auto flow = flow::compile({"/flows/test.yaml", std::move(text)}, vocabulary, diagnostics);
  return {std::move(flow), diagnostics.print("f")};
}

}  // namespace moorage::testing
