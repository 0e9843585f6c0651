#include <gmock/gmock.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "unit/flows.hpp"

namespace moorage::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class NoValues final : public flow::Scope {
 public:
  [[nodiscard]] json::value look_up(const flow::Reference& /*reference*/) const override {
    return {};
  }
};

std::string request_part(const flow::Task& task, std::string_view key) {
  return json::serialize(member(flow::render(*task.request, NoValues()).value(), key));
}

TEST(Flow, ErrorsNameThePlaceAndTheLikelyFix) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"", "f:1:1: error: a flow is a mapping with a `tasks` key"},
      {"task:\n  a: {}",
       "f:1:1: error: the flow has no tasks; add some under `tasks`\nf:1:1: error: unknown flow "
       "key `task`; did you mean `tasks`?"},
      {"tasks:\n  a: {depends_on: b}",
       "f:2:7: error: unknown task key `depends_on`; did you mean `needs`?"},
      {"tasks:\n  a: {}\n  a: {}", "f:3:3: error: duplicate key `a`, first given on line 2"},
      {"tasks:\n  a: {needs: c}\n  b: {needs: a}\n  c: {needs: b}",
       "f:2:14: error: these tasks need each other in a cycle: a -> c -> b -> a"},
      {"tasks:\n  a: {needs: a}", "f:2:14: error: these tasks need each other in a cycle: a -> a"},
      {"tasks:\n  a: {}\n  b:\n    needs: a, c",
       "f:4:12: error: write several tasks as a list: [a, c]"},
      {"tasks:\n  a: echo hi", "f:2:6: error: a task is a mapping; write `run: echo hi`"},
      {"tasks:\n  a: {timeout: 30}", "f:2:16: error: expected a duration with its unit"},
      {"tasks:\n  a: {retries: -1}", "f:2:16: error: expected a whole number from 0"},
      {"tasks:\n  a:\n    run:", "f:3:9: error: expected text, but found nothing"},
      {"tasks:\n  a:\n    run: ! grep x y", "f:3:10: error: YAML reads a leading `!` as a tag"},
      {"tasks:\n\ta: {}", "f:2:1: error: not valid YAML"},
      {"tasks:\n  a: {run: x, uses: aws/redshift}", "f:2:21: error: give either `run` or `uses`"},
      {"tasks:\n  a: {uses: aws/redshfit}",
       "f:2:13: error: unknown driver `aws/redshfit`; did you mean `aws/redshift`?"},
      {"tasks:\n  a: {uses: aws/redshift, with: {WorkgroupName: w, sql: x}}",
       "f:2:52: error: unknown field `sql`; did you mean `Sql`?"},
      {"tasks:\n  a: {uses: aws/redshift, with: {Sql: x}}",
       "f:2:33: error: give exactly one of the fields ClusterIdentifier"},
      {"tasks:\n  a: {uses: aws/emr-serverless, with: {applicationId: a}}",
       "f:2:39: error: the field `executionRoleArn` is missing"},
      {"params: {n: {type: integer, default: many}}\ntasks: {a: {}}",
       "f:1:38: error: `many` is not an integer"},
      {"params: {n: {type: dat}}\ntasks: {a: {}}",
       "f:1:20: error: unknown parameter type `dat`; did you mean `date`?"},
      {"params: {n: {choices: [a, b], default: c}}\ntasks: {a: {}}",
       "f:1:40: error: `c` is not one of a, b"},
      {"params: {day: 1}\ntasks:\n  a:\n    run: |\n      é ${{ 1 }}\n      é ${{ params.dya }}",
       "f:6:9: error: unknown parameter `dya`; did you mean `day`?"},
      {"tasks:\n  a: {}\n  b: {run: [echo, '${{ tasks.a.outputs.x }}']}",
       "f:3:20: error: the task `a` may not have ended yet; add `a` to `needs`"},
      {"tasks:\n  a:\n    run: echo ${{ 1", "f:3:15: error: this `${{` is never closed"},
      {"tasks:\n  a: {}\n  b: {needs: a, if: tasks.a.state == 'succeded'}",
       "f:3:21: error: it can never be 'succeded'; did you mean `succeeded`?"},
      {"tasks:\n  a: {run: x, shell: 'bash {0}'}",
       "f:2:22: error: `shell` is a program and its options"},
      {"tasks: {finally: {}}\nfinally: x", "f:2:10: error: this hook is called `finally`"},
      {"tasks: {a: {}}\n---\ntasks: {b: {}}", "f:3:1: error: a second YAML document"},
      {"tasks:\n  caf\xE9: {}",
       "f:2:7: error: invalid trailing UTF-8 octet; save the file as UTF-8 text"},
  };
  for (const auto& [text, message] : cases) {
    const Compiled compiled = compile(text);
    EXPECT_EQ(compiled.flow, nullptr) << text;
    EXPECT_THAT(compiled.messages, StartsWith(message));
  }
}

TEST(Flow, AFieldThatIsNothingLikeOursIsSentWithAWarning) {
  const auto [flow, messages] = compile(
      "tasks: {a: {uses: aws/redshift, with: {WorkgroupName: w, Sql: x, Novelty: [1, '2', true, "
      "1.10]}}}");
  EXPECT_THAT(messages, HasSubstr("warning: unknown field `Novelty`"));
  EXPECT_EQ(request_part(flow->tasks[0], "Novelty"), R"([1,"2",true,"1.10"])");
}

TEST(Flow, TakesYamlAsPeopleWriteIt) {
  const auto [flow, messages] = compile(
      "\xEF\xBB\xBF---\r\n"
      "x-base: &base {retries: 2, run: true, timeout: 1h}\r\n"
      "defaults: {retry_delay: 5s, timeout: 2h}\r\n"
      "tasks:\r\n"
      "  抽出: {retries: 3, <<: *base}\r\n"
      "  2: {<<: [*base], needs: 抽出, timeout: null}\r\n"
      "  join:\r\n");
  ASSERT_EQ(messages, "");
  EXPECT_EQ(flow->name, "test");
  EXPECT_EQ(flow->tasks[0].retries, 3);
  EXPECT_EQ(flow->tasks[0].retry_delay, 5s);
  EXPECT_EQ(flow->tasks[0].timeout, 1h);
  EXPECT_EQ(request_part(flow->tasks[0], "argv"), R"(["/bin/sh","-e","-c","true"])");
  EXPECT_EQ(flow->tasks[1].needs, std::vector<flow::TaskIndex>{0});
  EXPECT_EQ(flow->tasks[1].timeout, std::nullopt);
  EXPECT_EQ(flow->tasks[2].driver, "");
}

TEST(Flow, AHookTakesItsTasksSurroundingsButNotItsLimits) {
  const auto [flow, messages] =
      compile("defaults: {retries: 5, timeout: 2h}\ntasks: {a: {env: {X: y}, run: x, on_kill: z}}");
  const flow::Task& hook = flow->tasks[flow->tasks[0].hooks[flow::Role::on_kill]];
  EXPECT_EQ(hook.retries, 0);
  EXPECT_EQ(hook.timeout, 10min);
  EXPECT_EQ(request_part(hook, "env"), R"({"X":"y"})");
}

std::string messages_for_task(const std::string& body) {
  return compile(
             "params: {text: x, n: 1, day: {type: date}, list: [a], pick: {choices: [a]}}\n"
             "vars: {shell: sh, bucket: 'a b', derived: '${{ params.text }}', all: [x, y]}\n"
             "env: {OWN: literal, PASSED: '${{ params.text }}'}\n"
             "tasks:\n  up: {}\n  a:\n    needs: up\n    " +
             body)
      .messages;
}

TEST(Splicing, OutsideTextIsRefusedInCode) {
  for (const char* expression :
       {"params.text", "params.list[0]", "env.HOME", "env.PASSED", "vars.derived",
        "tasks.up.outputs.x", "secrets.X", "'a' + params.text", "params.n && params.text",
        "to_json(params.list)", "from_json(params.text).x", "[params.text]"}) {
    EXPECT_THAT(messages_for_task(fmt::format("run: echo ${{{{ {} }}}}", expression)),
                HasSubstr("may not be spliced"))
        << expression;
  }
  for (const char* body :
       {"run: [bash, -ec, 'echo ${{ params.text }}']", "run: ['${{ params.text }}']",
        "run: [python3, -c, '${{ params.text }}']", "on_kill: echo ${{ params.text }}",
        "run: [sh, -c, --, '${{ params.text }}']",
        "run: [bash, -eo, pipefail, -c, '${{ params.text }}']",
        "run: ['${{ vars.shell }}', -c, '${{ params.text }}']",
        "run: [env, /usr/bin/python3.11, -uc, '${{ params.text }}']",
        "run: [psql, '--command=${{ params.text }}']", "run: [ssh, host, '${{ params.text }}']",
        "run: [sudo, '${{ params.text }}']",
        "uses: aws/redshift\n    with: {WorkgroupName: w, Sqls: '${{ params.list }}'}",
        "uses: aws/redshift\n    with: ${{ from_json(params.text) }}"}) {
    EXPECT_THAT(messages_for_task(body), HasSubstr("may not be spliced")) << body;
  }
}

TEST(Splicing, TheErrorShowsTheRewrite) {
  EXPECT_THAT(messages_for_task("run: echo ${{ params.text }}"),
              HasSubstr(R"(add `env: {TEXT: "${{ params.text }}"}` and write "$TEXT")"));
  EXPECT_THAT(
      messages_for_task(
          "uses: aws/redshift\n    with: {WorkgroupName: w, Sql: 'SELECT ${{ params.text }}'}"),
      HasSubstr(
          R"(write :text and add `Parameters: [{name: text, value: "${{ params.text }}"}]`)"));
}

TEST(Splicing, WhatCannotCarryCodeIsAllowed) {
  for (const char* expression :
       {"params.n", "params.day", "params.pick", "vars.bucket", "vars.all[params.n]", "env.OWN",
        "run.id", "tasks.up.state", "int(params.text)", "path(env.HOME)", "params.text == 'x'",
        "unsafe(secrets.X)"}) {
    EXPECT_EQ(messages_for_task(fmt::format("run: echo ${{{{ {} }}}}", expression)), "")
        << expression;
  }
  EXPECT_EQ(messages_for_task("run: [python3, job.py, -c, '${{ params.text }}']"), "");
  EXPECT_EQ(messages_for_task("run: [sh, -c, 'echo $1', -, '${{ params.text }}']"), "");
}

TEST(Limits, AnAliasBombIsRefused) {
  std::string text = "x-0: &a0 [x, x]\n";
  for (int level = 1; level < 50; ++level) {
    text += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  EXPECT_THAT(compile(text).messages, HasSubstr("with its aliases expanded"));
}

TEST(Limits, VarsThatDoubleAreRefused) {
  std::string text = "tasks: {a: {}}\nvars:\n  v0: ''\n";
  for (int level = 1; level < 50; ++level) {
    text += fmt::format("  v{0}: ${{{{ vars.v{1} }}}}${{{{ vars.v{1} }}}}\n", level, level - 1);
  }
  EXPECT_THAT(compile(text).messages, HasSubstr("expands to more than"));
}

TEST(Limits, ExtremeNestingIsRefused) {
  EXPECT_THAT(compile(std::string(1000000, '[')).messages, HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(compile("tasks: {a: {if: '" + std::string(100000, '(') + "'}}").messages,
              HasSubstr("more than 256 terms"));
}

TEST(Limits, ALongChainIsWalkedWithoutRecursion) {
  std::string text = "tasks:\n  t0: {needs: t49999}\n";
  for (int task = 1; task < 50000; ++task) {
    text += fmt::format("  t{}: {{needs: t{}}}\n", task, task - 1);
  }
  EXPECT_THAT(compile(text).messages, HasSubstr("cycle: t0 -> t49999 -> t49998"));
}

}  // namespace
}  // namespace moorage::testing
