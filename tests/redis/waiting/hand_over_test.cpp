// A waiter holds on the releaser's message, without a request of its own.

#include <future>

#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>

#include "support/fault_proxy.hpp"
#include "support/gtest.hpp"
#include "support/redis_server.hpp"
#include "support/request_log.hpp"

namespace hand_over_test {
namespace {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;
using latchkey::LockOptions;

class HandOver : public testing::Test {
 protected:
  std::future<Lock> wait_in_queue(const Client& on, const LockOptions& options) const {
    auto waiter = std::async(std::launch::async, [=] { return Lock{on, "job", options}; });
    support::wait_until("the queue", [&] { return latchkey::inspect(direct, "job").waiters == 1; });
    return waiter;
  }

  /// One that has been waited for, as every lock is while it keeps changing hands.
  Lock contended_lock(const LockOptions& options) const {
    Lock first{direct, "job", options};
    auto second = wait_in_queue(direct, options);
    first.release();
    return second.get();
  }

  /// Releases `holder` until a waiter gets the lock by message, which a loaded machine may prevent.
  Lock granted_by_message(const LockOptions& options, std::int64_t* last_fence = nullptr) const {
    Lock lock;
    support::wait_until("a grant by message", [&] {
      lock = {};
      Lock holder = contended_lock(options);
      if (last_fence != nullptr) *last_fence = holder.fence();
      auto waiter = wait_in_queue(remote, options);
      holder.release();
      lock = waiter.get();
      return lock && lock.remaining() <= 1s;
    });
    return lock;
  }

  std::string channel() const { return server.call({"PUBSUB", "CHANNELS"}).texts().at(0); }

  void wait_for_two_scripts() const {
    support::RequestLog log{server};
    std::ptrdiff_t count = 0;
    support::wait_until("two requests", [&] {
      return (count += std::ranges::count(log.take_names(), "EVALSHA")) >= 2;
    });
  }

  /// Sends the messages of a hand-over, although "job" is another's.
  void expect_no_grant_by_message(std::future<Lock>& waiter, const std::string& token) const {
    wait_for_two_scripts();
    server.call({"PUBLISH", channel(), token + " 0"});
    server.call({"PUBLISH", channel(), token});
    wait_for_two_scripts();
    EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
    server.call({"DEL", "job"});
    EXPECT_TRUE(support::granted(waiter.get()));
  }

  /// A client's first wait takes no grant by message.
  void subscribe() const {
    server.call({"SET", "job", "another", "EX", "3600"});
    auto waiter = wait_in_queue(remote, {});
    server.call({"DEL", "job"});
    EXPECT_TRUE(support::granted(waiter.get()));
  }

  support::RedisServer server;
  support::FaultProxy link{server.port()};
  const Client direct{server.url(), {.timeout = 20s}};
  const Client remote{link.url(), {.timeout = 20s}};
};

TEST_F(HandOver, TheWaiterHoldsAtOnceWithAHigherFenceAndThenGetsItsWholeTtl) {
  link.delay(20ms);
  std::int64_t last_fence = 0;
  const Lock lock = granted_by_message({.ttl = 1h, .fencing = true}, &last_fence);
  EXPECT_GT(lock.fence(), last_fence);
  EXPECT_EQ(server.call({"GET", "job"}), std::string{lock.token()});
  EXPECT_EVENTUALLY(lock.remaining() > 50min);
  EXPECT_EVENTUALLY(server.keys("*:queue:*").empty());
}

TEST_F(HandOver, ALockThatIsDetachedAtOnceHasItsWholeTtl) {
  link.delay(20ms);
  Lock lock = granted_by_message({.ttl = 1h});
  static_cast<void>(lock.detach());
  EXPECT_GT(server.call({"TTL", "job"}).integer, 3000);
}

TEST_F(HandOver, ALockWithoutAWatchdogOrWithALargeMarginAsksFirst) {
  link.delay(20ms);
  subscribe();
  for (const LockOptions& options :
       {LockOptions{.ttl = 1h, .watchdog = false}, LockOptions{.ttl = 1h, .margin = 600ms}}) {
    Lock holder = contended_lock({});
    auto waiter = wait_in_queue(remote, options);
    holder.release();
    const Lock lock = waiter.get();
    EXPECT_GT(lock.remaining(), 50min);
  }
}

// The offer lapses, another takes the lock, the waiter asks again, and only then the message comes.
TEST_F(HandOver, ALateMessageAboutAnOfferThatHasLapsedGrantsNothing) {
  subscribe();
  for (const bool entry_was_dropped : {false, true}) {
    server.call({"SET", "job", "another", "EX", "3600"});
    auto waiter = wait_in_queue(remote, {});
    const std::string token = latchkey::inspect(direct, "job").first_waiters.at(0).token;
    const std::string queue = server.keys("*:queue:*").at(0);
    const std::string entry = server.call({"ZRANGE", queue, "0", "0"}).texts().at(0);
    entry_was_dropped ? server.call({"ZREM", queue, entry})
                      : server.call({"ZADD", queue, "-1", entry});
    expect_no_grant_by_message(waiter, token);
  }
}

TEST_F(HandOver, NorDoesOneWhoseLapseWasFoundByARequestThatWasUndecided) {
  subscribe();
  server.call({"SET", "job", "another", "EX", "3600"});
  auto waiter = wait_in_queue(remote, {});
  const std::string token = latchkey::inspect(direct, "job").first_waiters.at(0).token;
  // The offer has lapsed, and the key is free. Many dead waiters and a live one are ahead.
  server.call({"EVAL", R"(
    redis.call('ZADD', KEYS[1], -1, redis.call('ZRANGE', KEYS[1], 0, 0)[1])
    for n = 1, 150 do redis.call('ZADD', KEYS[1], n, '1 exclusive dead' .. n .. ' 1000 dead') end
    redis.call('ZADD', KEYS[1], 151, '1 exclusive poll:live 3600000 another')
    redis.call('DEL', 'job'))",
               "1", server.keys("*:queue:*").at(0)});
  support::wait_until("the hand-over", [&] { return server.call({"GET", "job"}) == "another"; });
  expect_no_grant_by_message(waiter, token);
}

// All names of one call have one token, so the message may be a late one about "first".
TEST_F(HandOver, AMessageGrantsNothingToACallForSeveralNames) {
  subscribe();
  server.call({"SET", "job", "another", "EX", "3600"});
  auto waiter = std::async(std::launch::async, [this] {
    return Lock{remote, latchkey::Resource::all({"first", "job"})};
  });
  support::wait_until("the queue", [&] { return latchkey::inspect(direct, "job").waiters == 1; });
  expect_no_grant_by_message(waiter, latchkey::inspect(direct, "job").first_waiters.at(0).token);
}

TEST_F(HandOver, OnAVerySlowLinkTheWaiterAsksFirst) {
  link.delay(60ms);
  subscribe();
  Lock holder = contended_lock({});
  auto waiter = wait_in_queue(remote, {.ttl = 1h});
  holder.release();
  const Lock lock = waiter.get();
  EXPECT_GT(lock.remaining(), 50min);
}

}  // namespace
}  // namespace hand_over_test
