// A lock on a healthy server is kept, whatever happens to connections and to other locks.

#include <atomic>
#include <thread>

#include <latchkey/fence.hpp>

#include "common.hpp"
#include "support/fault_proxy.hpp"

namespace redis_test {
namespace {

const LockOptions kRenewed{.ttl = 1500ms, .watchdog = true};

/// Waits until the lease has been renewed so often, and so has outlived its TTL.
void expect_renewals(const Lock& lock, int count = 4) {
  for (int renewal = 0; renewal < count; ++renewal) {
    auto last = lock.remaining();
    EXPECT_EVENTUALLY(!lock.held() || std::exchange(last, lock.remaining()) < last);
  }
  EXPECT_TRUE(lock.held());
}

TEST(Renewal, NeedsNoSecondConnection) {
  const RedisServer server;
  Warnings warnings;
  const Client client{server.url(), warnings.listen()};
  support::RedisConnection admin = server.connect();
  Lock lock{client, "job", kRenewed};
  admin.call({"CONFIG", "SET", "maxclients", "1"});
  expect_renewals(lock);
  latchkey::fenced_set(client, "value", "1", 1);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(warnings.size(), 0U);
}

TEST(Renewal, GoesOnAfterThePasswordHasRotatedAndSoDoesTheRelease) {
  const RedisServer server{{.password = "secret1"}};
  support::FaultProxy link{server.port()};
  const Client client{"redis://:secret1@" + link.address(), patient()};
  Lock lock{client, "job", kRenewed};
  server.call({"CONFIG", "SET", "requirepass", "secret2"});
  expect_renewals(lock);
  EXPECT_EQ(lock.release(), ReleaseResult::released);

  // The other way round: only the renewals' connection is left.
  server.call({"CONFIG", "SET", "requirepass", "secret1"});
  Lock second{client, "second", kLong};
  const auto renews_apart = [&] {
    return second.extend(1h) && server.info("connected_clients") == "3";
  };
  ASSERT_EVENTUALLY(renews_apart() && renews_apart());
  server.call({"CONFIG", "SET", "requirepass", "secret2"});
  ASSERT_EQ(link.cut_containing("\r\nNX\r\n$2\r\nPX\r\n"), 1U);
  EXPECT_EVENTUALLY(server.info("connected_clients") == "2");
  EXPECT_TRUE(second.extend(1h));
  EXPECT_NE(second.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(server.keys().empty());
}

TEST(Renewal, TakesANewConnectionWhenAllOpenOnesHaveGoneSilent) {
  const RedisServer server;
  support::FaultProxy link{server.port()};
  const Client client{link.url(), patient()};
  const Lock lock{client, "job", {.ttl = 3s, .watchdog = true}};
  ASSERT_EVENTUALLY(link.accepted() == 2);
  expect_renewals(lock, 1);
  const auto calls = link.on_next("other", support::Fault::drop_request);
  auto stuck = wait_for(client, "other");
  calls.wait();
  link.on_next("job", support::Fault::drop_request).wait();
  expect_renewals(lock, 3);
  link.cut();
  EXPECT_TRUE(support::granted(stuck.get()));
}

TEST(Renewal, ShortLeasesOnASlowLinkDropNoConnection) {
  const RedisServer server;
  support::FaultProxy link{server.port()};
  link.delay(50ms);
  const Client client{link.url(), patient()};
  const Lock lock{client, "job", {.ttl = 3s, .watchdog = true}};
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (const char* name : {"a", "b", "c", "d"}) {
      threads.emplace_back([&client, name](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          support::error_from([&] {
            const Lock brief{client, name, {.ttl = 250ms, .watchdog = true}};
            static_cast<void>(support::eventually([&] { return !brief.held(); }, 400ms));
          });
        }
      });
    }
    expect_renewals(lock, 3);
  }
  EXPECT_EQ(link.accepted(), link.open_connections());
  EXPECT_LE(link.accepted(), 4U) << "calls, renewals, their spare, and a subscription";
}

TEST(Renewal, AndOtherCallsPassALargeValue) {
  const RedisServer server;
  support::FaultProxy link{server.port()};
  const Client client{link.url(), patient()};
  const auto slow = link.on_next("large", support::Fault::hold_request);
  auto write = std::async(std::launch::async, [&] {
    latchkey::fenced_set(client, "large", std::string(1U << 20U, 'x'), 1);
  });
  slow.wait();
  Lock lock{client, "job", kLong};
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(write.wait_for(0s), std::future_status::timeout);
  slow.release();
  write.get();
}

TEST(Login, IsRepeatedWhenAnOpenConnectionIsToldNoauth) {
  const RedisServer server;
  std::atomic<int> logins = 0;
  std::atomic<int> expired = 0;
  const auto gateway = answering([&](const support::Command& words) -> std::string {
    if (words[0] == "AUTH") {
      logins = std::stoi(words.back());
      return "+OK\r\n";
    }
    if (logins <= expired) return "-NOAUTH Authentication required.\r\n";
    return on_the_wire(server.try_call(words));
  });
  const auto credentials = [count = 0]() mutable {
    return latchkey::Credentials{.password = std::to_string(++count)};
  };
  const Client client{gateway.url(), patient({.credentials = credentials})};
  for (int round = 0; round < 3; ++round) {
    Lock lock{client, "job", kLong};
    expired = logins.load();
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_GT(logins, expired);
  }
}

TEST(Login, TheCallbackIsOneObjectAndItsCallsNeverOverlap) {
  const RedisServer server{{.password = "secret"}};
  std::atomic<int> inside = 0;
  std::atomic<int> counted = 0;
  const auto credentials = [&, count = 0]() mutable {
    EXPECT_EQ(++inside, 1);
    EXPECT_EQ(++count, ++counted);
    std::this_thread::yield();
    --inside;
    return latchkey::Credentials{.password = "secret"};
  };
  const Client client{"redis://" + server.address(), patient({.credentials = credentials})};
  for (int round = 0; round < 3; ++round) {
    expect_hand_over(client);
    server.call({"CLIENT", "KILL", "USER", "default"});
  }
  EXPECT_GE(counted, 3);
}

}  // namespace
}  // namespace redis_test
