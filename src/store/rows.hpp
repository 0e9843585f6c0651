#pragma once

// Internal to `store`: how the core's records lie in rows. Each record's fields are listed once,
// and its column list, its writing and its reading all come from that.

#include <string>
#include <vector>

#include "core/records.hpp"
#include "store/database.hpp"

namespace moorage::store {

template <class Record, class Kind>
concept Is = std::same_as<std::remove_const_t<Record>, Kind>;

void for_each_field(Is<core::RunHeader> auto& run, auto&& field) {
  field("number", run.number);
  field("id", run.id);
  field("flow", run.flow);
  field("flow_path", run.flow_path);
  field("params", run.params);
  field("folder", run.folder);
  field("state", run.state);
  field("phase", run.phase);
  field("cause", run.cause);
  field("is_paused", run.is_paused);
  field("reason", run.reason);
  field("created", run.created);
  field("started", run.started);
  field("ended", run.ended);
}

void for_each_field(Is<core::Task> auto& task, auto&& field) {
  field("name", task.name);
  field("role", task.role);
  field("state", task.state);
  field("needs", task.needs);
  field("attempt", task.attempt);
  field("retries_spent", task.retries_spent);
  field("job", task.job);
  field("verdict", task.verdict);
  field("reason", task.reason);
  field("outputs", task.outputs);
  field("is_derived", task.is_derived);
  field("is_cleared", task.is_cleared);
  field("owes_on_kill", task.owes_on_kill);
  field("is_overdue", task.is_overdue);
  field("started", task.started);
  field("ended", task.ended);
  field("retry_at", task.retry_at);
  field("stop_deadline", task.stop_deadline);
}

void for_each_field(Is<core::Job> auto& job, auto&& field) {
  field("number", job.number);
  field("task", job.task);
  field("is_hook", job.is_hook);
  field("attempt", job.attempt);
  field("state", job.state);
  field("intent", job.intent);
  field("key", job.key);
  field("driver", job.driver);
  field("timeout", job.timeout);
  field("handle", job.handle);
  field("remote_id", job.remote_id);
  field("sends", job.sends);
  field("cancels", job.cancels);
  field("principal", job.principal);
  field("doubt_since", job.doubt_since);
  field("send_deadline", job.send_deadline);
  field("search_until", job.search_until);
  field("is_taken", job.is_taken);
  field("is_stale", job.is_stale);
  field("is_stray", job.is_stray);
  field("detail", job.detail);
  field("last_error", job.last_error);
  field("exit_code", job.exit_code);
  field("created", job.created);
  field("ended", job.ended);
  field("outputs", job.outputs);
  field("usage", job.usage);
  field("logs", job.logs);
  field("target", job.target);
  field("request", job.request);
}

void for_each_field(Is<core::Event> auto& event, auto&& field) {
  field("time", event.time);
  field("kind", event.kind);
  field("task", event.task);
  field("what", event.what);
  field("detail", event.detail);
  field("actor", event.actor);
}

// Lists and maps are stored as JSON.
void bind_field(Query& query, const core::Outputs& outputs);
void bind_field(Query& query, const std::vector<core::TaskIndex>& tasks);
void bind_field(Query& query, const auto& value) { query.bind(value); }
void read_field(Query& query, core::Outputs& outputs);
void read_field(Query& query, std::vector<core::TaskIndex>& tasks);
void read_field(Query& query, auto& value) { query.read(value); }

template <class Record>
Query& bind_record(Query& query, const Record& record) {
  for_each_field(record,
                 [&](const char* /*name*/, const auto& value) { bind_field(query, value); });
  return query;
}

template <class Record>
Record read_record(Query& query) {
  Record record;
  for_each_field(record, [&](const char* /*name*/, auto& value) { read_field(query, value); });
  return record;
}

/// `pattern` with `{columns}` and `{values}` filled in for the record.
template <class Record>
std::string sql_for(std::string_view pattern) {
  std::string columns;
  std::string values;
  const Record record;
  for_each_field(record, [&](const char* name, const auto& /*value*/) {
    columns.append(columns.empty() ? "" : ", ").append(name);
    values.append(values.empty() ? "?" : ", ?");
  });
  return fmt::format(fmt::runtime(pattern), fmt::arg("columns", columns),
                     fmt::arg("values", values));
}

}  // namespace moorage::store
