#include <array>
#include <atomic>
#include <thread>

#include <latchkey/break_lock.hpp>
#include <latchkey/list.hpp>

#include "common.hpp"
#include "recipes.hpp"
#include "support/redis_cluster.hpp"
#include "support/replica_set.hpp"

namespace redis_test {
namespace {

using support::RedisCluster;

/// The cases share three primaries with a replica each, and leave all six running.
class Cluster : public testing::Test {
 protected:
  static void SetUpTestSuite() { cluster.emplace(support::ClusterOptions{.replicas = true}); }
  static void TearDownTestSuite() { cluster.reset(); }

  static Client connect(const ClientOptions& options = patient()) {
    return Client{"redis://" + cluster->addresses(), options};
  }

  static support::Migration begin_moving(const std::string& key) {
    return cluster->begin_migration(cluster->slot_of(key),
                                    cluster->other_primary(cluster->owner(key)));
  }

  static void move_keys(const support::Migration& migration) {
    const auto keys =
        migration.source.call({"CLUSTER", "GETKEYSINSLOT", std::to_string(migration.slot), "100"});
    for (const auto& key : keys.texts()) RedisCluster::move_key(migration, key);
  }

  static std::string value_of(const std::string& key) {
    return cluster->owner(key).call({"GET", key}).text;
  }

  /// Puts a writer, a reader and a set of names, each with a waiter, on a primary that is replaced.
  static void expect_all_live_through(const std::function<void(RedisServer&)>& fail_over) {
    RedisServer& primary = cluster->owner("{f}");
    const RedisServer& replica = cluster->replica_of(primary);
    const Client holders{primary.url(), patient()};  // It knows of no other node but by asking.
    const Client waiters{primary.url(), patient()};
    std::vector<std::pair<Lock, std::future<Lock>>> pairs;
    for (const auto& [resource, name] : std::vector<std::pair<Resource, std::string>>{
             {"{f}job", "{f}job"},
             {Resource::shared("{f}page"), "{f}page"},
             {Resource::all({"a", "b", "c", "{f}part"}), "{f}part"}}) {
      Lock holder{holders, resource, kFenced};
      pairs.emplace_back(std::move(holder), wait_for(waiters, name, kFenced));
      const std::string awaited = name;
      EXPECT_EVENTUALLY(latchkey::inspect(holders, awaited).waiters == 1);
    }
    support::wait_for_sync(primary, replica);
    fail_over(primary);

    for (auto& [holder, waiter] : pairs) {
      EXPECT_TRUE(holder.extend(2h));
      EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
      EXPECT_EQ(holder.release(), ReleaseResult::released);
      EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
    }
  }

  static inline std::optional<RedisCluster> cluster;
  const Client client = connect();
  const Client rival = connect();
};

TEST_F(Cluster, AnyNodeOrAListLeadsToEverySlot) {
  const support::Port dead;
  std::vector<std::string> urls{"redis://" + dead.address() + ',' + cluster->addresses()};
  for (const RedisServer& node : cluster->nodes()) urls.push_back(node.url());
  for (const std::string& url : urls) {
    const Client each{url, patient()};
    each.ping();
    for (const char* name : {"a", "b", "c"}) {
      const Lock lock = Lock::try_acquire(each, name);
      EXPECT_EQ(value_of(name), lock.token());
    }
  }
}

TEST_F(Cluster, ListCoversEveryShardAndLocksChangeHandsInEverySlot) {
  const Client own = connect(patient({.prefix = "listed:"}));
  std::vector<Lock> locks;
  for (int number = 100; number < 140; ++number) {
    Lock first{own, std::to_string(number), kFenced};
    ASSERT_TRUE(first.extend(2h));
    locks.push_back(Lock::adopt(own, first.detach(), kFenced));
    ASSERT_TRUE(locks.back().downgrade());
  }
  const auto listed = latchkey::list(connect(patient({.prefix = "listed:"})));
  ASSERT_EQ(listed.size(), locks.size());
  for (std::size_t at = 0; at < listed.size(); ++at) {
    EXPECT_EQ(listed[at].info.kind, latchkey::LockInfo::Kind::shared);
    EXPECT_TRUE(latchkey::break_lock(own, listed[at].name, locks[at].token()));
    EXPECT_EQ(locks[at].release(), ReleaseResult::lost);
  }
  EXPECT_THAT(latchkey::list(own), testing::IsEmpty());
}

TEST_F(Cluster, AListOfUnrelatedServersAndADatabaseAreRefused) {
  const RedisServer one;
  const RedisServer two;
  const Client unrelated{"redis://" + one.address() + ',' + two.address(), patient()};
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_TRUE(fails(Errc::invalid_argument, "not in a Cluster", locking(unrelated)));
  }
  EXPECT_EQ(one.calls("set") + two.calls("set"), 0);
  EXPECT_TRUE(fails(Errc::refused, "ERR", locking(Client{cluster->url() + "/1", patient()})));
}

TEST_F(Cluster, EveryNameAndPrefixWorks) {
  for (const char* prefix : {"", "app:", "{app}:", "x}"}) {
    const Client prefixed = connect(patient({.prefix = prefix, .restart_grace = 20ms}));
    for (const std::string& name : std::vector<std::string>{"job",
                                                            "{job}",
                                                            "a{b",
                                                            "a}b",
                                                            "a{}b",
                                                            "{}{x}",
                                                            "}{",
                                                            "a{t}b{u}",
                                                            " \r\n",
                                                            {"\0\xff", 2},
                                                            std::string(65536, '{')}) {
      SCOPED_TRACE(prefix + name.substr(0, 10));
      expect_hand_over(prefixed, prefixed, name, Resource::shared(name), name, kFenced);
    }
  }
  for (const RedisServer& node : cluster->nodes()) EXPECT_EQ(node.info("errorstat_CROSSSLOT"), "");
}

TEST_F(Cluster, TheRecipesKeepTheirKeysInOneSlot) {
  expect_recipes_work(connect(patient({.prefix = "recipes:"})));
}

TEST_F(Cluster, ManyNamesAreTakenRenewedAndGivenBackAcrossSlots) {
  std::vector<std::string> names;
  while (names.size() < 30) names.push_back("part" + std::to_string(names.size()));
  Lock blocker{rival, names.back(), kLong};
  EXPECT_TRUE(is_busy(client, Resource::all(names)));
  for (const std::string& name : names) EXPECT_EQ(value_of(name).empty(), name != names.back());

  auto waiter = wait_for(client, Resource::all(names), kFenced);
  ASSERT_EVENTUALLY(latchkey::inspect(rival, names.back()).waiters == 1);
  EXPECT_EQ(blocker.release(), ReleaseResult::released);
  Lock all = waiter.get();
  cluster->finish_migration(begin_moving(names.front()));
  EXPECT_TRUE(all.extend(2h));
  for (const std::string& name : names) EXPECT_EQ(value_of(name), all.token());
  EXPECT_EQ(all.release(), ReleaseResult::released);
}

TEST_F(Cluster, HoldersAndWaitersLiveThroughAFinishedMove) {
  for (const Resource& resource :
       {Resource{"moved"}, Resource::shared("moved"), Resource::permit("moved", 2)}) {
    Lock holder{client, resource, kLong};
    auto waiter = wait_for(rival, "moved");
    ASSERT_EVENTUALLY(latchkey::inspect(client, "moved").waiters == 1);
    const auto migration = begin_moving("moved");
    cluster->finish_migration(migration);

    EXPECT_TRUE(holder.extend(2h));
    EXPECT_EVENTUALLY(!migration.target.call({"PUBSUB", "CHANNELS"}).elements.empty());
    EXPECT_EQ(holder.release(), ReleaseResult::released);
    EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
  }
}

TEST_F(Cluster, PlainLocksWorkAtEveryStageOfAMove) {
  enum class Moved { nothing, lock, everything };
  for (const Moved moved : {Moved::nothing, Moved::lock, Moved::everything}) {
    SCOPED_TRACE(static_cast<int>(moved));
    Lock holder{client, "moving", kLong};
    auto waiter = wait_for(rival, "moving");
    ASSERT_EVENTUALLY(latchkey::inspect(client, "moving").waiters == 1);
    const auto migration = begin_moving("moving");
    if (moved == Moved::lock) RedisCluster::move_key(migration, "moving");
    if (moved == Moved::everything) move_keys(migration);
    migration.target.call({"SCRIPT", "FLUSH"});

    EXPECT_TRUE(is_busy(client, "moving"));
    EXPECT_TRUE(holder.extend(2h));
    EXPECT_EQ(holder.release(), ReleaseResult::released);
    Lock next = waiter.get();
    EXPECT_TRUE(is_busy(client, "moving"));
    EXPECT_EQ(next.release(), ReleaseResult::released);
    EXPECT_FALSE(Lock::try_acquire_for(client, "moving", kPatience).token().empty());
    cluster->finish_migration(migration);
  }
}

TEST_F(Cluster, ReadersRenewAndReleaseOnEitherSideOfAMove) {
  for (const bool moved : {false, true}) {
    SCOPED_TRACE(moved);
    Lock first{client, Resource::shared("page"), kLong};
    Lock last{client, Resource::shared("page"), kLong};
    auto writer = wait_for(rival, "page");
    ASSERT_EVENTUALLY(latchkey::inspect(client, "page").waiters == 1);
    const auto migration = begin_moving("page");
    if (moved) move_keys(migration);

    EXPECT_TRUE(first.extend(2h));
    EXPECT_EQ(first.release(), ReleaseResult::released);
    EXPECT_TRUE(is_busy(client, "page"));
    EXPECT_EQ(last.release(), ReleaseResult::released);
    EXPECT_EQ(writer.get().release(), ReleaseResult::released);
    cluster->finish_migration(migration);
  }
}

TEST_F(Cluster, NewFencedAndSharedLocksWaitForTheEndOfAMove) {
  const std::int64_t before = support::fence_of(Lock{client, "{t}fenced", kFenced});
  Lock held{client, "{t}held", kFenced};
  const auto migration = begin_moving("{t}");
  auto fenced = wait_for(client, "{t}fenced", kFenced);
  auto reader = wait_for(client, Resource::shared("{t}shared"));

  EXPECT_TRUE(fails(Errc::unavailable, "being moved",
                    locking(connect({.timeout = 1s}), "{t}other", kFenced)));
  EXPECT_TRUE(held.extend(2h));
  EXPECT_EQ(held.release(), ReleaseResult::released);
  cluster->finish_migration(migration);
  EXPECT_GT(support::fence_of(fenced.get()), before);
  EXPECT_TRUE(support::granted(reader.get()));
}

TEST_F(Cluster, ContendersExcludeEachOtherWhileTheSlotMovesBackAndForth) {
  std::atomic<int> inside = 0;
  std::atomic<int> turns = 0;
  const auto contend = [&](const std::stop_token& stop, const LockOptions& options) {
    const Client own = connect();
    while (!stop.stop_requested()) {
      Lock lock{own, "hot", options};
      EXPECT_EQ(++inside, 1);
      EXPECT_TRUE(lock.extend(2h));
      --inside;
      EXPECT_EQ(lock.release(), ReleaseResult::released);
      ++turns;
    }
  };
  const std::array<std::jthread, 3> contenders{
      std::jthread{contend, kLong}, std::jthread{contend, kLong}, std::jthread{contend, kFenced}};
  for (int move = 0; move < 6; ++move) {
    const int goal = turns + 5;
    EXPECT_EVENTUALLY(turns >= goal);
    cluster->finish_migration(begin_moving("hot"));
  }
}

TEST_F(Cluster, TheDocumentedAclCoversTheMapAndAMove) {
  for (const RedisServer& node : cluster->nodes()) node.call(documented_acl());
  const ClientOptions options = patient({.prefix = "app:"});
  const Client app{"redis://app:secret@" + cluster->addresses(), options};
  const Client observer = connect(options);
  expect_every_hand_over(app, observer, "job");
  const auto migration = begin_moving("app:job");
  EXPECT_FALSE(is_busy(app, "job"));
  cluster->finish_migration(migration);
  for (const RedisServer& node : cluster->nodes()) EXPECT_THAT(denials(node), testing::IsEmpty());

  // Without the map, redirections show the way.
  for (const RedisServer& node : cluster->nodes()) node.call({"ACL", "SETUSER", "app", "-cluster"});
  const Client blind{"redis://app:secret@" + cluster->addresses(), options};
  for (const char* name : {"a", "b", "c", "d"}) expect_hand_over(blind, observer, name, name, name);
}

TEST_F(Cluster, HoldersAndWaitersLiveThroughAPlannedFailover) {
  expect_all_live_through([](RedisServer& primary) { cluster->fail_over(primary); });
}

TEST_F(Cluster, HoldersAndWaitersLiveThroughThePrimarysDeath) {
  RedisServer& doomed = cluster->owner("{f}");
  expect_all_live_through([](RedisServer& primary) {
    primary.kill();
    cluster->wait_for_new_owner(cluster->slot_of("{f}"), primary);
  });
  doomed.restart();
  cluster->replica_of(cluster->owner("{f}"));
}

// Nodes on loopback can't be cut off from each other alone, so the two sides are played.
TEST_F(Cluster, APrimaryOnTheMinoritySideOfAPartitionIsLeftBehind) {
  const auto node = [](int port) { return "*2\r\n+\r\n:" + std::to_string(port) + "\r\n"; };
  const RedisServer successor;
  const auto map = [&](int primary) { return "*1\r\n*3\r\n:0\r\n:16383\r\n" + node(primary); };
  std::atomic<int> promoted_port = 0;
  const auto promoted = answering([&](const support::Command& words) -> std::string {
    if (words[0] == "HELLO") return "*2\r\n+mode\r\n+cluster\r\n";
    return words[0] == "CLUSTER" ? map(promoted_port) : on_the_wire(successor.try_call(words));
  });
  promoted_port = promoted.port();
  const auto majority = answering([&](const support::Command&) { return map(promoted_port); });
  std::atomic<int> own_port = 0;
  const auto cut_off = answering([&](const support::Command& words) -> std::string {
    if (words[0] == "HELLO") return "*2\r\n+mode\r\n+cluster\r\n";
    if (words[0] == "INFO") return "+\r\n";
    if (words[0] != "CLUSTER") return "-CLUSTERDOWN The cluster is down\r\n";
    return "*1\r\n*4\r\n:0\r\n:16383\r\n" + node(own_port) + node(majority.port());
  });
  own_port = cut_off.port();
  const Lock lock{Client{cut_off.url(), patient()}, "job"};
  EXPECT_EQ(successor.call({"GET", "job"}), lock.token());
}

TEST_F(Cluster, AFrozenPrimaryIsLeftBehind) {
  RedisServer& primary = cluster->owner("frozen");
  const RedisServer& replica = cluster->replica_of(primary);
  const Client hasty{primary.url()};
  Lock holder{hasty, "frozen", {.ttl = 1h, .replicas = 1}};
  auto waiter = wait_for(hasty, "frozen");
  ASSERT_EVENTUALLY(latchkey::inspect(client, "frozen").waiters == 1);
  primary.freeze();
  EXPECT_EVENTUALLY(replica.info("role") == "master");
  static_cast<void>(holder.release());  // If it is unknown, it goes on in the background.
  const Lock next = waiter.get();
  EXPECT_EQ(replica.call({"GET", "frozen"}), next.token());
  primary.thaw();
  cluster->replica_of(replica);
}

}  // namespace
}  // namespace redis_test
