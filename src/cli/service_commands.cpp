// The commands that ask the services themselves.

#include <algorithm>

#include "api/sweep.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"

namespace moorage::cli {
namespace {

constexpr Duration cancel_patience = 5min;

std::string where(const core::Job& job) {
  return job.is_local() ? "this host" : api::describe_place(job.target, job.request);
}

std::string note_on(const core::Job& job) {
  return one_line(first_of({job.last_error, job.detail}));
}

void print_json(const std::vector<core::Job>& jobs) {
  JsonList list;
  for (const core::Job& job : jobs) {
    list.add(json::object{{"id", first_of({job.remote_id, job.key})},
                          {"driver", job.driver},
                          {"key", job.key},
                          {"state", name_of(job.state)},
                          {"where", where(job)},
                          {"detail", text_or_null(note_on(job))},
                          {"console", text_or_null(drivers::console_link(job))}});
  }
}

void print_table(const std::vector<core::Job>& jobs) {
  Table table(2);
  table.add({"ID", "DRIVER", "STATE", "WHERE", "NOTE", "CONSOLE"});
  for (const core::Job& job : jobs) {
    table.add({first_of({job.remote_id, job.key}), job.driver, std::string(name_of(job.state)),
               where(job), note_on(job), drivers::console_link(job)});
  }
  print(table.text());
}

}  // namespace

Outcome sweep(const api::Home& home, const Options& options) {
  api::Config config = home.read_config();
  if (!config.errors.empty()) {
    return fail("{}", config.errors);
  }
  api::Session session(home);
  api::Sweep sweep(session, std::move(config.connections));
  for (const auto& gap : sweep.gaps()) {
    complain(fmt::format("not searched: {}: {}", gap.where, one_line(gap.message, 300)));
  }
  if (session.store().latest_runs(1).empty()) {
    complain(
        "this home has had no runs; the jobs of a home that was lost carry other keys, and are not "
        "looked for");
  }
  if (!options.names.empty()) {
    const auto jobs = sweep.cancel(options.names, cancel_patience);
    if (!jobs) {
      return std::unexpected(jobs.error());
    }
    options.json ? print_json(*jobs) : print_table(*jobs);
    return std::ranges::any_of(*jobs, &core::Job::is_open) ? Exit::needs_a_person : Exit::success;
  }
  std::vector<core::Job> jobs;
  std::ranges::transform(sweep.strays(), std::back_inserter(jobs), &drivers::Stray::job);
  if (options.json) {
    print_json(jobs);
  } else if (jobs.empty()) {
    print(sweep.gaps().empty() ? "there are no forgotten jobs\n"
                               : "there are no forgotten jobs where moorage could search\n");
  } else {
    print_table(jobs);
    print(fmt::format("to stop any of them: {}\n",
                      command_line(options, {"sweep", "--cancel", "ID"})));
  }
  return sweep.is_complete() ? Exit::success : Exit::needs_a_person;
}

Outcome test_connections(const api::Home& home, const Options& options) {
  const auto tests = api::test_connections(home, options.names);
  if (!tests) {
    return std::unexpected(tests.error());
  }
  auto list = options.json ? std::make_optional<JsonList>() : std::nullopt;
  Table table;
  table.add({"CONNECTION", "VENDOR", "WHO"});
  for (const auto& [connection, vendor, who] : *tests) {
    const std::string text = one_line(who ? *who : who.error().message);
    table.add({first_of({connection, "(default)"}), vendor,
               who ? text : fmt::format("{} {}", painted("error", "error:"), text)});
    if (list) {
      list->add(json::object{{"connection", text_or_null(connection)},
                             {"vendor", text_or_null(vendor)},
                             {"who", text_or_null(who ? text : "")},
                             {"error", text_or_null(who ? "" : text)}});
    }
  }
  if (!list) {
    print(tests->empty() ? "there are no connections, and no vendor's usual settings\n"
                         : table.text());
  }
  return std::ranges::all_of(*tests, [](const auto& test) { return test.who.has_value(); })
             ? Exit::success
             : Exit::failed;
}

}  // namespace moorage::cli
