#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/changes.hpp"
#include "core/command.hpp"
#include "core/records.hpp"
#include "store/database.hpp"
#include "store/presence.hpp"

namespace moorage::store {

enum class CommandId : std::int64_t {};
enum class Epoch : std::int64_t {};

/// A node that wants a run.
struct Claimant {
  std::string node;
  bool as_caretaker = false;
  /// It has not had the run before, so its credentials may work where the owner's do not.
  bool is_untried = true;
};

/// A run's header, and who has it now.
struct RunEntry {
  core::RunHeader header;
  /// A live node, or empty.
  std::string owner;
  /// The owner only looks after its obligations, and gives way to any node that will do more.
  bool is_caretaken = false;
  bool has_work = false;
  bool has_obligations = false;
  bool has_commands = false;
  /// A service is turning down the owner's credentials.
  bool is_denied = false;

  [[nodiscard]] bool gives_way_to(const Claimant& claimant) const {
    const bool would_do_as_much = is_caretaken || !claimant.as_caretaker;
    return owner.empty() || owner == claimant.node || (is_caretaken && !claimant.as_caretaker) ||
           (is_denied && claimant.is_untried && would_do_as_much);
  }

  [[nodiscard]] bool is_settled() const { return !has_work && !has_obligations && !has_commands; }
  /// Whether some node is carrying it on.
  [[nodiscard]] bool is_driven() const { return !owner.empty() && !is_caretaken; }
};

struct StoredCommand {
  CommandId id;
  core::RunNumber run;
  core::Command command;
};

struct CommandReply {
  CommandId id;
  Result<std::string> outcome;
};

/// A run that a node has just taken.
struct Claim {
  Epoch epoch{};
  core::RunRecords records;
  flow::Source source;
};

/// One run's part of a commit.
struct RunWrite {
  Epoch epoch{};
  const core::RunRecords* records = nullptr;
  const flow::Source* source = nullptr;
  core::Changes changes;
  std::vector<CommandReply> replies;
  bool has_work = true;
  bool has_obligations = false;
  bool is_denied = false;
  /// The node gives the run up with this write.
  bool releases = false;
};

struct NumberedEvent {
  std::int64_t sequence = 0;
  core::Event event;
};

/// Runs, their ledgers and their commands, shared by every moorage process on one home. Each
/// operation is one transaction, and durable when it returns. Use one `Store` for each thread.
class Store {
 public:
  Store(std::string path, const Presence& presence);

  /// Names this store in every job's key.
  std::string installation();

  // ---- Ownership and writing

  /// Gives the run its number, and an id if it has none. Nothing if its id is taken.
  std::optional<Claim> create_run(core::RunHeader header, const flow::Source& source,
                                  const std::string& node);
  /// Nothing unless the run `gives_way_to` the claimant.
  std::optional<Claim> claim(core::RunNumber run, const Claimant& claimant);
  /// Returns the runs that now have another epoch. Nothing of theirs was written.
  std::vector<core::RunNumber> commit(std::span<const RunWrite> writes);

  // ---- Commands

  /// Stores the command, and wakes the run's owner if it has one.
  CommandId post(core::RunNumber run, const core::Command& command);
  /// Those that no owner has applied yet, oldest first.
  std::vector<StoredCommand> waiting_commands(const std::string& node);
  /// Nothing until it has been applied or refused.
  std::optional<Result<std::string>> reply_to(CommandId command);

  // ---- Reading

  std::optional<RunEntry> find_run(std::string_view id);
  std::optional<RunEntry> find_run(core::RunNumber run);
  /// Newest first.
  std::vector<RunEntry> latest_runs(std::size_t limit);
  /// Those with work, obligations or waiting commands, oldest first.
  std::vector<RunEntry> unsettled_runs();
  core::RunRecords load(core::RunNumber run);
  flow::Source source_of(core::RunNumber run);
  std::optional<core::Task> find_task(core::RunNumber run, std::string_view name);
  std::vector<core::Job> jobs_of_task(core::RunNumber run, std::string_view task);
  /// Open, or still searched for.
  std::vector<core::Job> unsettled_jobs(core::RunNumber run);
  /// The jobs that drivers have sent, up to `reach` before the latest, in bounded memory.
  void for_each_request(
      Duration reach, const std::function<void(const std::string& driver, const std::string& target,
                                               const std::string& request)>& visit);
  std::vector<NumberedEvent> events(core::RunNumber run, std::int64_t after, std::size_t limit);
  std::int64_t last_event(core::RunNumber run);

 private:
  std::int64_t save_flow(const flow::Source& source);
  bool write(const RunWrite& write);
  void write_header(const RunWrite& write);
  core::RunRecords read_run(core::RunNumber run);
  std::vector<RunEntry> read_entries(Query& query) const;

  Database database_;
  const Presence& presence_;
};

}  // namespace moorage::store
