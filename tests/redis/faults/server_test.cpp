// The server is down, frozen, forgetful, or holds something else under the lock's name.
#include <optional>

#include "redis/faults/fixtures.hpp"
#include "support/fake_server.hpp"

namespace faults {
namespace {

using ServerFault = Direct;
using NetworkFault = Proxied;

TEST_F(ServerFault, BusyDownWrongPasswordAndCancelledAreFourOutcomes) {
  const Lock holder{rival, "job"};
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));

  const support::Port nobody;
  EXPECT_ERROR_SAYING(unavailable, "\"job\" on " + nobody.address(),
                      Lock::try_acquire(Client{nobody.address(), {.timeout = 100ms}}, "job"));

  const support::RedisServer guarded{{.password = "right"}};
  EXPECT_ERROR(denied, Lock::try_acquire(Client{"redis://:wrong@" + guarded.address()}, "job"));
  EXPECT_ERROR_SAYING(denied, "password", Lock::try_acquire(Client{guarded.address()}, "job"));

  std::stop_source stop;
  auto waiter = in_background([&] { return Lock{client, "job", {}, stop.get_token()}; });
  EXPECT_EVENTUALLY(latchkey::inspect(rival, "job").waiters == 1);
  stop.request_stop();
  EXPECT_ERROR(cancelled, waiter.get());
}

TEST_F(ServerFault, AFullServerRefusesNewLocksButLetsHeldOnesGo) {
  Lock lock{client, "held"};
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_ERROR_SAYING(refused, "maxmemory", Lock::try_acquire(client, "job"));
  EXPECT_ERROR(refused, Lock::try_acquire(client, "job", {.fencing = true}));
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(ServerFault, TheServerFreezesDuringATimedAcquire) {
  const Lock holder{rival, "job"};
  const Client hasty = connect(kHasty);
  const auto began = Clock::now();
  auto waiter = in_background([&] { return Lock::try_acquire_for(hasty, "job", 1s); });
  EXPECT_EVENTUALLY(latchkey::inspect(rival, "job").waiters == 1);
  server.freeze();
  EXPECT_ERROR(unavailable, waiter.get());
  EXPECT_LT(Clock::now() - began, 1s + kHasty + kSlack);
  server.thaw();
}

TEST_F(ServerFault, TheServerDiesWhileALockIsInScope) {
  std::optional<Client> hasty = connect(kHasty);
  std::optional<Lock> lock{std::in_place, *hasty, "job", LockOptions{.ttl = kLong}};
  server.kill();
  const auto began = Clock::now();
  lock.reset();
  EXPECT_LT(Clock::now() - began, kHasty + kSlack);
  hasty.reset();
  EXPECT_LT(Clock::now() - began, 2 * kHasty + kSlack);
  auto kinds = events.kinds();
  std::erase(kinds, "renewal_failed");  // The check may notice before the release does.
  EXPECT_THAT(kinds, testing::ElementsAre("acquired", "release_failed"));
}

TEST_F(NetworkFault, AWaitRidesOutAnOutageLongerThanTheTimeout) {
  Lock holder{rival, "job", {.ttl = kLong}};
  auto waiter = in_background([hasty = through_proxy(kHasty)] { return Lock{hasty, "job"}; });
  EXPECT_EVENTUALLY(latchkey::inspect(rival, "job").waiters == 1);
  proxy.refuse();
  proxy.cut();
  holder.release();
  EXPECT_EQ(waiter.wait_for(kHasty + 200ms), std::future_status::timeout);
  proxy.restore();
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(NetworkFault, TheServerClosedAnIdleConnection) {
  // SIGPIPE would end this program.
  const Client proxied = through_proxy();
  const std::string large(64 * 1024, 'o');
  for (const auto how : {support::Close::fin, support::Close::reset}) {
    EXPECT_EQ(proxy.cut(how), 1U);
    // The first bytes draw a reset, and the rest are written to a broken socket.
    latchkey::fenced_set(proxied, "value", std::string(4 * 1024 * 1024, 'v'), 1);
    EXPECT_EQ(proxy.cut(how), 1U);
    Lock lock = Lock::try_acquire(proxied, "job", {.owner = large});
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
}

TEST_F(ServerFault, TheServerClosedTheConnectionOfAHeldLock) {
  Lock lock{client, "job"};
  EXPECT_EQ(server.call({"CLIENT", "KILL", "TYPE", "normal"}), 1);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(ServerFault, ScriptFlushBeforeEveryCall) {
  const auto flushed = [&]() -> const Client& {
    server.call({"SCRIPT", "FLUSH"});
    return client;
  };
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    Lock lock{flushed(), resource, {.fencing = true}};
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(flushed(), "job", 20ms)));
    EXPECT_EQ(latchkey::inspect(flushed(), "job").holders.size(), 1U);
    latchkey::fenced_set(flushed(), "value", "v", lock.fence());
    EXPECT_EQ(latchkey::fenced_get(flushed(), "value", lock.fence()), "v");
    flushed();
    EXPECT_TRUE(lock.extend(kLong));
    flushed();
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
}

TEST_F(ServerFault, TheKeyIsAHash) {
  Lock replaced{client, "job"};
  server.call({"DEL", "job"});
  server.call({"HSET", "job", "field", "data"});
  EXPECT_EQ(replaced.release(), ReleaseResult::lost);
  EXPECT_EQ(latchkey::inspect(client, "job").kind, latchkey::LockInfo::Kind::foreign);

  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    for (const bool fencing : {false, true}) {
      server.call({"PERSIST", "job"});
      EXPECT_FALSE(support::granted(Lock::try_acquire(client, resource, {.fencing = fencing})));
      EXPECT_ERROR_SAYING(refused, "no TTL", Lock(client, resource, {.fencing = fencing}));
      EXPECT_EQ(pttl("job"), -1ms);

      server.call({"EXPIRE", "job", "300"});
      EXPECT_FALSE(
          support::granted(Lock::try_acquire_for(client, resource, 20ms, {.fencing = fencing})));
      EXPECT_GT(pttl("job"), 1min);
    }
  }
  EXPECT_EQ(server.call({"HGET", "job", "field"}), "data");

  server.call({"PEXPIRE", "job", "100"});
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(client, "job", kPatience)));
}

TEST_F(ServerFault, AFencedValuesKeyHoldsAString) {
  server.call({"SET", "stock", "data"});
  EXPECT_ERROR(refused, latchkey::fenced_set(client, "stock", "v", 1));
  EXPECT_ERROR(refused, latchkey::fenced_get(client, "stock", 1));
  EXPECT_EQ(server.call({"GET", "stock"}), "data");
}

TEST_F(ServerFault, NoMessageHasThePassword) {
  const std::string password = "hunter2secret";
  support::RedisServer guarded{{.password = password}};
  const support::Port nobody;
  // Redis repeats the arguments of a command that it doesn't know.
  const auto echoing = support::FakeServer::replying(
      {"-ERR unknown command 'AUTH', with args beginning with: '" + password + "'\r\n"});
  const auto garbling = support::FakeServer::replying({password + "\r\n"});

  const auto open = [&](const std::string& rest, std::chrono::milliseconds timeout) {
    return Client{"redis://" + rest, {.timeout = timeout, .on_event = events.sink()}};
  };
  for (const Client& own : {open("nobody:" + password + '@' + guarded.address(), kHasty),
                            open(':' + password + '@' + guarded.address() + "/999", kHasty),
                            open(':' + password + '@' + server.address(), kHasty),
                            open(':' + password + '@' + echoing.address(), 100ms),
                            open(':' + password + '@' + garbling.address(), 100ms),
                            open(':' + password + '@' + nobody.address(), 50ms)}) {
    for (const auto& error : {support::error_from([&] { own.ping(); }),
                              support::error_from([&] { Lock(own, "job").release(); })}) {
      EXPECT_THAT(error ? error->what() : "",
                  testing::AllOf(testing::HasSubstr("127.0.0.1"),
                                 testing::Not(testing::HasSubstr("hunter"))));
    }
  }

  Lock lock{open(':' + password + '@' + guarded.address(), kHasty), "job"};
  guarded.call({"CONFIG", "SET", "requirepass", "another"});
  guarded.call({"CLIENT", "KILL", "USER", "default"});
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_EQ(events.of(Kind::release_failed).size(), 1U);
  for (const latchkey::Event& event : events.all()) {
    EXPECT_THAT(event.message, testing::Not(testing::HasSubstr("hunter")));
  }
}

}  // namespace
}  // namespace faults
