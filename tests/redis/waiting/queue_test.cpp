#include <atomic>
#include <ctime>
#include <thread>
#include <vector>

#include "client/process_runtime.hpp"
#include "redis/waiting/fixture.hpp"
#include "support/request_log.hpp"
#include "support/shared.hpp"

namespace waiting {
namespace {

using Waiting = OnRedis;

const std::string subscribe_request = "\nSUBSCRIBE\r";

TEST_F(Waiting, ServesProcessesInOrderOfArrival) {
  const support::Shared<std::atomic<std::size_t>> served;
  Lock holder{redis, "job", lasting};
  std::vector<support::Process> children;
  for (std::size_t place = 0; place < 5; ++place) {
    children.push_back(support::fork_test([&] {
      const Lock lock{connect(), "job", lasting};
      EXPECT_EQ((*served)++, place);
    }));
    wait_for_waiters(place + 1);
  }
  holder.release();
  for (auto& child : children) EXPECT_TRUE(succeeds(child));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Waiting, AReleaseWakesOneWaiter) {
  Lock holder{redis, "job", lasting};
  const Client shared = connect();
  std::vector<std::future<Lock>> line;
  line.reserve(6);
  for (int place = 0; place < 6; ++place)
    line.push_back(enqueue(place % 2 == 0 ? shared : connect()));
  WakeUps wake_ups{server};
  int releases = 0;
  for (auto& next : line) {
    EXPECT_TRUE(pending(next));
    holder.release();
    holder = outcome(next);
    EXPECT_EQ(wake_ups.count(), ++releases);
  }
}

TEST_F(Waiting, ANewcomerCannotBargeInAtARelease) {
  Lock holder{redis, "job", lasting};
  auto next = enqueue(connect(proxy().url()));
  proxy().hold(support::Direction::replies);
  holder.release();
  EXPECT_TRUE(server.call({"SET", "job", "barger", "NX", "PX", "60000"}).is_nil());
  proxy().restore();
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Waiting, AClientSubscribesOnceHoweverManyWait) {
  const Lock holder{redis, Resource::all({"a", "b"}), lasting};
  const Client client = connect();
  std::stop_source stop;
  for (int count = 0; count < 40; ++count)
    ask(client, count % 2 == 0 ? "a" : "b", lasting, stop.get_token());
  wait_for_waiters(20, "a");
  wait_for_waiters(20, "b");
  EXPECT_EQ(server.calls("subscribe"), 1);
  stop.request_stop();
  EXPECT_EVENTUALLY(server.keys() == std::vector<std::string>{"a", "b"});
}

TEST_F(Waiting, AWaiterThatTimesOutHasLeftTheQueueWhenItReturns) {
  const Lock holder{redis, "job", lasting};
  const Client client = connect();
  const auto began = std::chrono::steady_clock::now();
  EXPECT_FALSE(held(Lock::try_acquire_for(client, "job", 300ms)));
  EXPECT_GE(std::chrono::steady_clock::now() - began, 300ms);
  EXPECT_GT(server.calls("zadd"), 0);
  EXPECT_THAT(server.keys(), testing::ElementsAre("job"));
}

TEST_F(Waiting, ACancelledWaiterLeavesAndTheOthersKeepTheirOrder) {
  Lock holder{redis, "job", lasting};
  const Client client = connect();
  std::stop_source stop;
  auto first = std::async(std::launch::async, [&] {
    return Lock{client, "job", {}, stop.get_token()};
  });
  wait_for_waiters(1);
  auto second = enqueue(client);
  auto third = enqueue(connect());
  stop.request_stop();
  EXPECT_ERROR(cancelled, outcome(first));
  wait_for_waiters(2);
  holder.release();
  holder = outcome(second);
  EXPECT_TRUE(pending(third));
  holder.release();
  EXPECT_TRUE(held(outcome(third)));
}

TEST_F(Waiting, AForeignReleaseIsNoticed) {
  server.call({"SET", "job", "theirs", "PX", "3600000"});
  auto first = enqueue(connect());
  auto second = enqueue(connect());
  server.call({"DEL", "job"});
  Lock lock = outcome(first);
  EXPECT_TRUE(pending(second));
  lock.release();
  EXPECT_TRUE(held(outcome(second)));
}

TEST_F(Waiting, AnExpiryIsNoticed) {
  const Lock holder{redis, "job", lasting};
  auto next = enqueue(connect());
  server.call({"PEXPIRE", "job", "100"});
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Waiting, TheReleaseComesBeforeTheSubscriptionIsUp) {
  const auto subscribe = proxy().on_next(subscribe_request, support::Fault::hold_request);
  Lock holder{redis, "job", lasting};
  auto next = ask(connect(proxy().url()), "job");
  subscribe.wait();
  holder.release();
  EXPECT_TRUE(held(outcome(next)));
  EXPECT_EQ(server.calls("subscribe"), 0);
}

TEST_F(Waiting, TheSubscriptionsConnectionIsCut) {
  Lock holder{redis, "job", lasting};
  auto first = enqueue(connect(proxy().url()));
  auto second = enqueue(connect());
  ASSERT_EQ(proxy().cut_containing(subscribe_request), 1);
  ASSERT_EVENTUALLY(server.calls("subscribe") == 3);
  holder.release();
  holder = outcome(first);
  EXPECT_TRUE(pending(second));
  holder.release();
  EXPECT_TRUE(held(outcome(second)));
}

TEST_F(Waiting, WaitersThatWereTakenForDeadRejoinInTheirPlaces) {
  Lock holder{redis, "job", lasting};
  const Client client = connect();
  std::vector<std::future<Lock>> line;
  for (const Client& each : {client, connect(), client}) line.push_back(enqueue(each));
  server.call({"DEL", server.keys("*:queue:job").at(0)});
  wait_for_waiters(3);
  for (auto& next : line) {
    holder.release();
    holder = outcome(next);
  }
  EXPECT_TRUE(holder.held());
}

TEST_F(Waiting, CancellationRacesTheGrant) {
  Lock holder{redis, "job", lasting};
  std::stop_source stop;
  const Client client = connect(proxy().url());
  auto first = enqueue(client, "job", {.ttl = 1h, .watchdog = true}, stop.get_token());
  auto second = enqueue(connect());

  // Its claim will run, and the reply stay in the proxy().
  const auto claim = proxy().on_next("EVAL", support::Fault::hold_request);
  claim.wait();
  proxy().hold(support::Direction::replies);
  holder.release();
  claim.release();
  ASSERT_EVENTUALLY(server.call({"PTTL", "job"}).integer > 60'000);
  stop.request_stop();
  EXPECT_FALSE(held(outcome(first)));
  proxy().restore();

  EXPECT_EQ(outcome(second).release(), ReleaseResult::released);
  auto& runtime = latchkey::detail::Access::state(client)->runtime();
  std::size_t operations = 0;
  EXPECT_EVENTUALLY(
      (runtime.loop().run([&] { operations = runtime.engine().operations(); }), operations == 0));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Waiting, DeadWaitersAreSkippedAlthoughSomeoneListensToEveryChannel) {
  Lock holder{redis, "job", lasting};
  support::Process dead = queue_elsewhere("job", 5);
  support::RedisConnection monitor = server.connect();
  monitor.call({"PSUBSCRIBE", "*"});
  auto next = enqueue(connect(), "job", {.ttl = 1h, .owner = "alive"});
  dead.kill();
  wait_for_subscribers(1);
  holder.release();
  EXPECT_THAT(server.call({"GET", "job"}).text, testing::EndsWith(" alive"));
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Waiting, AForkedChildDoesNotKeepItsDeadParentsSubscription) {
  const Lock holder{redis, "job", lasting};
  const support::Shared<std::atomic<pid_t>> orphan;
  support::Process parent = support::fork_test([&] {
    [[maybe_unused]] auto waiter = enqueue(connect());
    if (fork() == 0) {
      *orphan = getpid();
      alarm(60);
    }
    pause();
  });
  ASSERT_EVENTUALLY(*orphan != 0);
  parent.kill();
  wait_for_subscribers(0);
  EXPECT_EQ(kill(*orphan, SIGKILL), 0) << "the child was still alive";
}

TEST_F(Waiting, TheFirstWaiterIsKilled) {
  Lock holder{redis, "job", lasting};
  support::Process first = queue_elsewhere("job", 20);
  auto next = enqueue(connect(), "job", {.ttl = 1h, .owner = "alive"});
  first.kill();
  wait_for_subscribers(1);
  holder.release();
  EXPECT_THAT(server.call({"GET", "job"}).text, testing::EndsWith(" alive"));
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Waiting, TheFirstWaiterIsFrozen) {
  Lock holder{redis, "job", lasting};
  support::Process first = queue_elsewhere("job", 100);
  auto next = enqueue(connect());
  WakeUps wake_ups{server};
  first.pause();
  holder.release();
  EXPECT_LE(server.call({"PTTL", "job"}).integer, 1000);
  holder = outcome(next);
  EXPECT_EQ(wake_ups.count(), 1) << "one offer, however many it had queued";
  EXPECT_EQ(waiters(), 0);

  first.resume();
  wait_for_waiters(100);
}

TEST_F(Waiting, ALongWaitTakesFewRequestsAndLittleCpu) {
  const Lock holder{redis, "job", lasting};
  const Client client = connect();
  std::stop_source stop;
  for (int count = 0; count < 200; ++count) ask(client, "job", lasting, stop.get_token());
  wait_for_waiters(200);
  // Queued is not yet idle: once the subscription is up, the first waiter has all the others ask
  // again. Each ping follows one step down the connection: its answer, their requests, their
  // repeats.
  for (int step = 0; step < 3; ++step) client.ping();

  support::RequestLog log{server};
  const auto began = std::chrono::steady_clock::now();
  const std::clock_t cpu_before = std::clock();
  std::this_thread::sleep_for(1500ms);
  const double cpu = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const auto requests = static_cast<double>(log.take().size());
  const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - began;
  EXPECT_GT(requests, 0);
  EXPECT_LE(requests / passed.count(), 20);
  EXPECT_LE(cpu / passed.count(), 0.1);
  stop.request_stop();
}

TEST_F(Waiting, ThousandsOfRenewedLocksOverASlowLink) {
  proxy().delay(25ms);  // Renewed one after another, they would need 100 s for a round.
  const Client client = connect(proxy().url());
  std::vector<std::future<Lock>> asked;
  asked.reserve(2000);
  for (int index = 0; index < 2000; ++index) {
    asked.push_back(ask(client, std::to_string(index), {.ttl = 9s, .watchdog = true}));
  }
  std::vector<Lock> locks;
  locks.reserve(asked.size());
  for (auto& each : asked) locks.push_back(outcome(each));

  ASSERT_EVENTUALLY(server.calls("pexpire") >= 4000);
  EXPECT_EQ(std::count_if(locks.begin(), locks.end(), held), 2000);
  EXPECT_EQ(server.keys("[0-9]*").size(), 2000U);
}

}  // namespace
}  // namespace waiting
