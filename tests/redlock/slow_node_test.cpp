// One node answers late, or not for a while.

#include <future>
#include <thread>

#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/lock/backend.hpp>

#include "redlock/nodes.hpp"
#include "support/request_log.hpp"

namespace redlock_test {
namespace {

TEST(RedlockSlowNode, GetsNoPileOfRequestsFromAWaiter) {
  Nodes nodes{3};
  const Lock holder{nodes.warm_client(), "job"};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client();
  slow.hold();
  const std::size_t before = slow.request_bytes();

  const std::jthread waiter{[&](const std::stop_token& stop) {
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "job", kLongTtl, {}, stop)));
  }};
  ASSERT_EVENTUALLY(slow.request_bytes() > before);
  const std::size_t first = slow.request_bytes();
  const auto asked = nodes[1].calls("set");
  EXPECT_EVENTUALLY(nodes[1].calls("set") > asked + 5);
  EXPECT_EQ(slow.request_bytes(), first);
  slow.restore();
}

TEST(RedlockSlowNode, IsLeftOutOnceItHasStalled) {
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client({.timeout = 5s});
  slow.hold();
  int cycles = 0;
  EXPECT_EVENTUALLY([&] {
    const std::size_t before = slow.request_bytes();
    for (const int end = cycles + 20; cycles < end; ++cycles) {
      EXPECT_TRUE(support::granted(Lock::try_acquire(client, std::to_string(cycles))));
    }
    return slow.request_bytes() == before && slow.open_connections() > 0;
  }());
}

TEST(RedlockSlowNode, HasALateGrantRenewedAndReleasedWithTheRest) {
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client();
  const auto request = slow.on_next("job", support::Fault::hold_request);
  Lock lock{client, "job", {.ttl = 1min}};
  request.wait();
  EXPECT_TRUE(lock.extend(kLongTtl));
  request.release();
  EXPECT_EVENTUALLY(nodes[0].call({"PTTL", "job"}).integer > 60'000);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EVENTUALLY(nodes.having("job") == 0);
}

TEST(RedlockSlowNode, HasALateGrantUndoneWhileItsWaiterWaits) {
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client();
  nodes[1].call({"SET", "job", "other"});
  nodes[2].call({"SET", "job", "other"});
  const auto reply = slow.on_next("job", support::Fault::hold_reply);
  auto waiter = std::async(std::launch::async, [&] {
    return Lock{client, "job", {.ttl = kLongTtl}};
  });
  reply.wait();
  const std::string first_token = nodes[0].call({"GET", "job"}).text;
  EXPECT_EVENTUALLY(nodes[1].calls("set") > 2);
  reply.release();
  EXPECT_EVENTUALLY(nodes[0].call({"GET", "job"}) != first_token);

  nodes[1].call({"DEL", "job"});
  EXPECT_NE(waiter.get().token(), first_token);
}

TEST(RedlockSlowNode, CannotHaveAGrantDeletedByALateUndo) {
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client({.timeout = 1s});
  nodes[1].call({"SET", "job", "other"});
  nodes[2].call({"SET", "job", "other"});
  const auto undo = slow.on_next("evalsha", support::Fault::hold_request);
  auto waiter = std::async(std::launch::async, [&] {
    return Lock{client, "job", {.ttl = kLongTtl}};
  });
  undo.wait();
  nodes[1].call({"DEL", "job"});
  Lock lock = waiter.get();  // On nodes 0 and 1 alone, once the undo has been sent again.

  const auto scripts = nodes[0].calls("evalsha");
  undo.release();
  EXPECT_EVENTUALLY(nodes[0].calls("evalsha") > scripts);
  EXPECT_EQ(nodes[0].call({"GET", "job"}), lock.token());
  EXPECT_TRUE(lock.extend(kLongTtl));
}

// On the back end alone: only a wait's last attempt goes on under a token that has been undone.
TEST(RedlockSlowNode, HasNoVoteInARenewalWhileItsUndoIsUnderWay) {
  using namespace latchkey::detail;
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  const Client client = nodes.warm_client();
  ClientState& core = *Access::state(client);
  const auto claim = core.backend().make_claim({"job", "token", "", {.ttl = kLongTtl}});
  const auto granted = [&](Attempt attempt) {
    const auto send = [&](auto done) { core.backend().acquire(claim, attempt, std::move(done)); };
    return core.ask<Answer>("cannot acquire", "job", send).granted;
  };
  nodes[1].call({"SET", "job", "other"});
  nodes[2].call({"SET", "job", "other"});
  const auto undo = slow.on_next("evalsha", support::Fault::hold_request);
  ASSERT_FALSE(granted({.wait = true}));
  undo.wait();
  nodes[1].call({"DEL", "job"});
  nodes[2].call({"DEL", "job"});
  ASSERT_TRUE(granted({}));

  nodes[1].call({"DEL", "job"});
  EXPECT_FALSE(
      core.ask<Renewed>("cannot renew", "job",
                        [&](auto done) {
                          core.backend().renew(claim, {kLongTtl, kLongTimeout}, std::move(done));
                        })
          .held);
  undo.release();
}

TEST(RedlockSlowNode, HasAGrantReleasedThatItsReleaseOvertook) {
  Nodes nodes{3};
  // With restart_grace, an acquire is held back until a PING shows that the connection is ready.
  support::FaultProxy& slow = nodes.proxy(0);
  for (support::RedisServer& node : nodes) {
    ASSERT_EVENTUALLY(std::stoi(node.info("uptime_in_seconds")) >= 2);
  }
  const Client client = nodes.warm_client({.timeout = kLongTimeout, .restart_grace = 1s});
  slow.hold();
  slow.cut();
  support::RequestLog log{nodes[0]};
  for (const std::size_t accepted = slow.accepted(); slow.accepted() == accepted;) {
    EXPECT_TRUE(support::granted(Lock::try_acquire(client, "job", {.ttl = 1s})));
  }
  slow.restore();
  std::vector<std::string> names;
  EXPECT_EVENTUALLY([&] {
    for (std::string& name : log.take_names()) names.push_back(std::move(name));
    return std::count(names.begin(), names.end(), "SET") > 0 && names.back() == "EVALSHA";
  }());
}

TEST(RedlockSlowNode, IsSentItsReleasesAgainWhenItIsBack) {
  Nodes nodes{3};
  support::FaultProxy& away = nodes.proxy(0);
  const Client client = nodes.warm_client();
  std::vector<Lock> locks;
  while (locks.size() < 20) {
    locks.emplace_back(client, std::to_string(locks.size()), latchkey::LockOptions{kLongTtl});
  }
  ASSERT_EVENTUALLY(nodes[0].keys().size() == locks.size());
  away.refuse();
  away.cut();
  for (Lock& lock : locks) EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(nodes[0].keys().size(), locks.size());
  away.restore();
  EXPECT_EVENTUALLY(nodes[0].keys().empty());
}

TEST(RedlockSlowNode, GetsItsChanceAtShutdown) {
  Nodes nodes{3};
  support::FaultProxy& slow = nodes.proxy(0);
  {
    const Client client = nodes.warm_client({.timeout = 200s});
    const Lock lock{client, "job", {.ttl = kLongTtl}};
    ASSERT_EVENTUALLY(nodes.having("job") == 3);
    slow.delay(50ms);
    slow.cut();  // The release needs a new connection, and so several round trips.
  }
  EXPECT_TRUE(nodes[0].keys().empty());
}

TEST(RedlockSlowNode, ThatDropsConnectionsCausesNoStormOfChecks) {
  Nodes nodes{3};
  support::FaultProxy& flapping = nodes.proxy(0);
  const Client client = nodes.warm_client();
  const Lock lock{client, "job", {.ttl = kLongTtl, .watchdog = true}};
  const auto before = nodes[1].calls("evalsha");
  const auto began = std::chrono::steady_clock::now();
  for (int drop = 0; drop < 15; ++drop) {
    ASSERT_EVENTUALLY(!describe(client).front().fault);
    flapping.cut();
  }
  const auto checks = [&] { return nodes[1].calls("evalsha") - before; };
  EXPECT_EVENTUALLY(checks() > 0);
  const auto seen = checks();
  EXPECT_LE(seen,
            1 + (std::chrono::steady_clock::now() - began) / 400ms);  // A node's check_spacing.
  EXPECT_TRUE(lock.held());
}

}  // namespace
}  // namespace redlock_test
