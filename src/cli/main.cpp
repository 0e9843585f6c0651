#include <csignal>
#include <exception>

#include <fcntl.h>
#include <CLI/CLI.hpp>

#include "cli/options.hpp"
#include "cli/terminal.hpp"
#include "drivers/postgres/postgres.hpp"

namespace moorage::cli {
namespace {

class Parser {
 public:
  Parser() {
    app_.require_subcommand(0, 1)->fallthrough();
    app_.set_version_flag("--version", "moorage " MOORAGE_VERSION);
    app_.add_option("--home", options_.home, "Where the store and logs are kept (or MOORAGE_HOME)");
    app_.footer("Exit codes: 0 succeeded, 1 failed, 2 bad input, 3 killed, 4 a person must act.");
    add_running();
    add_stopping();
    add_reading();
    add_asking();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : std::to_underlying(Exit::bad_input);
    }
    if (handler_ == nullptr) {
      print_to_stderr(app_.help());
      return std::to_underlying(Exit::bad_input);
    }
    const auto home = api::Home::find(options_.home);
    const Outcome outcome = home ? handler_(*home, options_) : std::unexpected(home.error());
    if (!outcome) {
      complain(outcome.error().message);
    }
    return std::to_underlying(outcome.value_or(Exit::bad_input));
  }

 private:
  CLI::App* command(const char* name, Handler handler, const char* description) {
    return app_.add_subcommand(name, description)->callback([this, handler] {
      handler_ = handler;
    });
  }

  /// A command that acts on a run, and is recorded in its history.
  CLI::App* decision(const char* name, Handler handler, const char* description) {
    CLI::App* app = command(name, handler, description);
    need(app, "RUN", options_.run, "The run's id");
    app->add_option("--reason", options_.reason, "Why, for the history");
    return app;
  }

  CLI::App* reader(const char* name, Handler handler, const char* description) {
    CLI::App* app = command(name, handler, description);
    app->add_flag("--json", options_.json, "Print JSON");
    return app;
  }

  /// An empty argument is most often an unset shell variable, and must not come to mean "all".
  static CLI::Option* take(CLI::App* app, const char* name, std::string& value,
                           const char* description) {
    return app->add_option(name, value, description)->check([](const std::string& text) {
      return text.empty() ? "it is empty" : "";
    });
  }
  static CLI::Option* need(CLI::App* app, const char* name, std::string& value,
                           const char* description) {
    return take(app, name, value, description)->required();
  }

  void add_running() {
    CLI::App* start = command("run", cli::run, "Run a flow here, with live progress");
    need(start, "FLOW", options_.flow, "The flow file");
    start->add_option("-p,--param", options_.params, "A parameter, as NAME=VALUE")
        ->allow_extra_args(false);
    take(start, "--id", options_.run, "The run's id, which makes this command safe to repeat");
    start->add_flag("--again", options_.again, "Run it again even if this id has succeeded");

    CLI::App* carry_on =
        command("resume", resume, "Carry on a paused run, or runs whose owner died");
    take(carry_on, "RUN", options_.run, "The run's id (default: all that have no owner)");
    for (CLI::App* app : {start, carry_on}) {
      app->add_option("--on-term", options_.on_term, "What SIGTERM does to the run (default: kill)")
          ->check(CLI::IsMember({"kill", "detach"}));
    }

    CLI::App* one = decision("clear", clear, "Stop a task's job, then run the task again");
    need(one, "TASK", options_.task, "The task");
    one->add_flag("--downstream", options_.downstream, "And all that needs it");
    one->add_flag("--upstream", options_.upstream, "And all that it needs");
    for (CLI::App* app : {one, decision("restart", restart, "Run again what did not succeed")}) {
      app->add_flag("--same-version", options_.same_version,
                    "Keep the flow as it was, not as it is today");
    }
  }

  void add_stopping() {
    CLI::App* killing =
        decision("kill", kill, "Stop a run or one task, and wait until its jobs have stopped");
    take(killing, "TASK", options_.task, "Only this task");
    CLI::App* aborting = decision("abort", abort, "Kill a run and close it for good");
    aborting->add_flag("--force", options_.force,
                       "Close it at once; its jobs go on being cancelled");
    CLI::App* marking = decision("mark", mark, "Stop a task's job, then give the task a verdict");
    need(marking, "TASK", options_.task, "The task");
    need(marking, "VERDICT", options_.verdict, "What it is to be")
        ->check(CLI::IsMember({"succeeded", "failed"}));
    for (CLI::App* app : {killing, aborting, marking}) {
      app->add_flag("--no-wait", options_.no_wait, "Return once the command is stored");
    }
    decision("pause", pause, "Start no more tasks until the run is resumed");

    CLI::App* resolving =
        command("resolve", resolve, "Record your verdict on a job that moorage cannot judge");
    need(resolving, "JOB", options_.job, "The job's id, as `moorage jobs` shows it");
    need(resolving, "VERDICT", options_.verdict, "How it ended; abandoned if it never ran")
        ->check(CLI::IsMember({"succeeded", "failed", "cancelled", "abandoned"}));
    resolving->add_option("--reason", options_.reason, "How you know, for the history");
  }

  void add_reading() {
    CLI::App* runs = reader("status", status, "List runs, or show the tasks of one");
    take(runs, "RUN", options_.run, "The run's id");
    runs->add_flag("--all", options_.all, "List every run, not only the open and the latest");
    reader("jobs", jobs, "List live jobs")
        ->add_flag("--all", options_.all, "And those that have ended");

    CLI::App* output = reader("logs", logs, "Print a task's output");
    need(output, "RUN", options_.run, "The run's id");
    need(output, "TASK", options_.task, "The task or hook");
    output->add_flag("-f,--follow", options_.follow, "Go on until the task has ended");
    output->add_option("--attempt", options_.attempt, "Only this attempt")
        ->check(CLI::Range(1, 1000000));

    CLI::App* events =
        reader("history", history, "Show what happened in a run, who did it, and why");
    need(events, "RUN", options_.run, "The run's id");
    take(events, "TASK", options_.task, "Only this task");
    reader("check", check, "Report every error in flow files")
        ->add_option("FLOW", options_.flows, "The flow files")
        ->required();
  }

  void add_asking() {
    reader("sweep", sweep, "List live jobs with our keys that the ledger has forgotten")
        ->add_option("--cancel", options_.names,
                     "Cancel those with these ids, and wait for them to stop")
        ->type_name("ID");
    CLI::App* test = app_.add_subcommand("connections", "Try the connections")
                         ->require_subcommand(1)
                         ->add_subcommand("test", "Say who we are for each connection")
                         ->callback([this] { handler_ = test_connections; });
    test->add_option("NAME", options_.names, "Only these");
    test->add_flag("--json", options_.json, "Print JSON");
  }

  CLI::App app_{"Runs workflows, and keeps custody of the jobs that they start.", "moorage"};
  Options options_;
  Handler handler_ = nullptr;
};

void prepare_process() {
  // A closed pipe or a file size limit is an error to report, and no reason to drop a run.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // Our parent may have had children reaped unseen.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  // If a standard stream was closed, the next file that we open must not take its place.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) {
      ::open("/dev/null", O_RDWR);
    }
  }
}

}  // namespace
}  // namespace moorage::cli

int main(int argc, char** argv) {
  using namespace moorage::cli;
  try {
    prepare_process();
    if (argc == 2 && argv[1] == moorage::drivers::postgres::client_command) {
      return moorage::drivers::postgres::be_client();
    }
    return Parser().run(argc, argv);
  } catch (const std::exception& fault) {
    complain(fault.what());
    return std::to_underlying(Exit::needs_a_person);
  }
}
