// What the session lets a lock claim, and what it may hold.
#include "zookeeper/fixture.hpp"
#include "zookeeper/session_bound.hpp"

namespace zookeeper_test {
namespace {

constexpr latchkey::detail::Time at(std::chrono::seconds time) {
  return latchkey::detail::Time{1h + time};
}

TEST(SessionBound, OnlyAWriteProvesAnythingAndOnlyOfEarlierRequests) {
  zk::SessionBound bound;
  bound.on_connected(at(0s), 30s);
  bound.on_answer(at(1s), at(2s), false);
  EXPECT_LT(bound.expiry(), at(0s));

  bound.on_answer(at(11s), at(13s), true);
  EXPECT_EQ(bound.expiry(), at(30s)) << "the read was answered only 9 s before the write left";
  bound.on_answer(at(13s), at(14s), false);
  EXPECT_EQ(bound.expiry(), at(30s));
  bound.on_answer(at(14s), at(25s), true);
  EXPECT_EQ(bound.expiry(), at(31s));
  EXPECT_EQ(bound.end(), at(31s) - 302ms);
}

TEST(SessionBound, ANewConnectionVouchesOnlyForItself) {
  zk::SessionBound bound;
  bound.on_connected(at(0s), 30s);
  bound.on_answer(at(1s), at(1s), true);
  EXPECT_FALSE(bound.stale(at(21s)));
  EXPECT_TRUE(bound.stale(at(22s)));

  bound.on_connected(at(22s), 40s);
  EXPECT_EQ(bound.expiry(), at(30s));
  bound.on_answer(at(22s), at(23s), true);
  EXPECT_EQ(bound.expiry(), at(52s)) << "the shorter timeout counts";
  bound.on_connected(at(24s), 10s);
  EXPECT_EQ(bound.expiry(), at(34s));
}

TEST(SessionBound, StaysAheadOfTheLargestMarginHoweverOftenTheClientCalls) {
  for (std::chrono::milliseconds call_interval = 100ms; call_interval < 6s;
       call_interval += 100ms) {
    zk::SessionBound bound;
    bound.on_connected(at(0s), 30s);
    bound.on_answer(at(0s), at(0s), true);
    for (std::chrono::milliseconds time = 100ms; time < 2min; time += 100ms) {
      const auto now = at(0s) + time;
      ASSERT_GT(bound.end() - bound.max_margin(), now) << call_interval.count();
      if (time % call_interval == 0ms) bound.on_answer(now, now, false);
      if (time % 5s == 0ms) bound.on_answer(now, now, true);
    }
  }
}

using Session = ZooKeeper;

TEST_F(Session, BacksALongLeaseStepByStepAndItsLossComesBeforeARivalsGrant) {
  support::EventRecorder events;
  const Client own = client_at(url(proxy.address(), "?session_timeout=2s"),
                               {.timeout = kPatience, .on_event = events.sink()});
  Lock lock{own, "job", {.ttl = kLong, .fencing = true}};
  const std::stop_token lost = lock.lost();
  auto waiter = queue_up(rival, rival);
  EXPECT_FALSE(support::eventually([&] { return !lock || lock.remaining() > 2s; }, 2200ms));

  proxy.swallow();
  Lock next = waiter.get();
  EXPECT_TRUE(lost.stop_requested());
  EXPECT_FALSE(lock);
  EXPECT_GT(next.fence(), lock.fence());
  EXPECT_EVENTUALLY(std::ranges::count(events.kinds(), "lost") == 1);

  proxy.restore();
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EQ(next.release(), ReleaseResult::released);
  EXPECT_TRUE(support::granted(Lock::try_acquire(own, "job"))) << "in a new session";
}

TEST_F(Session, RefusesAMarginThatHeartbeatsCannotKeep) {
  const Client own = client_at(url(server().address(), "?session_timeout=10s"));
  EXPECT_ERROR_SAYING(unsupported, "session_timeout", Lock(own, "job", {.margin = 4001ms}));
  EXPECT_TRUE(support::granted(Lock(own, "job", {.margin = 4s})));
}

TEST_F(Session, EachWaiterWatchesOnlyTheOneBeforeIt) {
  Lock holder{rival, "job", {.ttl = kLong}};
  std::vector<std::future<Lock>> waiters(3);
  for (auto& waiter : waiters) waiter = queue_up(client_at(url(server().address())), rival);
  EXPECT_EVENTUALLY(server().watches(chroot + '/').size() == 3);
  using testing::EndsWith;
  EXPECT_THAT(
      server().watches(chroot + '/'),
      testing::UnorderedElementsAre(EndsWith("__WRIT__0000000002"), EndsWith("__WRIT__0000000005"),
                                    EndsWith("__WRIT__0000000008")));
  holder.release();
  for (auto& waiter : waiters) EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Session, RefusesMorePathsThanTheServerCanLog) {
  const std::string stem(20'000, 'n');
  std::vector<Lock> locks;
  for (char last = 'a'; last < 'i'; ++last) locks.emplace_back(client, stem + last);
  EXPECT_ERROR_SAYING(refused, "unable to restart", Lock(client, stem));
  EXPECT_THAT(nodes(), SizeIs(24));
  locks.pop_back();
  EXPECT_TRUE(support::granted(Lock(client, stem)));
  EXPECT_ERROR_SAYING(invalid_argument, "too long", Lock(client, std::string(60'000, '\0')));
}

TEST_F(Session, AForkedChildHasItsOwn) {
  Lock lock{rival, "job", {.ttl = kLong}};
  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));
    EXPECT_EQ(Lock(rival, "other").release(), ReleaseResult::released);
  })));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(Session, CarriesAMutexAndAnElection) {
  latchkey::Mutex mutex{client, "job"};
  {
    const std::lock_guard guard{mutex};
    EXPECT_FALSE(is_free());
  }
  EXPECT_TRUE(is_free());

  const auto leadership = latchkey::Election{client, "leader"}.campaign("web-1:8080");
  ASSERT_TRUE(leadership);
  EXPECT_GT(leadership->fence(), 0);
  EXPECT_EQ(latchkey::Election(rival, "leader").leader().value().value, "web-1:8080");
}

}  // namespace
}  // namespace zookeeper_test
