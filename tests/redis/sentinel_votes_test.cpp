// Sentinels that disagree. Each watches a server of its own choosing, and none can start a
// failover, so they stay as a partition would leave them.

#include "redis/sentinel/sentinel_votes.hpp"

#include <deque>
#include <numeric>
#include <thread>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/hosts.hpp"

namespace redis_test {
namespace {

TEST(ElectPrimary, TheNewestEpochOrElseTheMajorityWinsInAnyOrder) {
  using latchkey::detail::redis::SentinelVote;
  const auto expect_winner = [](const std::vector<SentinelVote>& votes, const std::string& host) {
    std::vector<std::size_t> order(votes.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    do {
      std::vector<SentinelVote> shuffled;
      shuffled.reserve(order.size());
      for (const std::size_t index : order) shuffled.push_back(votes[index]);
      const auto winner = latchkey::detail::redis::elect_primary(shuffled);
      EXPECT_EQ(winner ? winner->primary.host : "none", host);
    } while (std::next_permutation(order.begin(), order.end()));
  };
  expect_winner({}, "none");
  expect_winner({{{"a"}}}, "a");
  expect_winner({{{"a"}, 1}, {{"a"}, 1}, {{"b"}, 2}}, "b");
  expect_winner({{{"a"}, 2}, {{"a"}, 2}, {{"b"}, 2}}, "a");
  expect_winner({{{"a"}}, {{"a"}, 1}, {{"b"}, 2}}, "a");
  expect_winner({{{"a"}}, {{"b"}}}, "none");
  expect_winner({{{"a"}, 3}, {{"b"}, 3}, {{"a"}, 2}}, "none");
  expect_winner({{{"a"}}, {{"b"}}, {{"c"}}, {{"c"}}}, "c");
}

class StaleSentinel : public testing::Test {
 protected:
  RedisServer& naming(const RedisServer& primary, int epoch) {
    return sentinels.emplace_back(support::RedisOptions{
        .args = {"--sentinel"},
        .config = "sentinel monitor locks 127.0.0.1 " + std::to_string(primary.port()) +
                  " 9\nsentinel config-epoch locks " + std::to_string(epoch)});
  }

  static void point(const RedisServer& sentinel, const RedisServer& primary) {
    support::RedisConnection admin = sentinel.connect();
    admin.call({"SENTINEL", "REMOVE", "locks"});
    admin.call({"SENTINEL", "MONITOR", "locks", "127.0.0.1", std::to_string(primary.port()), "9"});
  }

  /// Gives the default user the ACL that the first release asked for.
  void hide_epochs() const {
    for (const RedisServer& sentinel : sentinels) {
      sentinel.call(words_of("ACL SETUSER default -@all +sentinel|get-master-addr-by-name"));
    }
  }

  [[nodiscard]] Client starting_with(std::size_t first,
                                     const ClientOptions& options = patient()) const {
    std::string hosts;
    for (std::size_t index = 0; index < sentinels.size(); ++index) {
      hosts += (index == 0 ? "" : ",") + sentinels[(first + index) % sentinels.size()].address();
    }
    return Client{"redis+sentinel://" + hosts + "/locks", options};
  }

  static bool locks_on(const Client& client, const RedisServer& server) {
    const Lock probe{client, "probe", {.replicas = 0}};  // Whether or not a majority agrees.
    return server.call({"GET", "probe"}) == probe.token();
  }

  void expect_every_order_to_find(const RedisServer& server) const {
    for (std::size_t first = 0; first < sentinels.size(); ++first) {
      EXPECT_TRUE(locks_on(starting_with(first), server)) << first;
    }
  }

  RedisServer old_primary;
  RedisServer new_primary;
  std::deque<RedisServer> sentinels;
};

TEST_F(StaleSentinel, TheNewestEpochDecidesWhetherTheOldPrimaryIsAliveOrDead) {
  naming(old_primary, 1);
  naming(old_primary, 1);
  naming(new_primary, 2);
  expect_every_order_to_find(new_primary);
  old_primary.kill();
  expect_every_order_to_find(new_primary);
}

TEST_F(StaleSentinel, TheMajorityDecidesWhereEpochsAreEqualOrHidden) {
  naming(old_primary, 1);
  naming(new_primary, 1);
  naming(new_primary, 1);
  expect_every_order_to_find(new_primary);
  hide_epochs();
  expect_every_order_to_find(new_primary);
}

TEST_F(StaleSentinel, ATieGrantsNothingButKeepsHeldLocks) {
  naming(old_primary, 0);
  naming(old_primary, 0);
  const Client client = starting_with(0, {.timeout = 1s});
  Lock lock{client, "job", kLong};
  point(sentinels[1], new_primary);
  EXPECT_EVENTUALLY(fails(Errc::unavailable, "disagree", locking(client, "other")));
  EXPECT_TRUE(fails(Errc::unavailable, "disagree", locking(starting_with(1, {.timeout = 1s}))));
  EXPECT_TRUE(lock.extend(2h));

  point(sentinels[0], new_primary);
  EXPECT_EVENTUALLY(!lock.held());
  EXPECT_TRUE(locks_on(client, new_primary));
}

TEST_F(StaleSentinel, AMinorityTakesAClientBackOnlyOnceItsPrimaryHasGone) {
  const RedisServer& stale = naming(old_primary, 1);
  naming(new_primary, 2);
  naming(new_primary, 2);
  hide_epochs();
  const Client client = starting_with(0);
  const Lock lock{client, "job", kLong};
  sentinels[1].kill();
  sentinels[2].kill();

  const auto asked = [&stale] { return std::stoi(stale.info("total_commands_processed")); };
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(260ms);  // Each is time for one more round of questions.
    EXPECT_TRUE(locks_on(client, new_primary));
  }
  EXPECT_GT(asked(), 3);
  EXPECT_TRUE(lock.held());
  new_primary.kill();
  EXPECT_TRUE(locks_on(client, old_primary));
}

TEST_F(StaleSentinel, AMinorityIsFollowedWhenItChangesItsAnswer) {
  for (int count = 0; count < 3; ++count) naming(old_primary, 0);
  const Client client = starting_with(0);
  const Lock lock{client, "job", kLong};
  sentinels[1].kill();
  sentinels[2].kill();
  point(sentinels[0], new_primary);
  EXPECT_EVENTUALLY(!lock.held());
  EXPECT_TRUE(locks_on(client, new_primary));
}

TEST_F(StaleSentinel, AChangedAnswerThatWasOutvotedIsFollowedWhenTheOthersHaveGone) {
  for (int count = 0; count < 3; ++count) naming(old_primary, 0);
  const Client client = starting_with(0);
  const Lock lock{client, "job", kLong};
  point(sentinels[0], new_primary);
  const int asked = std::stoi(sentinels[0].info("total_commands_processed"));
  int own_commands = 0;
  EXPECT_EVENTUALLY(std::stoi(sentinels[0].info("total_commands_processed")) - ++own_commands >=
                    asked + 6);  // Three rounds.
  EXPECT_TRUE(lock.held());

  sentinels[1].kill();
  sentinels[2].kill();
  EXPECT_EVENTUALLY(!lock.held());
  EXPECT_TRUE(locks_on(client, new_primary));
}

TEST_F(StaleSentinel, WhatSilentOnesSaidBeforeTheClientWentIdleDoesNotCount) {
  for (int count = 0; count < 3; ++count) naming(old_primary, 0);
  const Client client = starting_with(0, {.timeout = 4s});
  EXPECT_TRUE(locks_on(client, old_primary));
  std::this_thread::sleep_for(1s);  // So that the answers are old.
  for (const RedisServer& sentinel : sentinels) point(sentinel, new_primary);
  sentinels[1].freeze();
  sentinels[2].freeze();
  EXPECT_TRUE(locks_on(client, new_primary));
}

TEST_F(StaleSentinel, TheFirstToAnswerAfterAnOutageDoesNotDecideAlone) {
  support::FaultProxy near{naming(old_primary, 1).port()};
  support::FaultProxy far{naming(new_primary, 2).port()};
  support::FaultProxy farther{naming(new_primary, 2).port()};
  for (auto* link : {&near, &far, &farther}) link->refuse();
  far.delay(15ms);
  farther.delay(15ms);
  const Client client{"redis+sentinel://" + near.address() + ',' + far.address() + ',' +
                          farther.address() + "/locks",
                      patient()};
  auto waiter = wait_for(client, "job");
  EXPECT_EQ(waiter.wait_for(200ms), std::future_status::timeout);
  for (auto* link : {&farther, &far, &near}) link->restore();
  const Lock lock = waiter.get();
  EXPECT_EQ(new_primary.call({"GET", "job"}), lock.token());
}

TEST_F(StaleSentinel, EveryAddressOfAHostNameIsASentinel) {
  const support::Hosts hosts;
  hosts.set("sentinels.test", {naming(old_primary, 1).address(), naming(new_primary, 2).address(),
                               naming(old_primary, 1).address()});
  EXPECT_TRUE(
      locks_on(Client{"redis+sentinel://sentinels.test,gone.test/locks", patient()}, new_primary));
}

TEST_F(StaleSentinel, SentinelsThatRefuseOrKnowNothingAreOutvoted) {
  sentinels.emplace_back(support::RedisOptions{.args = {"--sentinel"}});
  sentinels.emplace_back(support::RedisOptions{.args = {"--sentinel"}, .password = "secret"});
  sentinels.emplace_back();
  naming(new_primary, 0);
  expect_every_order_to_find(new_primary);
}

}  // namespace
}  // namespace redis_test
