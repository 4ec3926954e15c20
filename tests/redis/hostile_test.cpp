// Servers that are not Redis, or are broken. The clients are patient, so each message that names
// the defect also shows that the call didn't just time out.

#include <atomic>
#include <thread>

#include "common.hpp"
#include "support/fake_server.hpp"

namespace redis_test {
namespace {

using support::FakeServer;

std::string repeated(std::string_view text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

/// What a client may take in before it hangs up: its limit, and the kernel's buffers.
constexpr std::size_t kMostBytesTaken = std::size_t{48} << 20U;

void expect_cut_short(const std::string& head, const std::string& body, const std::string& why) {
  SCOPED_TRACE(head.substr(0, 20) + body.substr(0, 20));
  std::atomic<std::size_t> sent = 0;
  const FakeServer server{[&](const support::Fd& client) {
    if (support::receive_some(client).empty() || !support::send_all(client, head)) return;
    while (support::send_all(client, body)) sent += body.size();
  }};
  EXPECT_TRUE(fails(Errc::unavailable, why, locking(Client{server.url(), patient()})));
  EXPECT_LT(sent, kMostBytesTaken);
  EXPECT_EQ(server.accepted(), 1U);
}

void expect_rejected(const std::string& reply, const std::string& why) {
  SCOPED_TRACE(reply.substr(0, 40));
  const auto server = FakeServer::replying({reply});
  EXPECT_TRUE(fails(Errc::unavailable, why, locking(Client{server.url(), patient()})));
}

/// Gives every request but HELLO the same reply.
FakeServer always(std::function<std::string()> reply) {
  return answering([reply = std::move(reply)](const support::Command& words) {
    return words[0] == "HELLO" ? "*0\r\n" : reply();
  });
}

TEST(Hostile, EndlessRepliesAreCutShort) {
  const std::string filler(65536, 'x');
  expect_cut_short("+", filler, "a line has no end");
  expect_cut_short("$", std::string(65536, '1'), "a line has no end");
  expect_cut_short("*200000\r\n", "$65536\r\n" + filler + "\r\n", "larger than 16 MiB");
  expect_cut_short("*1000\r\n", "*1000\r\n" + repeated(":1\r\n", 1000), "too many elements");
}

TEST(Hostile, HugeRepliesAreRefusedFromTheirHeaders) {
  expect_rejected("$9000000000\r\n", "larger than 16 MiB");
  expect_rejected("*2\r\n:1\r\n$20000000\r\n", "larger than 16 MiB");
  expect_rejected("*100000000\r\n", "too many elements");
  expect_rejected("*9223372036854775807\r\n", "damaged");
  expect_rejected("$99999999999999999999999\r\n", "damaged");
  expect_rejected("*-2\r\n", "damaged");
}

TEST(Hostile, DeeplyNestedRepliesAreRefused) {
  expect_cut_short("", repeated("*1\r\n", 1000), "nested too deeply");
}

TEST(Hostile, OtherProtocolsAreNamedAsNotRedis) {
  expect_rejected("HTTP/1.1 400 Bad Request\r\n\r\n", "not from Redis");
  expect_rejected("SSH-2.0-OpenSSH_9.2\r\n", "not from Redis");
  expect_rejected(std::string{"\x15\x03\x03\x00\x02\x02\x46", 7}, "not from Redis");
  expect_rejected("%1\r\n+a\r\n+b\r\n", "not from Redis");
}

TEST(Hostile, AReplyThatTricklesDoesNotPutOffTheTimeout) {
  const FakeServer server{[](const support::Fd& client) {
    support::send_all(client, "$1000000\r\n");
    while (support::send_all(client, "x")) std::this_thread::sleep_for(5ms);
  }};
  EXPECT_TRUE(
      fails(Errc::unavailable, "no answer", locking(Client{server.url(), {.timeout = 200ms}})));
}

TEST(Hostile, WellFormedNonsenseIsNeverAGrant) {
  for (const char* reply : {"+PONG\r\n", ":-5\r\n", "*0\r\n", "*2\r\n:7\r\n:1\r\n", "$0\r\n\r\n"}) {
    SCOPED_TRACE(reply);
    std::atomic<bool> asked = false;
    // The clean-up that follows gets a sensible answer, so that the client need not wait for it.
    const auto server = always([&] { return asked.exchange(true) ? ":0\r\n" : reply; });
    for (const LockOptions& options : {kLong, kFenced}) {
      asked = false;
      EXPECT_TRUE(fails(Errc::unavailable, "not one that Redis gives",
                        locking(Client{server.url(), patient()}, "job", options)));
    }
  }
}

TEST(Hostile, AnErrorsTextIsShortenedAndMadePrintable) {
  const auto server = always([] { return "-ERR \x1b[2J" + std::string(50'000, 'x') + "\r\n"; });
  try {
    Client{server.url(), patient({.restart_grace = 0s})}.ping();
    FAIL();
  } catch (const latchkey::Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("ERR \\x1b[2J"));
    EXPECT_LT(std::string_view{error.what()}.size(), 1000U);
  }
}

TEST(Hostile, RedirectionsInACircleEnd) {
  std::atomic<int> port = 0;
  const auto server = always([&] { return "-MOVED 1 :" + std::to_string(port) + "\r\n"; });
  port = server.port();
  EXPECT_TRUE(fails(Errc::unavailable, "MOVED", locking(Client{server.url(), {.timeout = 1s}})));
}

}  // namespace
}  // namespace redis_test
