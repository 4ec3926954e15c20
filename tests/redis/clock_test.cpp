// Servers whose clocks differ.

#include "common.hpp"
#include "support/redis_cluster.hpp"
#include "support/sentinel_set.hpp"

namespace redis_test {
namespace {

TEST(Clocks, TheCheckAfterAFailoverRestoresWhatAFasterClockTook) {
  support::SentinelSet set{{.sentinels = 1, .redis = {.own_clock = true}}};
  set.nodes().back().set_clock(30min);
  const Client client{set.url(), patient()};
  const LockOptions options{.ttl = 1h, .replicas = 1};
  const Lock writer{client, "job", options};
  const Lock reader{client, Resource::shared("page"), options};
  set.primary().kill();
  const RedisServer& promoted = set.wait_for_new_primary(set.nodes().front());

  for (const auto& [name, lock] : {std::pair{"job", &writer}, std::pair{"page", &reader}}) {
    const auto left = [&promoted, key = name] { return promoted.call({"PTTL", key}).integer; };
    const auto covered = [&left, held = lock] { return left() >= held->remaining().count(); };
    EXPECT_EVENTUALLY(covered()) << name;
    EXPECT_LE(left(), 3'600'000) << name;
    EXPECT_TRUE(lock->held());
  }
}

TEST(Clocks, AGroupKeepsItsLeasesWhenItsSlotMovesToAFasterClock) {
  support::RedisCluster cluster{{.primaries = 2, .redis = {.own_clock = true}}};
  const RedisServer& target = cluster.other_primary(cluster.owner("{t}"));
  target.set_clock(30min);
  const Client rival{cluster.url(), patient()};
  const LockOptions options{.ttl = 10min};
  // The holders are in a process that can't check on them.
  support::Process holders = support::fork_test([&] {
    const Client client{cluster.url(), patient()};
    const Lock reader{client, Resource::shared("{t}page"), options};
    const Lock permit{client, Resource::permit("{t}pool", 1), options};
    pause();
  });
  ASSERT_EVENTUALLY(latchkey::inspect(rival, "{t}pool").holders.size() == 1);
  holders.pause();
  cluster.move_slot(cluster.slot_of("{t}"), target);

  EXPECT_GT(latchkey::inspect(rival, "{t}page").holders.at(0).remaining, 9min);
  EXPECT_TRUE(is_busy(rival, Resource::permit("{t}pool", 1)));
  EXPECT_FALSE(is_busy(rival, Resource::shared("{t}page")));
  EXPECT_TRUE(is_busy(rival, "{t}page"));
  EXPECT_THAT(target.call({"PTTL", "{t}page"}).integer,
              testing::AllOf(testing::Gt(540'000), testing::Le(600'000)));
}

}  // namespace
}  // namespace redis_test
