#include "api/home.hpp"

#include <filesystem>

#include <unistd.h>

#include "base/system.hpp"
#include "drivers/installed.hpp"
#include "flow/reader.hpp"

namespace moorage::api {
namespace {

drivers::Connection read_connection(flow::Reader& reader, const flow::Node& node,
                                    const std::filesystem::path& home) {
  const Words settings = drivers::connection_keys();
  Words known = settings;
  known.insert(known.end(), {"settle", "request_timeout", "rate_limits"});
  reader.check_keys(node, "connection", known);
  drivers::Connection connection{
      .settle = reader.duration(node.find("settle")),
      .request_timeout = reader.duration(node.find("request_timeout"), 10ms)};
  for (const auto key : settings) {
    if (const auto value = reader.text(node.find(key)); value && value->contains("${{")) {
      reader.error(*node.find(key),
                   "a connection takes no `${{ }}`; credentials come from the vendor's own "
                   "settings, such as PGPASSWORD");
    } else if (value && !value->empty()) {
      connection.settings.emplace(key, is_among(key, "credentials kubeconfig")
                                           ? (home / user_path(*value)).string()
                                           : *value);
    }
  }
  if (const flow::Node* limits = node.find("rate_limits")) {
    constexpr auto verbs = names_of(core::Verb{});
    reader.check_keys(*limits, "`rate_limits`", Words(verbs.begin(), verbs.end()));
    for (const core::Verb verb : core::all_verbs) {
      connection.rate_limits[verb] = reader.number(limits->find(name_of(verb)), 0.001, 1000000);
    }
  }
  return connection;
}

}  // namespace

Result<Home> Home::find(const std::string& chosen) {
  std::string path = chosen.empty() ? environment_variable("MOORAGE_HOME").value_or("") : chosen;
  if (const auto state = environment_variable("XDG_STATE_HOME"); path.empty() && state) {
    path = *state + "/moorage";
  }
  if (const auto user = environment_variable("HOME"); path.empty() && user) {
    path = *user + "/.local/state/moorage";
  }
  if (path.empty()) {
    return fail("there is no $HOME to keep the store under; give --home or set MOORAGE_HOME");
  }
  if (environment_variable("MOORAGE_STORE")) {
    return fail("MOORAGE_STORE is set, but this moorage keeps its store in SQLite only; unset it");
  }
  return Home((std::filesystem::absolute(path) / "").lexically_normal().parent_path());
}

Config Home::read_config() const {
  const std::string file = path_ + "/config.yaml";
  if (::access(file.c_str(), F_OK) != 0) {
    return {};
  }
  const auto text = read_file(file, flow::largest_file);
  if (!text) {
    return {.errors = text.error().message};
  }
  flow::Diagnostics diagnostics;
  const flow::Document document(*text, diagnostics);
  flow::Reader reader(*text, diagnostics);
  Config config;
  if (const flow::Node* root = document.root();
      root != nullptr && reader.check_keys(*root, "config", {"connections"})) {
    for (const auto& [name, body] : reader.entries(root->find("connections"), "`connections`")) {
      config.connections[name->text] = read_connection(reader, *body, path_);
    }
  }
  if (diagnostics.has_errors()) {
    config.errors = fmt::format("the config is wrong:\n{}", trim(diagnostics.print(file)));
  }
  return config;
}

std::vector<std::string> Home::kill_script() const {
  for (const char* name : {"job_kill", "wsl_scheduler_job_kill_linux"}) {
    const std::string script = fmt::format("{}/hooks/{}", path_, name);
    if (::access(script.c_str(), X_OK) == 0) {
      return {script};
    }
    if (::access(script.c_str(), F_OK) == 0) {
      return {"/bin/sh", script};
    }
  }
  return {};
}

}  // namespace moorage::api
