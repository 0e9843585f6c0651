// The commands that change nothing.

#include <algorithm>
#include <limits>

#include "api/flows.hpp"
#include "api/logs.hpp"
#include "api/views.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"
#include "drivers/installed.hpp"

namespace moorage::cli {
namespace {

constexpr std::size_t latest_listed = 30;
constexpr std::size_t longest_json_line = std::size_t{1} << 20;

std::string to_the_second(Time time) {
  return format_time(std::chrono::floor<std::chrono::seconds>(time));
}

std::string run_note(const store::RunEntry& run) {
  if (is_final(run.header.state)) {
    return one_line(run.header.reason, 100);
  }
  if (!run.is_driven()) {
    return "no owner, so nothing advances until it is resumed";
  }
  return fmt::format("owned by {}{}", store::LocalPresence::describe(run.owner),
                     store::LocalPresence::is_suspended(run.owner) ? ", which is stopped" : "");
}

void list_runs(api::Session& session, const Options& options) {
  const bool all = options.all || options.json;
  auto runs = session.store().latest_runs(all ? std::numeric_limits<int>::max() : latest_listed);
  if (options.json) {
    JsonList list;
    std::ranges::for_each(runs,
                          [&](const store::RunEntry& run) { list.add(api::describe_run(run)); });
    return;
  }
  if (runs.empty()) {
    print("there are no runs yet\n");
    return;
  }
  const auto oldest = runs.back().header.number;
  std::ranges::copy_if(session.store().unsettled_runs(), std::back_inserter(runs),
                       [&](const store::RunEntry& run) { return run.header.number < oldest; });
  Table table(2);
  table.add({"RUN", "FLOW", "STATE", "STARTED", "TOOK", ""});
  for (const store::RunEntry& run : runs) {
    const core::RunHeader& header = run.header;
    table.add({header.id, header.flow, std::string(name_of(header.state)),
               to_the_second(header.started), elapsed(header.started, header.ended, current_time()),
               run_note(run)});
  }
  print(table.text());
}

void show_run(const store::RunEntry& entry, const core::RunRecords& run) {
  const Time now = current_time();
  const auto state = name_of(run.header.state);
  const std::string note = run_note(entry);
  print(fmt::format("{} of {}: {} {}{}\n", run.header.id, run.header.flow, painted(state, state),
                    elapsed(run.header.started, run.header.ended, now),
                    note.empty() ? "" : fmt::format(" ({})", note)));
  if (run.header.params != "{}") {
    print(fmt::format("parameters: {}\n", one_line(run.header.params)));
  }
  Table table(1);
  for (const core::Task& task : run.tasks) {
    if (!task.is_dormant()) {
      table.add(task_row(run, task, now));
    }
  }
  print(table.text("  "));
}

/// Turns a stream of log pieces into a JSON list with an item for each line.
class JsonLines {
 public:
  JsonLines() = default;
  JsonLines(const JsonLines&) = delete;
  JsonLines& operator=(const JsonLines&) = delete;

  bool add(int attempt, std::string_view bytes) {
    if (attempt != attempt_) {
      finish();
      attempt_ = attempt;
    }
    const Words pieces = split(bytes, '\n');
    for (const auto& piece : pieces) {
      line_ += piece;
      if ((&piece != &pieces.back() || line_.size() > longest_json_line) && !emit()) {
        return false;
      }
    }
    return true;
  }
  void finish() { std::ignore = line_.empty() || emit(); }

 private:
  bool emit() {
    return list_.add(json::object{{"attempt", attempt_}, {"line", std::exchange(line_, {})}});
  }

  JsonList list_;
  int attempt_ = 0;
  std::string line_;
};

}  // namespace

Outcome status(const api::Home& home, const Options& options) {
  api::Session session(home);
  if (options.run.empty()) {
    list_runs(session, options);
    return Exit::success;
  }
  const auto run = session.find_run(options.run);
  if (!run) {
    return std::unexpected(run.error());
  }
  const core::RunRecords records = session.store().load(run->header.number);
  options.json ? print_json(api::describe_run(*run, records, current_time()))
               : show_run(*run, records);
  return Exit::success;
}

Outcome jobs(const api::Home& home, const Options& options) {
  api::Session session(home);
  if (options.json) {
    JsonList list;
    api::for_each_job(session, options.all, [&](const auto& run, const auto& job) {
      list.add(api::describe_job(run.header, job));
    });
    return Exit::success;
  }
  Table table(4);
  table.add({"JOB", "RUN", "TASK", "DRIVER", "STATE", "AGE", "REMOTE ID", "NOTE", "CONSOLE"});
  api::for_each_job(session, options.all, [&](const store::RunEntry& run, const core::Job& job) {
    const bool is_unwatched = job.is_open() && run.owner.empty();
    table.add({core::JobId{run.header.number, job.number}.text(), run.header.id, job.task,
               job.driver, std::string(name_of(job.state)),
               elapsed(job.created, job.ended, current_time()), job.remote_id,
               job_note(run.header, job) +
                   (is_unwatched ? " (as last seen: no moorage is watching it)" : ""),
               drivers::console_link(job)});
  });
  print(table.size() > 1 ? table.text()
                         : fmt::format("there are no {}jobs\n", options.all ? "" : "live "));
  return Exit::success;
}

Outcome logs(const api::Home& home, const Options& options) {
  api::Session session(home);
  const auto run = session.find_run(options.run);
  const auto task =
      run ? session.find_task(run->header, options.task) : std::unexpected(run.error());
  if (!task) {
    return std::unexpected(task.error());
  }
  if (options.attempt > task->attempt && !options.follow) {
    return fail("{} has had only {}", task->name,
                counted(static_cast<std::size_t>(task->attempt), "attempt"));
  }
  const api::LogRequest request{options.task, options.attempt, options.follow};
  Result<> streamed;
  if (options.json) {
    JsonLines lines;
    streamed = api::stream_log(session, run->header, request,
                               [&](const core::Job& job, std::string_view bytes) {
                                 return lines.add(job.attempt, bytes);
                               });
    lines.finish();
  } else {
    // The headings go to standard error, so that standard output is only what the task printed.
    int attempt = task->attempt > 1 && options.attempt == 0 ? 0 : std::max(options.attempt, 1);
    streamed = api::stream_log(
        session, run->header, request, [&](const core::Job& job, std::string_view bytes) {
          if (std::exchange(attempt, job.attempt) != job.attempt) {
            print_to_stderr(fmt::format("--- attempt {} ---\n", job.attempt));
          }
          return print(bytes);
        });
  }
  return streamed ? Outcome(Exit::success) : std::unexpected(streamed.error());
}

Outcome history(const api::Home& home, const Options& options) {
  api::Session session(home);
  const auto run = session.find_run(options.run);
  if (!run) {
    return std::unexpected(run.error());
  }
  if (const auto task =
          options.task.empty() ? core::Task{} : session.find_task(run->header, options.task);
      !task) {
    return std::unexpected(task.error());
  }
  auto list = options.json ? std::make_optional<JsonList>() : std::nullopt;
  std::string text;
  api::for_each_event(session.store(), run->header.number, 0, [&](const core::Event& event) {
    // A command for the whole run bears on each of its tasks.
    const bool is_about_task = event.task == options.task ||
                               (event.task.empty() && event.kind == core::Event::Kind::command);
    if (!options.task.empty() && !is_about_task) {
      return;
    }
    if (list) {
      list->add(api::describe_event(event));
    } else {
      text += fmt::format("{} {}\n", to_the_second(event.time), event_text(run->header.id, event));
    }
  });
  print(text);
  return Exit::success;
}

Outcome check(const api::Home& home, const Options& options) {
  auto list = options.json ? std::make_optional<JsonList>() : std::nullopt;
  Exit exit = Exit::success;
  for (const std::string& file : options.flows) {
    auto checked = api::check_flow(home, file);
    if (!checked || !checked->flow) {
      exit = Exit::bad_input;
    }
    if (!checked) {
      complain(checked.error().message);
    } else if (list) {
      for (const auto& [at, severity, message] : checked->diagnostics.all()) {
        list->add(json::object{{"file", file},
                               {"line", at.line},
                               {"column", at.column},
                               {"severity", name_of(severity)},
                               {"message", message}});
      }
    } else {
      print_to_stderr(checked->diagnostics.print(file));
      print(checked->flow ? fmt::format("{}: ok\n", file) : "");
    }
  }
  return exit;
}

}  // namespace moorage::cli
