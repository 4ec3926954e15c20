// fork() and exit().
#include <atomic>
#include <cstdlib>
#include <optional>
#include <vector>

#include "redis/faults/fixtures.hpp"
#include "support/shared.hpp"

namespace faults {
namespace {

using Fork = Direct;

TEST_F(Fork, TheParentUsedALockThenForksWorkers) {
  constexpr int turns = 25;
  server.call({"SET", "sold", "0"});
  Lock(client, "job").release();

  const auto work = [&] {
    support::RedisConnection data = server.connect();
    for (int turn = 0; turn < turns; ++turn) {
      const Lock lock{client, "job"};
      data.call({"SADD", "tokens", std::string{lock.token()}});
      data.call({"SET", "sold", std::to_string(std::stoi(data.call({"GET", "sold"}).text) + 1)});
    }
  };
  std::vector<support::Process> workers;
  while (workers.size() < 3) workers.push_back(support::fork_test(work));
  work();
  for (support::Process& worker : workers) EXPECT_TRUE(support::succeeds(worker));
  EXPECT_EQ(server.call({"GET", "sold"}), std::to_string(4 * turns));
  EXPECT_EQ(server.call({"SCARD", "tokens"}), 4 * turns);
}

TEST_F(Fork, AForkedChildLeavesTheParentsScope) {
  std::optional<Client> own = connect();
  Lock lock{*own, "job", {.ttl = kLong, .watchdog = true}};
  Lock other{*own, "other", {.ttl = kLong}};
  const std::stop_token lost = lock.lost();

  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    EXPECT_FALSE(lock);
    EXPECT_EQ(lock.remaining(), 0ms);
    EXPECT_TRUE(lock.lost().stop_requested());
    EXPECT_FALSE(lock.extend(kLong));
    EXPECT_EQ(other.release(), ReleaseResult::not_held);
    EXPECT_FALSE(support::granted(Lock::try_acquire(*own, "job")));
    lock = {};
    other = {};
    own.reset();
  })));

  const std::string connections = server.info("total_connections_received");
  EXPECT_FALSE(lost.stop_requested());
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(other.release(), ReleaseResult::released);
  EXPECT_EQ(std::stoi(server.info("total_connections_received")), std::stoi(connections) + 1)
      << "the parent's connection must survive, so that only asking opens one";
}

TEST_F(Fork, AChildHasAWatchdogOfItsOwn) {
  Lock(client, "job").release();
  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    const Lock lock{client, "job", {.ttl = kRenewable, .watchdog = true}};
    ASSERT_EVENTUALLY(lock.remaining() < kRenewable * 9 / 10);
    EXPECT_EVENTUALLY(lock.remaining() > kRenewable * 9 / 10);
  })));
  EXPECT_FALSE(exists("job"));
}

class Shutdown : public Proxied {
 protected:
  void break_the_link() {
    proxy.refuse();
    proxy.cut();
  }
};

TEST_F(Shutdown, DestroyingAClientWaitsForItsReleases) {
  std::optional<Client> own = through_proxy();
  Lock lock{*own, "job", {.ttl = kLong}};
  break_the_link();
  latchkey::async_release(std::move(lock), [](ReleaseResult) {});

  auto destroyed = in_background([&] { own.reset(); });
  EXPECT_EQ(destroyed.wait_for(100ms), std::future_status::timeout);
  proxy.restore();
  destroyed.get();
  EXPECT_FALSE(exists("job"));
}

TEST_F(Shutdown, DestroyingAClientWaitsForAGrantThatItMustGiveBack) {
  std::optional<Client> own = through_proxy();
  const auto rule = proxy.on_next("job", Fault::hold_reply);
  std::stop_source stop;
  auto destroyed = in_background([&] {
    EXPECT_ERROR(cancelled, Lock(*own, "job", {.ttl = kLong}, stop.get_token()));
    own.reset();
  });
  rule.wait();
  stop.request_stop();
  EXPECT_EQ(destroyed.wait_for(100ms), std::future_status::timeout);
  rule.release();
  destroyed.get();
  EXPECT_FALSE(exists("job"));
}

TEST_F(Shutdown, ExitWaitsForReleases) {
  struct Steps {
    std::atomic<bool> holding, broken, exiting;
  };
  const support::Shared<Steps> steps;
  auto child = support::Process::fork([&, url = proxy.url()]() -> int {
    const Client own{url, {.timeout = kPatience}};
    Lock lock{own, "job", {.ttl = kLong}};
    steps->holding = true;
    support::wait_until("the link to break", [&] { return steps->broken.load(); });
    latchkey::async_release(std::move(lock), [](ReleaseResult) {});
    steps->exiting = true;
    std::exit(0);
  });
  ASSERT_EVENTUALLY(steps->holding);
  break_the_link();
  steps->broken = true;
  ASSERT_EVENTUALLY(steps->exiting);
  EXPECT_TRUE(stays_false([&] { return !child.running(); }));
  proxy.restore();
  EXPECT_TRUE(support::succeeds(child));
  EXPECT_FALSE(exists("job"));
}

TEST_F(Fork, ExitGivesUpOnReleasesAfterTheTimeout) {
  auto child = support::Process::fork([&]() -> int {
    const Client hasty = connect(kHasty);
    Lock lock{hasty, "job", {.ttl = kLong}};
    server.try_call({"SHUTDOWN", "NOSAVE"});
    latchkey::async_release(std::move(lock), [](ReleaseResult) {});
    std::exit(0);
  });
  EXPECT_TRUE(support::succeeds(child));
}

}  // namespace
}  // namespace faults
