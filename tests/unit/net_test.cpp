#include <gtest/gtest.h>

#include "net/crypto.hpp"
#include "net/program.hpp"
#include "net/url.hpp"

namespace moorage::net {
namespace {

TEST(Fibers, TakeTurnsOnlyWhileWaiting) {
  Reactor reactor;
  Io io(reactor);
  std::string order;
  std::function<void()> wake;
  io.spawn([&] {
    order += "a";
    io.await([&](std::function<void()> done) { wake = std::move(done); });
    order += "c";
  });
  io.spawn([&] {
    order += "b";
    io.sleep_until(current_time() + 2ms);
    wake();
    order += "d";
  });
  io.finish();
  EXPECT_EQ(order, "abcd");
}

TEST(Fibers, PassOnWhatTheyThrow) {
  Reactor reactor;
  Io io(reactor);
  std::function<void()> wake;
  io.spawn([&] {
    io.await([&](std::function<void()> done) { wake = std::move(done); });
    throw Fault("the disk is full");
  });
  EXPECT_THROW(wake(), Fault);
}

TEST(Fibers, AreUnwoundIfTheyNeverFinish) {
  Reactor reactor;
  const auto held = std::make_shared<int>();
  {
    Io io(reactor);
    io.spawn([&] {
      const std::vector copies{held};
      io.sleep_until(never);
      ADD_FAILURE() << "it went on";
    });
    EXPECT_EQ(held.use_count(), 2);
  }
  EXPECT_EQ(held.use_count(), 1);
}

Result<std::string> run(const std::string& script, Duration patience = 1min) {
  Reactor reactor;
  Io io(reactor);
  Result<std::string> printed;
  io.spawn([&] {
    printed = run_program(io, {.arguments = {"sh", "-c", script},
                               .input = "given",
                               .deadline = current_time() + patience});
  });
  io.finish();
  return printed;
}

TEST(Programs, GiveTheirOutputOrSayWhatWentWrong) {
  EXPECT_EQ(run("cat; echo noise >/dev/stderr").value_or(""), "given");
  EXPECT_EQ(run("head -c 1000000 /dev/zero").value_or("").size(), 1000000);
  EXPECT_EQ(run("echo broken >&2; exit 3").error().message, "`sh` exited 3: broken");
  EXPECT_EQ(run("sleep 600", 5ms).error().message, "`sh` did not answer in time");
  EXPECT_EQ(run("yes").error().message, "`sh` printed more than 16 MiB");
}

TEST(Urls, HaveQueriesFitToSign) {
  EXPECT_EQ(with_query("/p", {{"z", "b"}, {"none", ""}, {"z", "a"}, {"a", "x y/+é"}}),
            "/p?a=x%20y%2F%2B%C3%A9&z=a&z=b");
  EXPECT_EQ(with_query("/p?a=1", {{"b", "2"}}), "/p?a=1&b=2");
}

TEST(Headers, CannotBeSplit) {
  EXPECT_EQ(header_line("A", " token\n").value_or(""), "A: token");
  EXPECT_FALSE(header_line("A", "x\r\nB: y"));
  EXPECT_FALSE(header_line("A: x", "y"));
}

TEST(Base64, ComesBackAsItWent) {
  std::string bytes;
  for (int length = 0; length < 70; ++length, bytes += static_cast<char>(length * 83)) {
    EXPECT_EQ(from_base64(base64(bytes)), bytes);
    EXPECT_EQ(from_base64(base64_url(bytes)), bytes);
  }
  EXPECT_EQ(base64("any carnal"), "YW55IGNhcm5hbA==");
  EXPECT_EQ(from_base64("not*base64"), std::nullopt);
}

}  // namespace
}  // namespace moorage::net
