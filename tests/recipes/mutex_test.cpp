#include <future>
#include <shared_mutex>

#include "recipes/fixture.hpp"

namespace recipes {
namespace {

using MutexTest = WithRedis;
using RecursiveMutexTest = WithRedis;
using SharedMutexTest = WithRedis;

template <class Body>
auto on_another_thread(Body body) {
  return std::async(std::launch::async, std::move(body));
}

template <class AnyMutex>
bool others_can_lock(AnyMutex& mutex, std::chrono::milliseconds wait = 0ms) {
  return on_another_thread([&] { return std::unique_lock{mutex, wait}.owns_lock(); }).get();
}

TEST_F(MutexTest, ExcludesThreadsAndProcesses) {
  const Shared<std::atomic<int>> counter;
  Mutex mutex{client, "m"};
  in_processes(3, [&](int) {
    in_threads(3, [&] {
      for (int round = 0; round < 10; ++round) {
        const std::lock_guard guard{mutex};
        bump(*counter);
      }
    });
  });
  EXPECT_EQ(*counter, 90);
}

TEST_F(MutexTest, ScopedLockTakesSeveralInOppositeOrders) {
  const Shared<std::atomic<int>> counter;
  in_processes(4, [&](int index) {
    Mutex first{client, index % 2 == 0 ? "a" : "b"};
    Mutex second{client, index % 2 == 0 ? "b" : "a"};
    for (int round = 0; round < 10; ++round) {
      const std::scoped_lock guard{first, second};
      EXPECT_TRUE(first.held() && second.held());
      bump(*counter);
    }
  });
  EXPECT_EQ(*counter, 40);
}

TEST_F(MutexTest, ServesThreadsAndOtherClientsInOneOrder) {
  Mutex mutex{client, "m"};
  std::atomic<int> turn = 0;
  const auto by_mutex = [&] {
    const std::lock_guard guard{mutex};
    return ++turn;
  };
  mutex.lock();
  auto first = on_another_thread(by_mutex);
  await_waiters("m", 1);
  auto second = on_another_thread([&] {
    const Lock lock{Client{server.url()}, "m"};
    return ++turn;
  });
  await_waiters("m", 2);
  auto third = on_another_thread(by_mutex);
  await_waiters("m", 3);
  mutex.unlock();
  EXPECT_EQ(first.get(), 1);
  EXPECT_EQ(second.get(), 2);
  EXPECT_EQ(third.get(), 3);
}

TEST_F(MutexTest, TimedFormsWaitAndGiveUp) {
  using std::chrono::steady_clock;
  using Seconds = std::chrono::sys_seconds;
  Mutex mutex{client, "m"};
  Lock rival{client, "m"};
  EXPECT_FALSE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock_for(-1s));
  EXPECT_FALSE(mutex.try_lock_until(Seconds::min()));
  const auto limit = steady_clock::now() + 30ms;
  EXPECT_FALSE(mutex.try_lock_until(limit));
  EXPECT_GE(steady_clock::now(), limit);

  auto patient = on_another_thread([&] {
    return std::unique_lock{mutex, Seconds::max()}.owns_lock();
  });
  await_waiters("m", 1);
  rival.release();
  EXPECT_TRUE(patient.get());
}

TEST_F(MutexTest, IsRenewedWithoutBeingAsked) {
  Mutex mutex{client, "m", brief};
  const std::lock_guard guard{mutex};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "m", *brief.ttl + 100ms)));
  EXPECT_TRUE(mutex.held());
}

TEST_F(MutexTest, ALostLockIsSeenAndStillExcludesOtherThreads) {
  Mutex mutex{client, "m", {.ttl = brief.ttl, .fencing = true}};
  mutex.lock();
  const std::int64_t stale = mutex.fence();
  server.call({"DEL", "m"});
  ASSERT_EVENTUALLY(mutex.lost().stop_requested());
  EXPECT_FALSE(mutex.held());
  EXPECT_FALSE(others_can_lock(mutex));
  EXPECT_FALSE(others_can_lock(mutex, 20ms));
  EXPECT_EQ(server.call({"EXISTS", "m"}), 0);

  bool left = false;
  auto next = on_another_thread([&] {
    const std::lock_guard guard{mutex};
    EXPECT_TRUE(left);
    return mutex.fence();
  });
  EXPECT_EVENTUALLY(server.call({"EXISTS", "m"}) == 1);
  left = true;
  mutex.unlock();
  EXPECT_GT(next.get(), stale);
}

TEST_F(MutexTest, AnOutageFailsLockButNeverUnlock) {
  Mutex mutex{Client{server.url(), {.timeout = 1s, .on_event = log.sink()}}, "m"};
  static_assert(noexcept(mutex.unlock()));
  mutex.lock();
  server.kill();
  mutex.unlock();
  EXPECT_EQ(log.of(Kind::release_failed).size(), 1);
  EXPECT_ERROR(unavailable, mutex.lock());
  server.restart_empty();
  EXPECT_TRUE(others_can_lock(mutex, 20s));
}

TEST_F(MutexTest, MisuseIsNamedOrHarmless) {
  EXPECT_ERROR(invalid_argument, Mutex(client, ""));
  Mutex mutex{client, "m"};
  EXPECT_ERROR_SAYING(invalid_argument, "not locked", mutex.lost());
  const std::lock_guard guard{mutex};
  EXPECT_ERROR_SAYING(invalid_argument, "RecursiveMutex", mutex.lock());
  EXPECT_ERROR_SAYING(invalid_argument, "fencing", mutex.fence());
  EXPECT_FALSE(mutex.try_lock());
  on_another_thread([&] {
    EXPECT_FALSE(mutex.held());
    mutex.unlock();
  }).get();
  EXPECT_TRUE(mutex.held());
}

TEST_F(RecursiveMutexTest, HoldsOneLeaseUntilTheLastUnlock) {
  RecursiveMutex mutex{client, "m", {.fencing = true}};
  mutex.lock();
  const std::int64_t fence = mutex.fence();
  server.freeze();
  mutex.lock();
  EXPECT_TRUE(mutex.try_lock());
  EXPECT_EQ(mutex.fence(), fence);
  mutex.unlock();
  mutex.unlock();
  server.thaw();
  EXPECT_FALSE(others_can_lock(mutex));
  mutex.unlock();
  EXPECT_TRUE(others_can_lock(mutex));
}

TEST_F(RecursiveMutexTest, AForkedChildWaitsItsTurn) {
  RecursiveMutex mutex{client, "m"};
  mutex.lock();
  Process child = fork_test([&] {
    EXPECT_FALSE(mutex.held());
    EXPECT_FALSE(mutex.try_lock());
    mutex.unlock();
    const std::lock_guard guard{mutex};
    EXPECT_TRUE(mutex.held());
  });
  await_waiters("m", 1);
  mutex.unlock();
  EXPECT_TRUE(succeeds(child));
}

TEST_F(SharedMutexTest, ReadersOnManyThreadsAndProcessesHoldTogether) {
  const Shared<std::atomic<int>> inside;
  SharedMutex mutex{client, "m"};
  in_processes(2, [&](int) {
    in_threads(4, [&] {
      const std::shared_lock guard{mutex};
      ++*inside;
      EXPECT_EVENTUALLY(*inside == 8);
      EXPECT_TRUE(mutex.held());
    });
  });
  EXPECT_TRUE(others_can_lock(mutex));
}

TEST_F(SharedMutexTest, AWriterIsNeverBesideAnyone) {
  const Shared<std::atomic<int>> counter;
  SharedMutex mutex{client, "m"};
  in_processes(2, [&](int) {
    in_threads(3, [&] {
      for (int round = 0; round < 10; ++round) {
        {
          const std::shared_lock guard{mutex};
          const int seen = *counter;
          std::this_thread::sleep_for(1ms);
          EXPECT_EQ(*counter, seen);
        }
        const std::lock_guard guard{mutex};
        bump(*counter);
      }
    });
  });
  EXPECT_EQ(*counter, 60);
}

TEST_F(SharedMutexTest, AWaitingWriterHoldsBackLaterReaders) {
  SharedMutex mutex{client, "m"};
  mutex.lock_shared();
  auto writer = on_another_thread([&] { return others_can_lock(mutex, 30s); });
  await_waiters("m", 1);
  on_another_thread([&] {
    EXPECT_FALSE(mutex.try_lock_shared());
    EXPECT_FALSE(mutex.try_lock_shared_for(10ms));
    EXPECT_FALSE(mutex.try_lock_shared_until(std::chrono::system_clock::now() + 10ms));
  }).get();
  mutex.unlock_shared();
  EXPECT_TRUE(writer.get());
}

TEST_F(SharedMutexTest, ALostReaderKeepsOutLocalWritersButNotReaders) {
  SharedMutex mutex{client, "m"};
  mutex.lock_shared();
  server.call({"FLUSHALL"});
  EXPECT_FALSE(others_can_lock(mutex));
  EXPECT_TRUE(on_another_thread([&] { return std::shared_lock{mutex, 0s}.owns_lock(); }).get());
  mutex.unlock_shared();
  EXPECT_TRUE(others_can_lock(mutex));
}

}  // namespace
}  // namespace recipes
