#include "cli/progress.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "api/views.hpp"
#include "base/text.hpp"
#include "cli/format.hpp"
#include "cli/terminal.hpp"

namespace moorage::cli {
namespace {

using core::TaskState;

constexpr Duration frame_time = 100ms;

/// Which tasks get the rows when there are too many for the screen: the lower the sooner.
int claim_on_screen(const core::Task& task) {
  switch (task.state) {
    case TaskState::killing:
    case TaskState::unknown:
    case TaskState::failed:
      return 0;
    case TaskState::running:
    case TaskState::retrying:
      return 1;
    default:
      return is_final(task.state) ? 3 : 2;
  }
}

std::string frame_of(const core::RunRecords& run, std::size_t rows) {
  const Time now = current_time();
  std::vector<const core::Task*> tasks;
  for (const core::Task& task : run.tasks) {
    if (!task.is_dormant()) {
      tasks.push_back(&task);
    }
  }
  std::size_t hidden = 0;
  if (tasks.size() > rows) {
    hidden = tasks.size() - (rows > 0 ? rows - 1 : 0);
    std::ranges::sort(
        tasks, {}, [](const core::Task* task) { return std::pair(claim_on_screen(*task), task); });
    tasks.resize(tasks.size() - hidden);
    std::ranges::sort(tasks);
  }
  Table table(1);
  for (const core::Task* task : tasks) {
    table.add(task_row(run, *task, now));
  }
  const auto state = name_of(run.header.state);
  return fmt::format("{} {} {}: {}\n{}", run.header.id, painted(state, state),
                     elapsed(run.header.started, run.header.ended, now), task_counts(run),
                     table.text("  ")) +
         (hidden > 0 && rows > 0 ? fmt::format("  and {} more\n", hidden) : "");
}

class Screen {
 public:
  Screen(const api::Home& home, std::vector<Shown> runs)
      : presence_(home.nodes_folder()),
        store_(home.store_file(), presence_),
        runs_(std::move(runs)) {}

  void refresh() {
    std::string lines;
    for (Shown& run : runs_) {
      run.last_event =
          api::for_each_event(store_, run.number, run.last_event,
                              [&](const core::Event& event) { add(lines, run, event); });
    }
    if (!is_interactive()) {
      print(lines);
      return;
    }
    std::string frame;
    const TerminalSize size = terminal_size();
    const std::size_t rows_each = (size.rows - 1) / runs_.size();
    for (const Shown& run : runs_) {
      frame += rows_each > 0 ? frame_of(store_.load(run.number), rows_each - 1) : "";
    }
    // Lines are overwritten one by one: erasing from the top would fill the scrollback in tmux.
    std::string text = drawn_ > 0 ? fmt::format("\r\x1b[{}A", drawn_) : "";
    for (const auto line : split(lines, '\n')) {
      text += line.empty() ? "" : fmt::format("{}\x1b[K\n", line);
    }
    for (const auto line : split(frame, '\n')) {
      text += line.empty() ? "" : fmt::format("\r\x1b[K{}\n", clipped(line, size.columns));
    }
    print(text + "\x1b[J");
    drawn_ = std::ranges::count(frame, '\n');
  }

 private:
  void add(std::string& lines, const Shown& run, const core::Event& event) {
    const bool is_in_table = event.kind == core::Event::Kind::run ||
                             (event.kind == core::Event::Kind::task && event.what != "retrying");
    if (is_interactive() && is_in_table) {
      return;
    }
    if (const Time second = std::chrono::floor<std::chrono::seconds>(event.time);
        second != stamped_) {
      stamp_ = format_time(stamped_ = second).substr(11);
    }
    const bool names_run = runs_.size() > 1 && !event.task.empty();
    lines.append(stamp_)
        .append(" ")
        .append(names_run ? run.id + " " : "")
        .append(event_text(run.id, event))
        .append("\n");
  }

  store::LocalPresence presence_;
  store::Store store_;
  std::vector<Shown> runs_;
  std::ptrdiff_t drawn_ = 0;
  Time stamped_;
  std::string stamp_;
};

void show(const std::stop_token& stop, const api::Home& home, std::vector<Shown> runs) {
  try {
    Screen screen(home, std::move(runs));
    std::mutex mutex;
    std::condition_variable_any stopped;
    for (bool is_last = false; !is_last;) {
      is_last = stop.stop_requested();
      const Time began = current_time();
      screen.refresh();
      // However large the run, redrawing takes a small part of the time.
      const Duration cost = is_interactive() ? std::min<Duration>(current_time() - began, 1s) : 0ms;
      std::unique_lock lock(mutex);
      stopped.wait_for(lock, stop, frame_time + (cost * 10), [] { return false; });
    }
  } catch (const std::exception& fault) {
    complain(fmt::format("progress is no longer shown: {}", fault.what()));
  }
}

}  // namespace

Progress::Progress(const api::Home& home, std::vector<Shown> runs)
    : thread_(show, home, std::move(runs)) {}

}  // namespace moorage::cli
