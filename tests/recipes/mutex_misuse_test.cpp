// A mutex whose thread doesn't unlock it.
#include <future>
#include <shared_mutex>

#include "recipes/fixture.hpp"

namespace recipes {
namespace {

class MutexMisuseTest : public WithRedis {
 protected:
  static void on_a_new_thread(const std::function<void()>& body) { std::jthread{body}.join(); }

  void await_misuse(const std::string& text) const {
    wait_until("a misuse event saying " + text, [&] {
      return std::ranges::any_of(log.of(Kind::misuse), [&](const Event& event) {
        return event.name == "m" && event.message.find(text) != std::string::npos;
      });
    });
  }

  Client watched{server.url(), {.timeout = 20s, .on_event = log.sink()}};
};

TEST_F(MutexMisuseTest, UnlockingOnAnotherThreadIsReportedAndTheLeaseRunsOut) {
  Mutex mutex{watched, "m", brief};
  mutex.lock();
  on_a_new_thread([&] { mutex.unlock(); });
  await_misuse("had not locked it");
  EXPECT_TRUE(mutex.held()) << "the section may still be running";

  on_a_new_thread([&] { EXPECT_TRUE(std::unique_lock(mutex, support::kPatience).owns_lock()); });
  EXPECT_FALSE(mutex.held());
  EXPECT_EVENTUALLY(mutex.lost().stop_requested() && log.of(Kind::lost).size() == 1);

  const std::lock_guard again{mutex};
  EXPECT_TRUE(mutex.held());
}

TEST_F(MutexMisuseTest, TheLateUnlockOfAnAbandonedHoldHarmsNoOther) {
  Mutex mutex{watched, "m", brief};
  mutex.lock();
  on_a_new_thread([&] { mutex.unlock(); });
  server.call({"DEL", "m"});

  std::atomic<bool> entered = false;
  std::atomic<bool> unlocked = false;
  const std::jthread next{[&] {
    const std::lock_guard guard{mutex};
    entered = true;
    await(unlocked);
  }};
  await(entered);
  await_misuse("another thread unlocked it");
  mutex.unlock();
  EXPECT_EQ(log.of(Kind::misuse).size(), 2);
  unlocked = true;
}

TEST_F(MutexMisuseTest, AStrayUnlockCostsOnlyTheReaderThatNeverLeaves) {
  SharedMutex mutex{watched, "m", brief};
  mutex.lock_shared();
  on_a_new_thread([&] {
    const std::shared_lock innocent{mutex};
    on_a_new_thread([&] { mutex.unlock_shared(); });
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "m", *brief.ttl + 100ms)));
    EXPECT_TRUE(mutex.held());
  });
  EXPECT_EVENTUALLY(!mutex.held());
  on_a_new_thread([&] { EXPECT_TRUE(std::unique_lock(mutex, support::kPatience).owns_lock()); });
}

TEST_F(MutexMisuseTest, AThreadThatExitsLeavesNothingToOneWithItsId) {
  RecursiveMutex mutex{watched, "m", brief};
  std::thread::id first;
  on_a_new_thread([&] {
    first = std::this_thread::get_id();
    mutex.lock();
  });
  on_a_new_thread([&] {
    RecordProperty("id_was_reused", first == std::this_thread::get_id() ? "yes" : "no");
    EXPECT_FALSE(mutex.held());
    EXPECT_ERROR_SAYING(invalid_argument, "not locked", mutex.lost());
    EXPECT_TRUE(std::unique_lock(mutex, support::kPatience).owns_lock());
  });
  await_misuse("its thread exited");
}

TEST_F(MutexMisuseTest, AnUnlockAfterTheThreadHasExitedReleasesAtOnce) {
  Mutex mutex{watched, "m", {.ttl = 1h}};
  on_a_new_thread([&] { mutex.lock(); });
  EXPECT_EQ(server.call({"EXISTS", "m"}), 1);
  mutex.unlock();
  EXPECT_EQ(server.call({"EXISTS", "m"}), 0);
}

TEST_F(MutexMisuseTest, DestroyingALockedMutexIsReported) {
  EXPECT_TRUE(Mutex(watched, "m").try_lock());
  await_misuse("destroyed while it was locked");
  EXPECT_EQ(server.call({"EXISTS", "m"}), 0);
}

TEST_F(MutexMisuseTest, AThreadLocalGuardAndAForkAreNoMisuse) {
  Mutex mutex{watched, "m"};
  on_a_new_thread([&] { thread_local const std::lock_guard guard{mutex}; });
  const std::lock_guard guard{mutex};
  EXPECT_TRUE(succeeds(fork_test([&] {
    mutex.unlock();
    EXPECT_THAT(log.of(Kind::misuse), testing::IsEmpty());
  })));
}

TEST_F(MutexMisuseTest, LockingASharedMutexAgainGetsAdviceThatWorks) {
  SharedMutex mutex{watched, "m"};
  mutex.lock_shared();
  EXPECT_ERROR_SAYING(invalid_argument, "only if held() is false", mutex.lock_shared());
  EXPECT_ERROR_SAYING(invalid_argument, "unlock_shared(), then lock()", mutex.lock());
  mutex.unlock_shared();
  const std::lock_guard guard{mutex};
  EXPECT_ERROR_SAYING(invalid_argument, "only if held() is false", mutex.lock());
  EXPECT_ERROR_SAYING(invalid_argument, "only if held() is false", mutex.lock_shared());
}

}  // namespace
}  // namespace recipes
