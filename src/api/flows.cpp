#include "api/flows.hpp"

#include <filesystem>

#include "base/system.hpp"
#include "drivers/installed.hpp"
#include "flow/yaml.hpp"

namespace moorage::api {

Result<CheckedFlow> check_flow(const Home& home, const std::string& file) {
  const auto config = home.read_config();
  auto text = read_file(file, flow::largest_file);
  if (!config.errors.empty() || !text) {
    return std::unexpected(text ? Error{config.errors} : text.error());
  }
  flow::Vocabulary vocabulary = drivers::vocabulary();
  auto& connections = vocabulary.connections.emplace();
  for (const auto& [name, connection] : config.connections) {
    connections.push_back(name);
  }
  // The folder's links are followed now, so that a run keeps to the release that it started in.
  const auto path = std::filesystem::absolute(file);
  const auto settled = std::filesystem::canonical(path.parent_path()) / path.filename();
  CheckedFlow checked;
  checked.flow = flow::compile({settled, std::move(*text)}, vocabulary, checked.diagnostics);
  return checked;
}

}  // namespace moorage::api
