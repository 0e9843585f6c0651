#include <algorithm>

#include "store/rows.hpp"
#include "store/store.hpp"

namespace moorage::store {
namespace {

using core::RunNumber;

std::string select_runs(std::string_view rest) {
  return sql_for<core::RunHeader>(
             "SELECT {columns}, coalesce(owner, ''), is_caretaken, is_denied, "
             "has_work, has_obligations, "
             "number IN (SELECT run FROM commands WHERE was_applied IS NULL) FROM runs ") +
         std::string(rest);
}

template <class Record, class Container = std::vector<Record>>
Container read_all(Query& query) {
  Container records;
  while (query.next()) {
    records.push_back(read_record<Record>(query));
  }
  return records;
}

template <class T>
std::optional<T> only(std::vector<T> all) {
  return all.empty() ? std::nullopt : std::optional(std::move(all.front()));
}

/// The core indexes by these numbers without looking again.
bool is_whole(const core::RunRecords& run) {
  std::uint32_t expected = 0;
  return std::ranges::all_of(
             run.jobs,
             [&](const core::Job& job) { return std::to_underlying(job.number) == ++expected; }) &&
         std::ranges::all_of(run.tasks, [&](const core::Task& task) {
           return std::to_underlying(task.job) <= run.jobs.size() &&
                  std::ranges::all_of(task.needs,
                                      [&](auto need) { return need < run.tasks.size(); });
         });
}

}  // namespace

std::vector<RunEntry> Store::read_entries(Query& query) const {
  std::vector<RunEntry> entries;
  while (query.next()) {
    RunEntry& entry = entries.emplace_back();
    entry.header = read_record<core::RunHeader>(query);
    query.read(entry.owner);
    query.read(entry.is_caretaken);
    query.read(entry.is_denied);
    query.read(entry.has_work);
    query.read(entry.has_obligations);
    query.read(entry.has_commands);
    if (!entry.owner.empty() && !presence_.is_alive(entry.owner)) {
      entry.owner.clear();
    }
  }
  return entries;
}

std::optional<RunEntry> Store::find_run(std::string_view id) {
  static const auto sql = select_runs("WHERE id = ?");
  return only(read_entries(database_.query(sql.c_str()).with(id)));
}

std::optional<RunEntry> Store::find_run(RunNumber run) {
  static const auto sql = select_runs("WHERE number = ?");
  return only(read_entries(database_.query(sql.c_str()).with(run)));
}

std::vector<RunEntry> Store::latest_runs(std::size_t limit) {
  static const auto sql = select_runs("ORDER BY number DESC LIMIT ?");
  return read_entries(database_.query(sql.c_str()).with(limit));
}

std::vector<RunEntry> Store::unsettled_runs() {
  static const auto sql = select_runs(
      "WHERE number IN (SELECT number FROM runs WHERE has_work OR has_obligations "
      "UNION SELECT run FROM commands WHERE was_applied IS NULL) ORDER BY number");
  return read_entries(database_.query(sql.c_str()).with());
}

core::RunRecords Store::load(RunNumber run) {
  const Transaction snapshot(database_, Transaction::Mode::read);
  return read_run(run);
}

core::RunRecords Store::read_run(RunNumber run) {
  static const auto header_sql =
      sql_for<core::RunHeader>("SELECT {columns} FROM runs WHERE number = ?");
  static const auto tasks_sql =
      sql_for<core::Task>("SELECT {columns} FROM tasks WHERE run = ? ORDER BY position");
  static const auto jobs_sql =
      sql_for<core::Job>("SELECT {columns} FROM jobs WHERE run = ? ORDER BY number");
  Query header = database_.query(header_sql.c_str());
  if (!header.with(run).next()) {
    header.damaged();
  }
  core::RunRecords records{
      .header = read_record<core::RunHeader>(header),
      .tasks = read_all<core::Task>(database_.query(tasks_sql.c_str()).with(run)),
      .jobs =
          read_all<core::Job, std::deque<core::Job>>(database_.query(jobs_sql.c_str()).with(run)),
  };
  if (!is_whole(records)) {
    header.damaged();
  }
  return records;
}

flow::Source Store::source_of(RunNumber run) {
  Query query =
      database_.query("SELECT path, text FROM flows JOIN runs USING (version) WHERE number = ?");
  if (!query.with(run).next()) {
    query.damaged();
  }
  return {query.get<std::string>(), query.get<std::string>()};
}

std::optional<core::Task> Store::find_task(RunNumber run, std::string_view name) {
  static const auto sql =
      sql_for<core::Task>("SELECT {columns} FROM tasks WHERE run = ? AND name = ? LIMIT 1");
  return only(read_all<core::Task>(database_.query(sql.c_str()).with(run, name)));
}

std::vector<core::Job> Store::jobs_of_task(RunNumber run, std::string_view task) {
  static const auto sql =
      sql_for<core::Job>("SELECT {columns} FROM jobs WHERE run = ? AND task = ? ORDER BY number");
  return read_all<core::Job>(database_.query(sql.c_str()).with(run, task));
}

std::vector<core::Job> Store::unsettled_jobs(RunNumber run) {
  static const auto sql = sql_for<core::Job>(
      "SELECT {columns} FROM jobs WHERE run = ? AND (ended IS NULL OR search_until IS NOT NULL) "
      "ORDER BY number");
  return read_all<core::Job>(database_.query(sql.c_str()).with(run));
}

void Store::for_each_request(
    Duration reach,
    const std::function<void(const std::string&, const std::string&, const std::string&)>& visit) {
  Query query = database_.query(
      "SELECT driver, target, request FROM jobs WHERE driver <> ? AND sends > 0 "
      "AND created >= (SELECT max(created) FROM jobs) - ?");
  for (query.with(flow::process_driver, reach.count()); query.next();) {
    const auto driver = query.get<std::string>();
    const auto target = query.get<std::string>();
    visit(driver, target, query.get<std::string>());
  }
}

std::vector<NumberedEvent> Store::events(RunNumber run, std::int64_t after, std::size_t limit) {
  static const auto sql = sql_for<core::Event>(
      "SELECT sequence, {columns} FROM events WHERE run = ? AND sequence > ? "
      "ORDER BY sequence LIMIT ?");
  Query query = database_.query(sql.c_str());
  std::vector<NumberedEvent> events;
  for (query.with(run, after, limit); query.next();) {
    events.push_back({query.get<std::int64_t>(), read_record<core::Event>(query)});
  }
  return events;
}

std::int64_t Store::last_event(RunNumber run) {
  Query query = database_.query("SELECT coalesce(max(sequence), 0) FROM events WHERE run = ?");
  query.with(run).next();
  return query.get<std::int64_t>();
}

}  // namespace moorage::store
