// Everyone gets a turn, and nothing stays behind. Each case's name begins with "Liveness".
#include <atomic>
#include <barrier>
#include <thread>
#include <vector>

#include "contract/suite.hpp"

namespace contract {
namespace {

/// Threads that take a lock, hold it briefly and ask again at once, until this is destroyed.
class Regulars {
 public:
  Regulars(const Client& client, const Resource& resource, int threads) {
    for (int count = 0; count < threads; ++count) {
      threads_.emplace_back([this, client, resource](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const Lock lock = Lock::try_acquire_for(client, resource, 1h, {.ttl = kLong}, stop);
          ++turns_;
          std::this_thread::sleep_for(20ms);
        }
      });
    }
    support::wait_until("the regulars to take turns", [&] { return turns_ > threads; });
  }

 private:
  std::atomic<int> turns_ = 0;
  std::vector<std::jthread> threads_;
};

/// Many times what a turn takes on a loaded machine.
constexpr std::chrono::seconds kTurn{10};

}  // namespace

TEST_P(Contract, LivenessAFreeLockGoesToOneOfThoseWhoTryAtOnce) {
  constexpr int askers = 12;
  constexpr int rounds = 5;
  const std::vector clients{client, rival, connect()};
  std::vector<std::atomic<int>> winners(rounds);
  std::barrier together{askers};
  {
    std::vector<std::jthread> threads;
    threads.reserve(askers);
    for (std::size_t asker = 0; asker < askers; ++asker) {
      threads.emplace_back([&, own = clients[asker % clients.size()]] {
        for (std::size_t round = 0; round < rounds; ++round) {
          together.arrive_and_wait();
          const Lock lock = Lock::try_acquire(own, "job" + std::to_string(round), {.ttl = kLong});
          if (lock) ++winners[round];
          together.arrive_and_wait();
        }
      });
    }
  }
  for (const std::atomic<int>& count : winners) EXPECT_EQ(count, 1);
  expect_nothing_left(clients);
}

TEST_P(Contract, LivenessEveryWaiterIsServed) {
  constexpr int waiters = 24;
  const std::vector clients{client, rival, connect()};
  std::atomic<int> inside = 0;
  std::atomic<int> served = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(waiters);
    for (std::size_t waiter = 0; waiter < waiters; ++waiter) {
      threads.emplace_back([&, own = clients[waiter % clients.size()]] {
        Lock lock = Lock::try_acquire_for(own, "job", kPatience, {.ttl = kLong});
        if (!lock) return;
        EXPECT_EQ(++inside, 1);
        EXPECT_TRUE(lock.extend(kLong));
        ++served;
        --inside;
      });
    }
  }
  EXPECT_EQ(served, waiters);
  expect_nothing_left(clients);
}

TEST_P(Contract, LivenessThreadsThatTakeTurnsLetAnotherClientIn) {
  {
    const Regulars regulars{client, "job", 3};
    for (int round = 0; round < 2; ++round) {
      ASSERT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kTurn)));
      ASSERT_TRUE(support::granted(Lock::try_acquire_for(client, "job", kTurn)));
    }
  }
  expect_nothing_left({client, rival});
}

TEST_P(Contract, LivenessReadersWritersAndPermitsLetEachOtherIn) {
  if (!features.groups) return;
  const Resource reader = Resource::shared("doc");
  const Resource permit = Resource::permit("doc", 2);
  for (const auto& [busy, other] :
       {std::pair{reader, Resource{"doc"}}, {Resource{"doc"}, reader}, {permit, permit}}) {
    const Regulars regulars{client, busy, 4};
    EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, other, kTurn)));
  }
  expect_nothing_left({client, rival});
}

TEST_P(Contract, LivenessWaitersThatGiveUpHoldUpNobody) {
  Lock lock{client, "job", {.ttl = kLong}};
  std::stop_source stop;
  auto cancelled = wait_for("job", "job", stop.get_token());
  auto patient = wait_for("job", "job");
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 50ms)));
  if (features.all) {
    EXPECT_FALSE(
        support::granted(Lock::try_acquire_for(rival, Resource::all({"a", "job", "z"}), 50ms)));
  }
  stop.request_stop();
  EXPECT_FALSE(support::granted(cancelled.get()));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(patient.get().release(), ReleaseResult::released);
  expect_nothing_left({client, rival});
}

}  // namespace contract
