#include "api/services.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace moorage::api {
namespace {

Result<std::string> identify(drivers::Installed& installed, const ConnectionTest& test) {
  const auto drivers = drivers::all_drivers();
  const drivers::Driver& driver = **std::ranges::find_if(drivers, [&](const drivers::Driver* each) {
    return each->vendor != nullptr && each->vendor->name == test.vendor;
  });
  const auto target = installed.locate({driver.name, test.connection});
  return target ? installed.service(std::string(driver.name), *target).identify() : target;
}

}  // namespace

Services::Services(const Home& home, drivers::Connections connections)
    : connections_(std::move(connections)),
      installed_(home.path(), connections_, secrets_, spawner_, reactor_) {
  connections_[""] = {};
}

Result<std::vector<ConnectionTest>> test_connections(const Home& home,
                                                     const std::vector<std::string>& names) {
  Config config = home.read_config();
  if (!config.errors.empty()) {
    return fail("{}", config.errors);
  }
  for (const std::string& name : names) {
    if (!config.connections.contains(name)) {
      Words known;
      std::ranges::transform(config.connections, std::back_inserter(known),
                             [](const auto& entry) { return std::string_view(entry.first); });
      return fail("the home's config.yaml has no connection `{}`{}", one_line(name),
                  suggestion(name, known));
    }
  }
  Services services(home, std::move(config.connections));
  std::vector<ConnectionTest> tests;
  for (const auto& [name, connection] : services.connections()) {
    if (!names.empty() && std::ranges::count(names, name) == 0) {
      continue;
    }
    const auto vendors = drivers::vendors_of(connection);
    for (const drivers::Vendor* vendor : vendors) {
      tests.push_back({name, std::string(vendor->name)});
    }
    if (vendors.empty() && !name.empty()) {
      tests.push_back(
          {name, "",
           "nobody: it names no vendor's settings, and none of the usual ones are there"});
    }
  }
  net::Io& io = services.installed().io();
  for (ConnectionTest& test : tests) {
    if (!test.vendor.empty()) {
      io.spawn([&] { test.who = identify(services.installed(), test); });
    }
  }
  io.finish();
  return tests;
}

}  // namespace moorage::api
