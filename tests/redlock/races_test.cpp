// Requests that reach the nodes in an unlucky order.

#include <future>

#include "redlock/nodes.hpp"

namespace redlock_test {
namespace {

TEST(RedlockLateCopy, OfAnAcquireOnAMajorityDoesNotUndoADeletion) {
  Nodes nodes{3};
  std::deque<support::FaultProxy> fronts;
  std::vector<support::FaultProxy::Rule> copies;
  std::vector<std::string> urls;
  for (std::size_t node = 0; node < 3; ++node) {
    support::FaultProxy& back = nodes.proxy(node);
    copies.push_back(back.on_next("job", support::Fault::hold_request));
    urls.push_back(fronts.emplace_back(back.port()).url());
  }
  const Client client = latchkey::redlock::connect(urls, {.timeout = kLongTimeout});
  auto taken = std::async(std::launch::async,
                          [&] { return Lock::try_acquire(client, "job", {.ttl = kLongTtl}); });
  for (const auto& copy : copies) copy.wait();
  for (support::FaultProxy& front : fronts) front.cut();
  Lock lock = taken.get();
  ASSERT_TRUE(lock);
  ASSERT_EVENTUALLY(lock.extend(kLongTtl) && std::ranges::all_of(nodes, [&](const auto& node) {
                      return node.call({"GET", "job"}) == lock.token();
                    }));

  for (const support::RedisServer& node : nodes) node.call({"DEL", "job"});
  for (const auto& copy : copies) copy.release();
  ASSERT_EVENTUALLY(nodes.having("job") == 3);
  EXPECT_FALSE(lock.extend(kLongTtl));
}

TEST(RedlockSplitVote, GoesToTheCallerThatHasTheFirstNode) {
  Nodes nodes{3};
  const Client client = nodes.warm_client({.timeout = 10min});
  nodes[1].call({"SET", "job", "one-contenders-own-token", "PX", "600000"});
  nodes[2].call({"SET", "job", "another-contenders-token", "PX", "600000"});
  auto taken = std::async(std::launch::async,
                          [&] { return Lock::try_acquire(client, "job", {.ttl = kLongTtl}); });
  ASSERT_EVENTUALLY(nodes[0].calls("set") > 3);  // One is the first call's ping.
  nodes[2].call({"DEL", "job"});
  EXPECT_TRUE(support::granted(taken.get()));
}

TEST(RedlockSplitVote, IsNotAwaitedOnceSomeoneHasAMajority) {
  Nodes nodes{3};
  const Client client = nodes.warm_client({.timeout = 10min});
  for (const std::size_t node : {1U, 2U}) {
    nodes[node].call({"SET", "job", "the-holders-own-token", "PX", "600000"});
  }
  client.ping();
  const auto before = nodes[0].calls("set");
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job", {.ttl = kLongTtl})));
  EXPECT_EVENTUALLY(nodes[0].calls("set") == before + 1 && nodes.having("job") == 2);
}

}  // namespace
}  // namespace redlock_test
