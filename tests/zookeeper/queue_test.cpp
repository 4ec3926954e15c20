// Many callers and many names: everyone gets a turn, and the cost stays linear.
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <thread>

#include "support/fake_server.hpp"
#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

/// Passes bytes on in both directions, and counts them.
class CountingProxy {
 public:
  explicit CountingProxy(int port)
      : server_{[this, port](const support::Fd& peer) {
          const support::Fd real = support::connect_tcp(port);
          const std::jthread replies{[&] { pass(real, peer); }};
          pass(peer, real);
          ::shutdown(real.get(), SHUT_RDWR);
        }} {}

  std::string address() const { return server_.address(); }
  std::size_t bytes() const { return bytes_; }

 private:
  void pass(const support::Fd& from, const support::Fd& to) {
    for (std::string part; !(part = support::receive_some(from)).empty();) {
      bytes_ += part.size();
      if (!support::send_all(to, part)) return;
    }
  }

  std::atomic<std::size_t> bytes_ = 0;
  support::FakeServer server_;
};

class Queue : public ZooKeeper {
 protected:
  std::size_t children_of(const std::string& path) {
    return bare_.call(zk::requests::exists(chroot + path)).children;
  }

  /// The bytes that it takes to queue and serve `count` waiters, who alternate between two clients.
  std::size_t cost_of_waiters(std::size_t count) {
    const CountingProxy counter{server().port()};
    const std::array clients{client_at(url(counter.address())), client_at(url(counter.address()))};
    Lock holder{rival, "job", {.ttl = kLong}};
    struct Turns {
      std::atomic<std::size_t> served = 0;
      std::atomic<std::int64_t> last_fence = 0;
    };
    const auto turns = std::make_shared<Turns>();
    const auto take_turn = [turns](const std::exception_ptr&, const Lock& lock) {
      ASSERT_TRUE(lock);
      EXPECT_LT(turns->last_fence.exchange(lock.fence()), lock.fence());
      ++turns->served;
    };
    for (std::size_t index = 0; index < count; ++index) {
      latchkey::async_acquire(clients.at(index % 2), "job", 4 * kPatience,
                              {.ttl = kLong, .fencing = true}, take_turn);
      while (children_of("/job") < 3 * (index + 2) && !HasFailure()) std::this_thread::yield();
    }
    holder.release();
    EXPECT_TRUE(support::eventually([&] { return turns->served == count; }, 4 * kPatience));
    return counter.bytes();
  }

  /// 24 threads try the lock over and over, until it has been granted 20 times.
  void expect_grants(const std::function<Client()>& client_of_thread) {
    proxy.delay(5ms);
    std::atomic<int> grants = 0;
    std::atomic<int> inside = 0;
    const auto began = std::chrono::steady_clock::now();
    std::vector<std::jthread> threads(24);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&, own = client_of_thread()](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const Lock lock = Lock::try_acquire(own, "job");
          if (!lock) continue;
          EXPECT_EQ(++inside, 1);
          ++grants;
          --inside;
        }
      }};
    }
    EXPECT_EVENTUALLY(grants >= 20);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    RecordProperty("grants_per_second", static_cast<int>(grants / took.count()));
    for (std::jthread& thread : threads) thread.request_stop();
  }

 private:
  BareSession bare_{server().port()};
};

TEST_F(Queue, ThreadsThatKeepTryingGetTheLock) {
  expect_grants([&] { return client; });
}

TEST_F(Queue, ClientsThatKeepTryingGetTheLock) {
  expect_grants([&] { return client_at(url(proxy.address())); });
}

TEST_F(Queue, ATryAfterABusyOneMakesNoNodesAndSeesTheRelease) {
  Lock holder{client, "job", {.ttl = kLong}};
  EXPECT_FALSE(is_free());
  BareSession bare{server().port()};
  const std::int64_t before = bare.call(zk::requests::exists("/")).zxid;
  EXPECT_FALSE(is_free());
  EXPECT_EQ(bare.call(zk::requests::exists("/")).zxid, before);
  holder.release();
  EXPECT_TRUE(is_free());
}

TEST_F(Queue, TenTimesTheWaitersCostAtMostFifteenTimesTheBytes) {
  const std::size_t few = cost_of_waiters(50);
  const std::size_t many = cost_of_waiters(500);
  RecordProperty("bytes", std::to_string(few) + " and " + std::to_string(many));
  EXPECT_LE(many, 15 * few);
}

TEST_F(Queue, AThousandWaitersCostAnotherLockNothing) {
  const Lock other{client, "other", {.ttl = 2s}};
  Lock holder{rival, "job", {.ttl = kLong}};
  const auto served = std::make_shared<std::atomic<int>>(0);
  for (int waiter = 0; waiter < 1000; ++waiter) {
    latchkey::async_acquire(
        client, "job", 4 * kPatience, {.ttl = kLong},
        [served](const std::exception_ptr&, const Lock& lock) { *served += lock ? 1 : 0; });
  }
  ASSERT_EVENTUALLY(children_of("/job") == 3003);
  holder.release();
  EXPECT_TRUE(support::eventually([&] { return *served == 1000; }, 4 * kPatience));
  EXPECT_TRUE(other);
  EXPECT_EQ(proxy.accepted(), 1U);
}

TEST_F(Queue, WaitersOfOneClientGoOnWhenThoseBeforeThemLeaveOrAreRemoved) {
  const Lock holder{client, "job", {.ttl = kLong}};
  std::stop_source stop;
  latchkey::async_acquire(
      client, "job", kPatience, {.ttl = kLong}, [](const std::exception_ptr&, Lock) {},
      stop.get_token());
  ASSERT_EVENTUALLY(children_of("/job") == 6);
  auto second = queue_up(client, rival);
  auto third = queue_up(client, rival);
  stop.request_stop();
  ASSERT_EVENTUALLY(children_of("/job") == 9);
  EXPECT_FALSE(is_ready(second));

  EXPECT_TRUE(latchkey::break_lock(rival, "job", holder.token(), {.keep_out = false}));
  const Lock next = second.get();
  EXPECT_FALSE(is_ready(third));
  EXPECT_TRUE(latchkey::break_lock(rival, "job", next.token(), {.keep_out = false}));
  EXPECT_TRUE(support::granted(third.get()));
}

TEST_F(Queue, AllWaitersOfOneClientOutliveItsSession) {
  Lock holder{rival, "job", {.ttl = kLong}};
  const Client own = client_at(url(proxy.address(), "?session_timeout=2s"));
  const auto served = std::make_shared<std::atomic<int>>(0);
  for (int waiter = 0; waiter < 5; ++waiter) {
    latchkey::async_acquire(
        own, "job", 2 * kPatience, {.ttl = kLong},
        [served](const std::exception_ptr&, const Lock& lock) { *served += lock.empty() ? 0 : 1; });
  }
  ASSERT_EVENTUALLY(children_of("/job") == 18);
  proxy.swallow();
  ASSERT_EVENTUALLY(children_of("/job") == 3);
  proxy.restore();
  EXPECT_EVENTUALLY(children_of("/job") == 18);
  holder.release();
  EXPECT_EVENTUALLY(*served == 5);
}

TEST_F(Queue, EmptyPathsDoNotPileUpAndOthersNodesStay) {
  BareSession bare{server().port()};
  Lock{client, "replaced"}.release();
  bare.call(zk::requests::remove(chroot + "/replaced"));
  ASSERT_TRUE(
      bare.call(zk::requests::create(chroot + "/replaced", {}, zk::NodeKind::persistent)).ok());
  for (int name = 0; name < 1100; ++name) Lock{client, std::to_string(name)}.release();
  // The server's own sweep comes once a minute, and could only lower it.
  EXPECT_TRUE(support::eventually([&] { return children_of("") <= 1001; }, kPatience / 4));
  EXPECT_TRUE(bare.call(zk::requests::exists(chroot + "/replaced")).ok());
}

}  // namespace
}  // namespace zookeeper_test
