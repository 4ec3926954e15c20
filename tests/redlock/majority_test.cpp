// All nodes answer, but not alike.

#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include <latchkey/detail/client/access.hpp>
#include <latchkey/mutex.hpp>
#include <latchkey/run_once.hpp>

#include <latchkey/list.hpp>

#include "redlock/nodes.hpp"
#include "store/admin.hpp"
#include "support/request_log.hpp"

namespace redlock_test {
namespace {

TEST(Redlock, ACycleIsTwoRequestsToEachNode) {
  Nodes nodes{3};
  const Client client = nodes.warm_client();
  client.ping();
  support::RequestLog log{nodes[0]};
  Lock lock{client, "job"};
  ASSERT_EVENTUALLY(nodes.having("job") == 3);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  ASSERT_EVENTUALLY(nodes.having("job") == 0);
  EXPECT_THAT(log.take_names(), testing::ElementsAre("SET", "EVALSHA"));
}

TEST(Redlock, CountsValidityFromBeforeTheVote) {
  Nodes nodes{3};
  support::FaultProxy& first = nodes.proxy(0);
  support::FaultProxy& second = nodes.proxy(1);
  const Client client = nodes.warm_client();
  first.delay(50ms);
  second.delay(50ms);
  client.ping();
  EXPECT_LE(Lock(client, "job", {.ttl = 10s}).remaining(), 10s - 100ms - 102ms);
}

TEST(Redlock, ExcludesAPlainSetNxClientBothWays) {
  Nodes nodes{5};
  const Client client = nodes.warm_client();
  const auto plain_votes = [&](std::size_t asked) {
    int votes = 0;
    for (std::size_t node = 0; node < asked; ++node) {
      votes += nodes[node].call({"SET", "job", "plain", "NX", "PX", "600000"}) == "OK" ? 1 : 0;
    }
    return votes;
  };
  {
    const Lock lock{client, "job"};
    ASSERT_EVENTUALLY(nodes.having("job") == 5);
    EXPECT_EQ(plain_votes(5), 0);
  }
  ASSERT_EVENTUALLY(nodes.having("job") == 0);
  EXPECT_EQ(plain_votes(3), 3);
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job", {.ttl = kLongTtl})));
  client.ping();  // Behind the undo, on every node.
  EXPECT_EQ(nodes.having("job"), 3);
  EXPECT_EQ(latchkey::inspect(client, "job").holders.at(0).token, "plain");
}

TEST(Redlock, OutvotesAMinorityAndLeavesItsKeysAlone) {
  Nodes nodes{5};
  nodes[0].call({"SET", "job", "other"});
  nodes[1].call({"CONFIG", "SET", "maxmemory", "1"});
  const Client client = nodes.warm_client();
  Lock lock{client, "job"};
  EXPECT_TRUE(lock.extend(kLongTtl));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(nodes[0].call({"GET", "job"}), "other");
  EXPECT_EQ(latchkey::inspect(client, "job").kind, latchkey::LockInfo::Kind::free);
}

TEST(Redlock, TakesHalfOfAnEvenNumberForNoMajority) {
  Nodes nodes{4};
  nodes[0].call({"SET", "job", "other"});
  nodes[1].call({"SET", "job", "other"});
  const Client client = nodes.warm_client();
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job", {.ttl = kLongTtl})));
  client.ping();
  EXPECT_EQ(nodes.having("job"), 2);
}

TEST(Redlock, PassesOnARefusalThatAMajorityShares) {
  Nodes nodes{3};
  const Client client = nodes.warm_client();
  nodes[0].call({"CONFIG", "SET", "maxmemory", "1"});
  nodes[1].call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_ERROR_SAYING(refused, "OOM", Lock::try_acquire(client, "job", {.ttl = kLongTtl}));
  EXPECT_ERROR_SAYING(refused, "OOM", client.ping());
  EXPECT_EVENTUALLY(nodes.having("job") == 0);
}

TEST(Redlock, RestoresAMinorityOnRenewalButNeverAMajority) {
  Nodes nodes{3};
  const Client client = nodes.warm_client();
  Lock lock{client, "job"};
  ASSERT_EVENTUALLY(nodes.having("job") == 3);
  nodes[0].call({"DEL", "job"});
  EXPECT_EVENTUALLY(lock.extend(kLongTtl) && nodes.having("job") == 3);

  client.ping();
  nodes[0].call({"DEL", "job"});
  nodes[1].call({"DEL", "job"});
  EXPECT_FALSE(lock.extend(kLongTtl));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(nodes.having("job") == 0);
}

TEST(Redlock, TellsAHolderThatLosesItsMajorityBeforeTheLeaseEnds) {
  Nodes nodes{3};
  const Client client = nodes.warm_client({.timeout = 500ms});
  const Lock lock{client, "job", {.ttl = 1s, .watchdog = true}};
  const std::stop_token lost = lock.lost();
  nodes[0].kill();
  nodes[1].kill();
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_FALSE(lock.held());
}

TEST(Redlock, RecognisesGrantsAndReleasesWhoseRepliesWereLost) {
  Nodes nodes{3};
  const std::array links{&nodes.proxy(0), &nodes.proxy(1)};
  const Client client = nodes.warm_client();
  for (auto* link : links) link->on_next("job", support::Fault::close_before_reply);
  Lock lock = Lock::try_acquire(client, "job", {.ttl = kLongTtl});
  ASSERT_TRUE(lock);
  for (auto* link : links) link->on_next(":queue:", support::Fault::close_before_reply);
  EXPECT_NE(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(nodes.having("job") == 0);
}

TEST(Redlock, GivesARestartedNodeNoVoteWithinRestartGrace) {
  Nodes nodes{3};
  support::EventRecorder events;
  const latchkey::ClientOptions options{.on_event = events.sink(), .restart_grace = 1s};
  nodes[2].call({"SET", "job", "other"});
  const Lock holder{nodes.client(options), "job", {.ttl = 1s, .watchdog = false}};
  nodes[2].call({"DEL", "job"});

  // The holder had a bare majority, so this node's vote would make a second one.
  const auto restarted = std::chrono::steady_clock::now();
  nodes[0].restart_empty();
  nodes[1].kill();
  const auto warnings = events.of(latchkey::Event::Kind::restart_grace).size();
  const Lock rival{nodes.client(options), "job", {.ttl = 1s}};
  EXPECT_GE(std::chrono::steady_clock::now() - restarted, 1s);
  EXPECT_FALSE(holder.held());
  EXPECT_EVENTUALLY(events.of(latchkey::Event::Kind::restart_grace).size() > warnings);
}

TEST(Redlock, KeepsContendingMutexesApart) {
  Nodes nodes{5};
  std::atomic<int> inside{0};
  std::atomic<int> turns{0};
  {
    const std::array clients{nodes.client(), nodes.client(), nodes.client()};
    std::vector<std::jthread> threads;
    while (threads.size() < 6) {
      threads.emplace_back([&, client = clients.at(threads.size() % clients.size())] {
        latchkey::Mutex mutex{client, "job", {.ttl = kLongTtl}};
        for (int turn = 0; turn < 10; ++turn) {
          const std::lock_guard guard{mutex};
          EXPECT_EQ(++inside, 1);
          std::this_thread::sleep_for(1ms);
          ++turns;
          --inside;
        }
      });
    }
  }
  EXPECT_EQ(turns, 60);
  EXPECT_EVENTUALLY(nodes.having("job") == 0);
}

TEST(Redlock, RunsOnceAPeriodThoughANodeDies) {
  Nodes nodes{3};
  int runs = 0;
  const auto job = [&] { ++runs; };
  EXPECT_TRUE(latchkey::run_once(nodes.warm_client(), "job", 1h, job));
  nodes[0].kill();
  EXPECT_FALSE(latchkey::run_once(nodes.client(), "job", 1h, job));
  EXPECT_EQ(runs, 1);
}

TEST(Redlock, InspectsByMajorityAndBreaksWhatItSaw) {
  namespace detail = latchkey::detail;
  Nodes nodes{5};
  const Client client = nodes.warm_client();
  nodes[0].call({"SET", "job", "other"});
  Lock lock{client, "job", {.ttl = 1min, .owner = "web 1"}};
  ASSERT_EVENTUALLY(nodes.having("job") == 5);
  nodes[1].call({"PEXPIRE", "job", "600000"});
  nodes[2].call({"PEXPIRE", "job", "600000"});

  const latchkey::LockInfo info = latchkey::inspect(client, "job");
  ASSERT_EQ(info.holders.size(), 1U);
  EXPECT_EQ(info.holders[0].token, lock.token());
  EXPECT_EQ(info.holders[0].owner, "web 1");
  EXPECT_LE(info.remaining.value_or(1h), 1min) << "only a minority lasts longer";

  const auto break_lock = [&] {
    detail::ClientState& core = *detail::Access::state(client);
    return core.ask<bool>("cannot break", "job", [&](auto done) {
      core.store().admin->break_lock("job", info.kind, info.holders[0], std::move(done));
    });
  };
  EXPECT_TRUE(break_lock());
  EXPECT_FALSE(break_lock());
  EXPECT_FALSE(lock.extend(1min));
  EXPECT_EVENTUALLY(nodes.having("job") == 1);
}

TEST(Redlock, WarnsOfEvictionOnceForAClient) {
  Nodes nodes{3, {.args = {"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"}}};
  support::EventRecorder events;
  nodes.warm_client({.on_event = events.sink()});
  EXPECT_THAT(events.kinds(), testing::ElementsAre("eviction_risk"));
}

TEST(Redlock, DescribesEachNode) {
  Nodes nodes{3};
  nodes[1].kill();
  nodes[2].freeze();
  const auto reports = describe(nodes.client());
  ASSERT_EQ(reports.size(), 3U);
  EXPECT_EQ(reports[0].address, nodes[0].address());
  EXPECT_EQ(reports[0].facts.at("run_id"), nodes[0].info("run_id"));
  EXPECT_FALSE(reports[0].fault);
  EXPECT_THAT(reports[1].fault.value().cause, testing::HasSubstr("refused"));
  EXPECT_THAT(reports[2].fault.value().cause, testing::HasSubstr("no answer"));
}

TEST(RedlockList, NeedsOnlyAMajorityAndLeavesOutWhatAMinorityHas) {
  Nodes nodes{3};
  const Client client = nodes.warm_client();
  Lock held{client, "held", {.ttl = kLongTtl}};
  Lock gone{client, "gone", {.ttl = kLongTtl}};
  ASSERT_EVENTUALLY(nodes.having("held") + nodes.having("gone") == 6);
  nodes[0].call({"DEL", "gone"});
  nodes[2].call({"DEL", "gone"});
  const auto only_held = testing::ElementsAre(testing::Field(&latchkey::ListedLock::name, "held"));
  EXPECT_THAT(latchkey::list(client), only_held);

  nodes[1].call({"DEL", "gone"});
  nodes[0].kill();
  EXPECT_THAT(latchkey::list(client), only_held);
  held.release();  // Without a majority, each release would take the whole timeout.
  gone.release();
  nodes[1].kill();
  EXPECT_ERROR(unavailable, latchkey::list(nodes.client({.timeout = 300ms})));
}

TEST(RedlockOutage, ANewCallBehindAWaiterOfItsClientThrows) {
  Nodes nodes{3};
  for (const support::RedisServer& node : nodes) node.call({"SET", "job", "other", "EX", "600"});
  const Client client = nodes.warm_client({.timeout = 1s});
  const std::jthread waiter{[&](const std::stop_token& stop) {
    static_cast<void>(Lock::try_acquire_for(client, "job", 1h, {}, stop));
  }};
  ASSERT_EVENTUALLY(nodes[0].calls("set") >= 5);  // The waiter polls.
  nodes[0].kill();
  nodes[1].kill();
  EXPECT_ERROR(unavailable, Lock::try_acquire(client, "other"));
  EXPECT_ERROR(unavailable, Lock(client, "job"));
}

}  // namespace
}  // namespace redlock_test
