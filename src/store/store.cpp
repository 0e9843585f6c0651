#include "store/store.hpp"

#include <algorithm>

#include "store/rows.hpp"
#include "store/schema.hpp"

namespace moorage::store {

using core::RunNumber;
using Mode = Transaction::Mode;

Store::Store(std::string path, const Presence& presence)
    : database_(std::move(path)), presence_(presence) {
  migrate(database_);
}

std::string Store::installation() {
  Query query = database_.query("SELECT id FROM installation");
  if (!query.next()) {
    query.damaged();
  }
  return query.get<std::string>();
}

// ---- Ownership and writing

std::optional<Claim> Store::create_run(core::RunHeader header, const flow::Source& source,
                                       const std::string& node) {
  Transaction transaction(database_, Mode::write);
  if (find_run(header.id)) {
    return std::nullopt;
  }
  const auto latest = latest_runs(1);
  std::int64_t number = latest.empty() ? 1 : std::to_underlying(latest.front().header.number) + 1;
  if (header.id.empty()) {
    while (find_run(header.id = fmt::format("r{}", number))) {
      ++number;
    }
  }
  header.number = RunNumber{number};
  // A store that is restored from a backup gives numbers out again; their folders stay apart.
  header.folder = fmt::format("{}-{}", number, random_token(6));

  const std::int64_t version = save_flow(source);
  static const auto insert = sql_for<core::RunHeader>(
      "INSERT INTO runs (version, owner, {columns}) VALUES (?, ?, {values})");
  bind_record(database_.query(insert.c_str()).with(version, node), header).run();
  transaction.commit();
  return Claim{.epoch = Epoch{1}, .records = {.header = std::move(header)}};
}

std::int64_t Store::save_flow(const flow::Source& source) {
  const auto version_from = [&](const char* sql) {
    Query query = database_.query(sql);
    return query.with(source.path, source.text).next() ? query.get<std::int64_t>() : 0;
  };
  const auto latest = version_from(
      "SELECT version FROM flows WHERE version = (SELECT max(version) FROM flows WHERE path = ?) "
      "AND text = ?");
  return latest != 0
             ? latest
             : version_from("INSERT INTO flows (path, text) VALUES (?, ?) RETURNING version");
}

std::optional<Claim> Store::claim(RunNumber run, const Claimant& claimant) {
  Transaction transaction(database_, Mode::write);
  const auto entry = find_run(run);
  if (!entry || !entry->gives_way_to(claimant)) {
    return std::nullopt;
  }
  Claim claim{.records = read_run(run), .source = source_of(run)};
  {
    Query take = database_.query(
        "UPDATE runs SET owner = ?, is_caretaken = ?, is_denied = 0, epoch = epoch + 1 "
        "WHERE number = ? RETURNING epoch");
    take.with(claimant.node, claimant.as_caretaker, run).next();
    claim.epoch = take.get<Epoch>();
  }
  transaction.commit();
  return claim;
}

std::vector<RunNumber> Store::commit(std::span<const RunWrite> writes) {
  std::vector<RunNumber> lost;
  Transaction transaction(database_, Mode::write);
  for (const RunWrite& run : writes) {
    if (!write(run)) {
      lost.push_back(run.records->header.number);
    }
  }
  transaction.commit();
  return lost;
}

bool Store::write(const RunWrite& write) {
  static const auto put_task = sql_for<core::Task>(
      "INSERT OR REPLACE INTO tasks (run, position, {columns}) VALUES (?, ?, {values})");
  static const auto put_job =
      sql_for<core::Job>("INSERT OR REPLACE INTO jobs (run, {columns}) VALUES (?, {values})");
  static const auto add_event =
      sql_for<core::Event>("INSERT INTO events (run, sequence, {columns}) VALUES (?, ?, {values})");
  const core::RunRecords& records = *write.records;
  const core::Changes& changes = write.changes;
  const RunNumber run = records.header.number;

  bool flags_differ = false;
  {
    Query fence = database_.query(
        "SELECT (has_work, has_obligations, is_denied) <> (?, ?, ?) FROM runs "
        "WHERE number = ? AND epoch = ?");
    if (!fence.with(write.has_work, write.has_obligations, write.is_denied, run, write.epoch)
             .next()) {
      return false;
    }
    flags_differ = fence.get<bool>();
  }
  if (changes.header || flags_differ || write.releases) {
    write_header(write);
  }

  const auto write_task = [&](core::TaskIndex index) {
    bind_record(database_.query(put_task.c_str()).with(run, index), records.tasks[index]).run();
  };
  if (changes.flow) {
    database_.query("DELETE FROM tasks WHERE run = ?").with(run).run();
    for (core::TaskIndex index = 0; index < records.tasks.size(); ++index) {
      write_task(index);
    }
  } else {
    std::ranges::for_each(changes.tasks, write_task);
  }
  for (const auto number : changes.jobs) {
    bind_record(database_.query(put_job.c_str()).with(run), records.job(number)).run();
  }
  std::int64_t sequence = changes.events.empty() ? 0 : last_event(run);
  for (const auto& event : changes.events) {
    bind_record(database_.query(add_event.c_str()).with(run, ++sequence), event).run();
  }
  for (const auto& [id, outcome] : write.replies) {
    database_.query("UPDATE commands SET was_applied = ?, reply = ?, body = '' WHERE id = ?")
        .with(outcome.has_value(), outcome ? *outcome : outcome.error().message, id)
        .run();
  }
  return true;
}

void Store::write_header(const RunWrite& write) {
  static const auto update = sql_for<core::RunHeader>(
      "UPDATE runs SET ({columns}) = ({values}), has_work = ?, has_obligations = ?, is_denied = ?, "
      "owner = CASE WHEN ? THEN NULL ELSE owner END, version = coalesce(?, version) "
      "WHERE number = ?");
  const core::RunHeader& header = write.records->header;
  const auto version = write.changes.flow ? std::optional(save_flow(*write.source)) : std::nullopt;
  bind_record(database_.query(update.c_str()).with(), header)
      .with(write.has_work, write.has_obligations, write.is_denied, write.releases, version,
            header.number)
      .run();
}

// ---- Commands

CommandId Store::post(RunNumber run, const core::Command& command) {
  const std::string body = command.to_json();
  Transaction transaction(database_, Mode::write);
  CommandId id{};
  {
    Query insert = database_.query("INSERT INTO commands (run, body) VALUES (?, ?) RETURNING id");
    insert.with(run, body).next();
    id = insert.get<CommandId>();
  }
  const auto entry = find_run(run);
  transaction.commit();
  if (entry && !entry->owner.empty()) {
    presence_.wake(entry->owner);
  }
  return id;
}

std::vector<StoredCommand> Store::waiting_commands(const std::string& node) {
  Query query = database_.query(
      "SELECT commands.id, run, body FROM commands CROSS JOIN runs ON number = run "
      "WHERE was_applied IS NULL AND owner = ? ORDER BY commands.id");
  std::vector<StoredCommand> commands;
  for (query.with(node); query.next();) {
    commands.push_back({query.get<CommandId>(), query.get<RunNumber>(),
                        core::Command::from_json(query.get<std::string>())});
  }
  return commands;
}

std::optional<Result<std::string>> Store::reply_to(CommandId command) {
  Query query = database_.query(
      "SELECT was_applied, reply FROM commands WHERE id = ? AND was_applied IS NOT NULL");
  if (!query.with(command).next()) {
    return std::nullopt;
  }
  const bool was_applied = query.get<bool>();
  auto reply = query.get<std::string>();
  return was_applied ? Result<std::string>(std::move(reply))
                     : std::unexpected(Error{std::move(reply)});
}

}  // namespace moorage::store
