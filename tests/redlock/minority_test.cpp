// Some of the nodes are dead or frozen.

#include <future>
#include <tuple>

#include "redlock/nodes.hpp"

namespace redlock_test {
namespace {

class Minority : public testing::TestWithParam<std::tuple<std::size_t, bool>> {
 protected:
  void take_down(std::size_t node) { frozen_ ? nodes_[node].freeze() : nodes_[node].kill(); }
  void take_down_minority() {
    for (std::size_t node = 0; node < spare_; ++node) take_down(node);
  }
  /// Returns once the node has worked off what it was sent.
  void bring_back(std::size_t node) {
    frozen_ ? nodes_[node].thaw() : nodes_[node].restart();
    nodes_[node].call({"PING"});
  }
  void bring_back_minority() {
    for (std::size_t node = 0; node < spare_; ++node) bring_back(node);
  }
  void expect_no_keys() {
    for (support::RedisServer& node : nodes_) EXPECT_EVENTUALLY(node.keys().empty());
  }
  void TearDown() override {
    EXPECT_LT(std::chrono::steady_clock::now() - began_, kLongTimeout) << "it waited for a node";
  }

  const std::size_t size_ = std::get<0>(GetParam());
  const bool frozen_ = std::get<1>(GetParam());
  const std::size_t spare_ = size_ / 2;
  Nodes nodes_{size_};
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

TEST_P(Minority, StallsNothingAndKeepsNoKeysAfterTheClientHasGone) {
  {
    const Client client = nodes_.warm_client();
    Lock earlier{client, "earlier", {.ttl = kLongTtl}};
    take_down_minority();
    for (int round = 0; round < 10; ++round) {
      const std::string name = "job" + std::to_string(round % 3);
      Lock lock = Lock::try_acquire(client, name, {.ttl = kLongTtl});
      ASSERT_TRUE(lock);
      EXPECT_FALSE(support::granted(Lock::try_acquire(client, name, {.ttl = kLongTtl})));
      EXPECT_TRUE(lock.extend(2 * kLongTtl));
      EXPECT_EQ(lock.release(), ReleaseResult::released);
    }
    EXPECT_TRUE(earlier.extend(2 * kLongTtl));
    EXPECT_EQ(earlier.release(), ReleaseResult::released);
  }
  bring_back_minority();
  expect_no_keys();
}

TEST_P(Minority, ThatIsDownFromTheStartJoinsInLater) {
  take_down_minority();
  const Client client = nodes_.client({.timeout = 5s});
  client.ping();
  Lock lock{client, "job", {.ttl = kLongTtl}};
  EXPECT_EQ(latchkey::inspect(client, "job").holders.at(0).token, lock.token());

  bring_back_minority();
  EXPECT_EVENTUALLY(lock.extend(kLongTtl) && nodes_.having("job") == std::ssize(nodes_.urls()));
  take_down(size_ - 1);
  EXPECT_TRUE(lock.extend(kLongTtl));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_P(Minority, LeavesASplitOfTheRestBusyAndAWaiterWins) {
  const Client client = nodes_.warm_client({.timeout = 5s});
  take_down_minority();
  support::RedisServer& taken = nodes_[size_ - 1];
  taken.call({"SET", "job", "other"});
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job", {.ttl = kLongTtl})));
  EXPECT_EVENTUALLY(nodes_[spare_].keys().empty());

  auto waiter = std::async(std::launch::async, [&] { return Lock{client, "job"}; });
  const auto asked = taken.calls("set");
  EXPECT_EVENTUALLY(taken.calls("set") > asked + 1);
  EXPECT_EQ(taken.call({"GETDEL", "job"}), "other");
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
  bring_back_minority();
  expect_no_keys();
}

TEST_P(Minority, AndOneMoreIsAnOutageEvenIfTheRestSayBusy) {
  const Client client = nodes_.warm_client({.timeout = 400ms});
  nodes_[size_ - 1].call({"SET", "taken", "other"});
  take_down_minority();
  take_down(spare_);
  EXPECT_ERROR(unavailable, Lock::try_acquire(client, "taken", {.ttl = kLongTtl}));
  EXPECT_ERROR(unavailable, Lock::try_acquire(client, "free", {.ttl = kLongTtl}));
  EXPECT_EQ(nodes_[size_ - 1].call({"GETDEL", "taken"}), "other");
  bring_back_minority();
  bring_back(spare_);
  expect_no_keys();
}

INSTANTIATE_TEST_SUITE_P(Redlock, Minority,
                         testing::Combine(testing::Values(3U, 5U), testing::Bool()),
                         [](const auto& instance) {
                           return (std::get<1>(instance.param) ? "FrozenOf" : "DeadOf") +
                                  std::to_string(std::get<0>(instance.param));
                         });

}  // namespace
}  // namespace redlock_test
