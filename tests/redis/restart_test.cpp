// A server that restarts, and the grace in which holders take their locks back.

#include <thread>

#include <latchkey/break_lock.hpp>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/processes.hpp"

namespace redis_test {
namespace {

class Restart : public testing::Test {
 protected:
  /// As a rival's first call does, it returns only when the grace is over.
  [[nodiscard]] bool rival_is_kept_out_of(const Resource& resource) const {
    return is_busy(Client{server.url(), patient()}, resource);
  }

  RedisServer server;
  Warnings warnings;
  const Client client{server.url(), warnings.listen()};
};

TEST_F(Restart, PermitHoldersWithDifferentCountsAllComeBack) {
  for (const auto& counts : {std::vector{1, 2, 3}, {3, 2, 5}}) {
    std::vector<Lock> locks;
    locks.reserve(counts.size());
    for (const int count : counts) locks.emplace_back(client, Resource::permit("pool", count));
    server.restart_empty();
    EXPECT_TRUE(rival_is_kept_out_of(Resource::permit("pool", 3)));
    EXPECT_EQ(latchkey::inspect(client, "pool").permits, counts.back());
    for (Lock& lock : locks) EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
}

TEST_F(Restart, HoldersOfEveryKindTakeTheirLocksBackUnprompted) {
  const Resource permit = Resource::permit("pool", 2);
  std::vector<Lock> locks;
  locks.emplace_back(client, "plain");
  locks.emplace_back(client, "fenced", LockOptions{.fencing = true, .owner = "web 3"});
  locks.emplace_back(client, "fixed", LockOptions{.ttl = 1h, .watchdog = false});
  locks.emplace_back(client, Resource::all({"a", "b"}));
  locks.emplace_back(client, Resource::shared("page"), kFenced);
  locks.emplace_back(client, Resource::shared("page"), kFenced);
  locks.emplace_back(client, permit);
  locks.emplace_back(client, permit);
  const std::int64_t readers_fence = locks[4].fence();
  auto waiter = wait_for(Client{server.url(), patient()}, "plain");
  server.restart_empty();

  for (const char* name : {"plain", "fenced", "fixed", "a", "b", "page"}) {
    EXPECT_TRUE(rival_is_kept_out_of(name)) << name;
  }
  EXPECT_TRUE(rival_is_kept_out_of(permit));
  EXPECT_EQ(server.call({"GET", "fenced"}), std::string{locks[1].token()} + " web 3");
  EXPECT_LT(server.call({"PTTL", "fixed"}).integer, 3'599'500) << "it gets no more time";
  EXPECT_EQ(support::fence_of(Lock(client, Resource::shared("page"), kFenced)), readers_fence);
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  for (Lock& lock : locks) EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_TRUE(support::granted(waiter.get()));
  EXPECT_THAT(warnings.of(Kind::lost), testing::IsEmpty());
}

TEST_F(Restart, HoldersReplaceWhatAnOldSnapshotBringsBack) {
  const auto kinds = [](const std::string& name) {
    return std::vector{Resource{name}, Resource::shared(name), Resource::permit(name, 1)};
  };
  const auto name_of = [](std::size_t before, std::size_t after) {
    return std::to_string(before) + '-' + std::to_string(after);
  };
  std::vector<Lock> locks;
  const auto take_all = [&](bool after) {
    locks.clear();
    for (std::size_t pair = 0; pair < 9; ++pair) {
      locks.emplace_back(client, kinds(name_of(pair / 3, pair % 3))[after ? pair % 3 : pair / 3],
                         LockOptions{.ttl = after ? 1min : 1h});
    }
  };
  take_all(false);
  server.call({"SAVE"});
  take_all(true);
  server.restart();

  for (std::size_t pair = 0; pair < 9; ++pair) {
    const std::string name = name_of(pair / 3, pair % 3);
    EXPECT_TRUE(rival_is_kept_out_of(name)) << name;
    EXPECT_TRUE(locks[pair].extend(2min)) << name;
    EXPECT_EQ(locks[pair].release(), ReleaseResult::released) << name;
  }
}

TEST_F(Restart, AHolderGetsBackAllOfAnExtension) {
  Lock writer{client, "job"};
  Lock reader{client, Resource::shared("page")};
  ASSERT_TRUE(writer.extend(1h) && reader.extend(1h));
  server.restart_empty();
  EXPECT_TRUE(rival_is_kept_out_of("job"));
  EXPECT_GE(server.call({"PTTL", "job"}).integer, writer.remaining().count());
  EXPECT_GE(server.call({"PTTL", "page"}).integer, reader.remaining().count());
}

TEST_F(Restart, AHolderThatWasPausedDoesNotReplaceOneWithAnotherPrefix) {
  for (const bool from_snapshot : {false, true}) {
    if (from_snapshot) server.call({"SAVE"});
    support::Process holder = support::fork_test([&] {
      const Lock lock{Client{server.url(), patient({.prefix = "app:"})}, "job", kLong};
      server.call({"SET", "ready", "1"});
      EXPECT_EVENTUALLY(!lock.held());
    });
    ASSERT_EVENTUALLY(server.call({"DEL", "ready"}) == 1);
    holder.pause();
    server.restart();
    Lock next{client, "app:job", kLong};
    std::this_thread::sleep_for(500ms);  // With the grace, its check is then well overdue.
    holder.resume();
    EXPECT_TRUE(support::succeeds(holder));
    EXPECT_EQ(next.release(), ReleaseResult::released);
  }
}

TEST_F(Restart, AHolderWhoseDialTookLongStillHasTheWholeGrace) {
  support::FaultProxy link{server.port()};
  const Lock holder{Client{link.url(), patient({.restart_grace = 2s})}, "job", kLong};
  link.hold();
  server.restart_empty();
  link.cut();
  std::this_thread::sleep_for(2s);
  auto rival = wait_for(Client{server.url(), patient({.restart_grace = 2s})}, "other");
  ASSERT_EVENTUALLY(server.call({"DBSIZE"}).integer > 0);
  link.restore();
  EXPECT_TRUE(support::granted(rival.get()));
  EXPECT_EQ(server.call({"GET", "job"}), holder.token());
}

TEST_F(Restart, TheGraceCountsFromTheEndOfLoading) {
  RedisServer slow{{.args = {"--key-load-delay", "1000", "--loading-process-events-interval-bytes",
                             "1024", "--rdbcompression", "no"}}};
  slow.call({"EVAL", "for n = 1, 2000 do redis.call('SET', n, string.rep('x', 200)) end", "0"});
  slow.call({"SAVE"});
  Lock holder{Client{slow.url()}, "job"};
  auto waiter = wait_for(Client{slow.url(), patient()}, "job");
  slow.restart();
  EXPECT_TRUE(is_busy(Client{slow.url(), patient()}, "job"));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Restart, AHolderRedialsThroughAnOutageThatIsLongerThanItsTimeout) {
  Lock holder{Client{server.url(), {.timeout = 500ms}}, "job"};
  server.kill();
  std::this_thread::sleep_for(1500ms);
  server.restart_empty();
  EXPECT_TRUE(rival_is_kept_out_of("job"));
  EXPECT_TRUE(holder.held());
}

TEST_F(Restart, AValueThatMayBeNewIsLeftAloneAndTheLockIsLost) {
  support::FaultProxy link{server.port()};
  const Client far{link.url(), patient()};
  const Lock to_another_library{far, "a", kLong};
  const Lock to_an_opt_out{far, "b", kLong};
  link.refuse();
  server.restart_empty();
  server.call({"SET", "a", "6f1c22de-0000-4000-8000-0123456789ab", "PX", "60000"});
  Lock careless{Client{server.url(), patient({.restart_grace = 0s})}, "b", kLong};
  link.restore();
  EXPECT_EVENTUALLY(!to_another_library.held() && !to_an_opt_out.held());
  EXPECT_EQ(server.call({"GET", "a"}), "6f1c22de-0000-4000-8000-0123456789ab");
  EXPECT_EQ(careless.release(), ReleaseResult::released);
}

TEST_F(Restart, AHolderThatMissesTheGraceHasLostItsLockEvenIfTheKeyIsFree) {
  support::FaultProxy link{server.port()};
  const Lock holder{Client{link.url(), patient()}, "job", kLong};
  link.refuse();
  server.restart_empty();
  EXPECT_FALSE(rival_is_kept_out_of("job"));
  link.restore();
  EXPECT_EVENTUALLY(!holder.held());
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Restart, AReclaimThatArrivesAfterTheGraceReplacesNobody) {
  support::FaultProxy link{server.port()};
  const Lock holder{Client{link.url(), patient()}, "job", kLong};
  const auto late = link.on_next("latchkey:{27923}:holders:job", support::Fault::hold_request);
  server.restart_empty();
  late.wait();
  Lock next{client, "job", kLong};
  late.release();
  EXPECT_EVENTUALLY(!holder.held());
  EXPECT_EQ(next.release(), ReleaseResult::released);
}

TEST_F(Restart, AGraceAsLongAsTheTtlAlsoCoversAHolderThatIsCutOff) {
  support::FaultProxy link{server.port()};
  const ClientOptions strict = patient({.restart_grace = 2s});
  const Lock holder{Client{link.url(), strict}, "job", {.ttl = 2s}};
  link.swallow();
  server.restart_empty();
  const Lock next{Client{server.url(), strict}, "job"};
  EXPECT_FALSE(holder.held());
  link.restore();
}

TEST_F(Restart, OnlyTheFirstCallersWaitAndTheyAreGranted) {
  server.restart_empty();
  const auto began = std::chrono::steady_clock::now();
  EXPECT_FALSE(is_busy(client, Resource::all({"a", "b"})));
  EXPECT_GE(std::chrono::steady_clock::now() - began, 990ms);
  EXPECT_EVENTUALLY(warnings.of(Kind::restart_grace).size() == 1);

  Warnings later;
  EXPECT_FALSE(is_busy(Client{server.url(), later.listen()}, "job"));
  EXPECT_EQ(later.size(), 0U);
}

TEST_F(Restart, AWaitForTheGraceCanBeCancelled) {
  server.restart_empty();
  std::stop_source stop;
  const auto cancel = [&stop](const latchkey::Event&) { stop.request_stop(); };
  const Client strict{server.url() + "?restart_grace=1h", {.on_event = cancel}};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(strict, "job", 0s, {}, stop.get_token())));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Restart, WithoutAGraceTheHolderIsToldAndNothingIsRecorded) {
  const Client careless{server.url() + "?restart_grace=0", patient()};
  const Lock holder{careless, "job", kLong};
  server.restart_empty();
  EXPECT_EVENTUALLY(!holder.held());
  EXPECT_FALSE(is_busy(careless, "job"));
  EXPECT_EQ(server.call({"DBSIZE"}), 0);
}

TEST_F(Restart, AFlushIsNoRestart) {
  const Lock holder{client, "job", kLong};
  server.call({"FLUSHALL"});
  server.call({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_EVENTUALLY(!holder.held());
}

TEST_F(Restart, ALockThatWasBrokenBeforeTheSnapshotIsNotTakenBack) {
  support::FaultProxy link{server.port()};
  const Client far{link.url(), patient()};
  const Lock writer{far, "job", kLong};
  const Lock reader{far, Resource::shared("page"), kLong};
  link.refuse();
  link.cut();
  EXPECT_TRUE(latchkey::break_lock(client, "job", writer.token()));
  EXPECT_TRUE(latchkey::break_lock(client, "page", reader.token()));
  server.call({"SAVE"});
  server.restart();
  link.restore();
  EXPECT_EVENTUALLY(!writer.held() && !reader.held());
}

TEST_F(Restart, AReleaseThatComesBeforeTheReclaimIsNoLoss) {
  support::FaultProxy link{server.port()};
  Lock holder{Client{link.url(), patient()}, "job", kLong};
  link.refuse();
  server.restart_empty();
  auto released = std::async(std::launch::async, [&] { return holder.release(); });
  ASSERT_EVENTUALLY(!holder.held());
  link.restore();
  EXPECT_EQ(released.get(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Restart, LocksThatSurviveInTheAppendOnlyFileAreKept) {
  RedisServer durable{{.args = {"--appendonly", "yes", "--appendfsync", "always"}}};
  const Client own{durable.url(), patient({.restart_grace = 0s})};
  Lock writer{own, "job", kFenced};
  Lock reader{own, Resource::shared("page"), kLong};
  durable.restart();
  EXPECT_EVENTUALLY(durable.calls("eval") >= 2) << "both are checked unprompted";
  EXPECT_TRUE(is_busy(own, "job"));
  EXPECT_EQ(writer.release(), ReleaseResult::released);
  EXPECT_EQ(reader.release(), ReleaseResult::released);
}

TEST_F(Restart, WithoutInfoLocksWorkWithOneWarning) {
  server.call(words_of("ACL SETUSER default -info"));
  expect_hand_over(client);
  EXPECT_EVENTUALLY(warnings.size() == 1);
  EXPECT_THAT(warnings.of(Kind::unprotected), testing::ElementsAre(testing::HasSubstr("INFO")));
  EXPECT_TRUE(fails(Errc::denied, "restart_grace needs INFO",
                    locking(Client{server.url(), patient({.restart_grace = 1s})})));
}

}  // namespace
}  // namespace redis_test
