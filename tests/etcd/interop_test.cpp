// What is stored, and sharing it with etcdctl.

#include <csignal>

#include <latchkey/detail/client/access.hpp>

#include "admin/admin.hpp"
#include "store/admin.hpp"

#include "fixture.hpp"
#include "support/redis_server.hpp"

namespace etcd_test {
namespace {

TEST_F(Etcd, TheKeyIsNamedAfterItsLeaseAndHoldsTheOwner) {
  const Lock lock{client, "job", {.fencing = true, .owner = "host 7"}};
  const std::string lease = lease_of("job");
  const std::string fields =
      cluster->etcdctl({"get", "--write-out=fields", prefix + "job/" + lease});
  EXPECT_THAT(fields, HasSubstr(R"("Value" : "host 7")"));
  EXPECT_THAT(fields,
              HasSubstr(R"("Lease" : )" + std::to_string(std::stoll(lease, nullptr, 16)) + '\n'));
  EXPECT_THAT(fields, HasSubstr(R"("CreateRevision" : )" + std::to_string(lock.fence()) + '\n'));
}

TEST_F(Etcd, EtcdctlLockKeepsUsOut) {
  support::Process theirs{cluster->etcdctl_command({"lock", prefix + "job"})};
  theirs.wait_for_output(prefix + "job/");
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));

  auto ours = queue_up(client, rival, "job");
  EXPECT_EQ(ours.wait_for(0s), std::future_status::timeout);
  theirs.signal(SIGINT);
  EXPECT_TRUE(support::granted(ours.get()));
}

TEST_F(Etcd, WeKeepEtcdctlLockOutHoweverTheNameIsSplit) {
  Lock ours{connect(cluster->url()), prefix + "job", kLasting};
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));

  support::Process theirs{cluster->etcdctl_command({"lock", prefix + "job", "echo", "inside"})};
  ASSERT_EVENTUALLY(inspect(rival, "job").waiters == 1);
  ASSERT_TRUE(ours.extend(1h));  // The key moves to another lease.
  EXPECT_EQ(inspect(rival, "job").waiters, 1U);
  EXPECT_EQ(theirs.out(), "");
  EXPECT_EQ(ours.release(), ReleaseResult::released);
  EXPECT_TRUE(succeeds(theirs));
  EXPECT_EQ(theirs.out(), "inside\n");
}

TEST_F(Etcd, ElectionsAreSharedWithEtcdctlElect) {
  const latchkey::Election election{client, "boss"};
  support::Process first{cluster->etcdctl_command({"elect", prefix + "boss", "go-1"})};
  first.wait_for_output("go-1");
  EXPECT_EQ(election.leader().value().value, "go-1");

  auto campaign = std::async(std::launch::async, [&] { return election.campaign("cpp"); });
  EXPECT_EVENTUALLY(inspect(rival, "boss").waiters == 1);
  first.signal(SIGINT);
  auto term = campaign.get();
  ASSERT_TRUE(term && term->held());

  support::Process listener{cluster->etcdctl_command({"elect", "--listen", prefix + "boss"})};
  listener.wait_for_output("\ncpp\n");
  support::Process second{cluster->etcdctl_command({"elect", prefix + "boss", "go-2"})};
  ASSERT_EVENTUALLY(inspect(rival, "boss").waiters == 1);
  EXPECT_EQ(second.out(), "");
  EXPECT_EQ(term->resign(), ReleaseResult::released);
  second.wait_for_output("go-2");
  EXPECT_EQ(election.leader().value().value, "go-2");
}

TEST_F(Etcd, LocksUnderANameDoNotBlockIt) {
  std::vector<std::string> names;
  names.reserve(520);
  for (int child = 0; child < 520; ++child) names.push_back("p/" + std::to_string(child));
  Lock parent = Lock::try_acquire(client, "p", kLasting);
  const Lock children{client, Resource::all(names), {.ttl = 5min}};

  // The holder is now more than a page of keys away.
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "p")));
  EXPECT_EQ(inspect(rival, "p").waiters, 0U);
  auto waiter = queue_up(rival, client, "p");
  EXPECT_EQ(parent.release(), ReleaseResult::released);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);

  EXPECT_EQ(inspect(rival, "p").kind, LockInfo::Kind::free);
  EXPECT_TRUE(support::granted(Lock::try_acquire(rival, "p")));
  EXPECT_TRUE(support::granted(Lock::try_acquire(rival, "p/")));
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "p/7")));
}

TEST_F(Etcd, AKeyWithoutALeaseIsNotWaitedFor) {
  cluster->etcdctl({"put", prefix + "job/config", "x"});
  EXPECT_EQ(inspect(client, "job").kind, LockInfo::Kind::foreign);
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));
  EXPECT_ERROR_SAYING(refused, "has no lease", Lock(client, "job"));
  EXPECT_EVENTUALLY(keys_of("job").size() == 1);
}

TEST_F(Etcd, BreakingALockDeletesOnlyTheGrantThatWasInspected) {
  using namespace latchkey::detail;
  ClientState& core = *Access::state(rival);
  const auto break_lock = [&](const std::string& token) {
    return core.ask<bool>("cannot break", prefix + "job", [&](Done<bool> done) {
      core.store().admin->break_lock(prefix + "job", latchkey::LockInfo::Kind::exclusive, {token},
                                     std::move(done));
    });
  };
  Lock lock{client, "job", kLasting};
  const std::string old_token = inspect(rival, "job").holders.at(0).token;
  lock.release();
  lock = Lock{client, "job", kLasting};

  EXPECT_FALSE(break_lock(old_token));
  EXPECT_FALSE(break_lock("not-a-token"));
  EXPECT_TRUE(lock.extend(1min));
  EXPECT_TRUE(break_lock(inspect(rival, "job").holders.at(0).token));
  EXPECT_FALSE(lock.extend(1min));
}

TEST_F(Etcd, DescribesTheCluster) {
  using namespace latchkey::detail;
  const Facts facts = std::get<NodeReports>(latchkey::admin::describe_nodes(client)).at(0).facts;
  EXPECT_THAT(facts.at("version"), testing::StartsWith("3."));
  EXPECT_EQ(facts.at("members"), "1");
  EXPECT_EQ(facts.at("leader"), facts.at("member_id"));
}

TEST_F(Etcd, FenceBaseKeepsFencesRisingAfterAMoveFromRedis) {
  const support::RedisServer server;
  const Client redis{server.url(), {.timeout = kPatience}};
  const std::int64_t last = support::fence_of(Lock{redis, "job", kLasting});
  latchkey::fenced_set(redis, "data", "from redis", last);

  const std::int64_t bare = support::fence_of(Lock{client, "job", kLasting});
  EXPECT_ERROR(stale_fence, latchkey::fenced_set(redis, "data", "too low", bare));

  const Client by_option =
      connect(cluster->url(), {.prefix = prefix, .timeout = kPatience, .fence_base = last});
  const Client by_url = connect_to(cluster->address() + "?fence_base=" + std::to_string(last));
  const std::int64_t first = support::fence_of(Lock{by_option, "job", kLasting});
  const std::int64_t second = support::fence_of(Lock{by_url, "job", kLasting});
  EXPECT_GT(first, last + bare);
  EXPECT_GT(second, first);
  latchkey::fenced_set(redis, "data", "from etcd", second);
  EXPECT_ERROR(stale_fence, latchkey::fenced_set(redis, "data", "straggler", last));
}

TEST_F(Etcd, MutexExcludesThreadsAndClients) {
  latchkey::Mutex ours{client, "counter"};
  latchkey::Mutex theirs{rival, "counter"};
  std::atomic<int> inside = 0;
  std::atomic<int> turns = 0;
  {
    std::vector<std::jthread> threads;
    for (latchkey::Mutex* mutex : {&ours, &ours, &theirs, &theirs}) {
      threads.emplace_back([&, mutex] {
        for (int turn = 0; turn < 15; ++turn, ++turns) {
          const std::lock_guard guard{*mutex};
          EXPECT_EQ(++inside, 1);
          std::this_thread::yield();
          --inside;
        }
      });
    }
  }
  EXPECT_EQ(turns, 60);
  EXPECT_THAT(keys_of("counter"), testing::IsEmpty());
}

TEST_F(Etcd, RunOnceRunsOnceAndRefusesPeriodsThatALeaseWouldOverrun) {
  int runs = 0;
  const auto job = [&runs] { ++runs; };
  EXPECT_TRUE(latchkey::run_once(client, "report", 1h, job));
  EXPECT_FALSE(latchkey::run_once(rival, "report", 1h, job));
  EXPECT_FALSE(latchkey::run_once(client, "report", 1h, job));
  EXPECT_TRUE(support::granted(Lock::try_acquire(rival, "report")));
  EXPECT_ERROR_SAYING(unsupported, "raise the period", latchkey::run_once(client, "tick", 5s, job));
  EXPECT_EQ(runs, 1);
}

}  // namespace
}  // namespace etcd_test
