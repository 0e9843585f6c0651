#include "api/views.hpp"

#include <limits>
#include <ranges>
#include <unordered_map>

#include "base/json.hpp"
#include "core/request.hpp"
#include "core/waiting.hpp"
#include "drivers/installed.hpp"

namespace moorage::api {
namespace {

json::object describe_task(const core::RunRecords& run, const core::Task& task, json::array jobs,
                           Time now) {
  json::array needs;
  for (const core::TaskIndex need : task.needs) {
    needs.emplace_back(run.tasks[need].name);
  }
  json::object described{{"id", task.name},
                         {"state", name_of(task.state)},
                         {"attempt", task.attempt},
                         {"reason", text_or_null(task.reason)},
                         {"waiting_for", text_or_null(core::waiting_for(run, task, now))},
                         {"started", time_or_null(task.started)},
                         {"ended", time_or_null(task.ended)}};
  described["needs"] = std::move(needs);
  described["outputs"] = core::outputs_to_json(task.outputs);
  described["jobs"] = std::move(jobs);
  return described;
}

}  // namespace

json::object describe_run(const store::RunEntry& run) {
  const core::RunHeader& header = run.header;
  return {{"id", header.id},
          {"flow", header.flow},
          {"state", name_of(header.state)},
          {"reason", text_or_null(header.reason)},
          {"owner", text_or_null(run.is_driven() ? store::LocalPresence::describe(run.owner) : "")},
          {"file", header.flow_path},
          {"params", stored_object(header.params)},
          {"created", format_time(header.created)},
          {"ended", time_or_null(header.ended)}};
}

json::object describe_run(const store::RunEntry& run, const core::RunRecords& records, Time now) {
  std::unordered_map<std::string_view, json::array> jobs_by_task;
  for (const core::Job& job : records.jobs) {
    jobs_by_task[job.task].emplace_back(describe_job(records.header, job));
  }
  json::array tasks;
  json::array hooks;
  for (const core::Task& task : records.tasks) {
    if (!task.is_dormant()) {
      (task.is_hook() ? hooks : tasks)
          .emplace_back(describe_task(records, task, std::move(jobs_by_task[task.name]), now));
    }
  }
  // The header that was read with the tasks is the one that agrees with them.
  store::RunEntry snapshot = run;
  snapshot.header = records.header;
  json::object described = describe_run(snapshot);
  described["tasks"] = std::move(tasks);
  described["hooks"] = std::move(hooks);
  return described;
}

json::object describe_job(const core::RunHeader& run, const core::Job& job) {
  json::object described = core::describe_job(run.number, job);
  described["run"] = run.id;
  described["console"] = text_or_null(drivers::console_link(job));
  return described;
}

json::object describe_event(const core::Event& event) {
  return {{"time", format_time(event.time)},      {"kind", name_of(event.kind)},
          {"task", text_or_null(event.task)},     {"event", event.what},
          {"detail", text_or_null(event.detail)}, {"actor", text_or_null(event.actor)}};
}

void for_each_job(Session& session, bool all,
                  const std::function<void(const store::RunEntry&, const core::Job&)>& visit) {
  store::Store& store = session.store();
  if (all) {
    for (const auto runs = store.latest_runs(std::numeric_limits<int>::max());
         const auto& run : runs | std::views::reverse) {
      for (const auto records = store.load(run.header.number);
           const core::Job& job : records.jobs) {
        visit(run, job);
      }
    }
    return;
  }
  for (const auto& run : store.unsettled_runs()) {
    for (const core::Job& job : store.unsettled_jobs(run.header.number)) {
      visit(run, job);
    }
  }
}

std::int64_t for_each_event(store::Store& store, core::RunNumber run, std::int64_t after,
                            const std::function<void(const core::Event&)>& visit) {
  constexpr std::size_t page_size = 4096;
  for (std::size_t count = page_size; count == page_size;) {
    const auto page = store.events(run, after, page_size);
    for (const auto& [sequence, event] : page) {
      visit(event);
      after = sequence;
    }
    count = page.size();
  }
  return after;
}

}  // namespace moorage::api
