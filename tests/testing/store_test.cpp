#include <atomic>
#include <thread>

#include <latchkey/testing.hpp>

#include "contract/suite.hpp"
#include "store/admin.hpp"

namespace contract {
namespace {

class MemoryStore final : public Store {
 public:
  Features features() const override {
    return {.fencing = true,
            .groups = true,
            .all = true,
            .values = true,
            .replicas = true,
            .queue = true,
            .transfers = true,
            .ages = true};
  }
  Client client(ClientOptions options) const override { return store_.client(std::move(options)); }
  void freeze() override { store_.set_frozen(true); }
  void thaw() override { store_.set_frozen(false); }
  void lose(const std::string& key) override { store_.lose(key); }
  std::vector<std::string> contents(const std::string& prefix) override {
    // Unlike `list`, a scan also shows an entry that has no holder.
    const Client admin = store_.client();
    auto& state = *latchkey::detail::Access::state(admin);
    const auto scan =
        state.store().admin->scan({.prefix = prefix, .wanted = [&](std::string_view key) {
                                     return key.starts_with(prefix);
                                   }});
    using Step = latchkey::detail::Scan::Step;
    return state.ask<Step>("cannot list", prefix, [&](auto done) { scan->next(done); }).keys;
  }

 private:
  latchkey::testing::Store store_;
};

INSTANTIATE_TEST_SUITE_P(Memory, Contract, testing::Values(&start<MemoryStore>));

class TestStore : public testing::Test {
 protected:
  latchkey::testing::Store store;
  support::EventRecorder events;
  // A call that sat out this timeout would fail the test by CTest's.
  const Client client = store.client({.prefix = "app:", .timeout = 1h, .on_event = events.sink()});
  const Client rival = store.client({.prefix = "app:", .timeout = 1h});
};

TEST_F(TestStore, LoseHasReachedEveryHolderWhenItReturns) {
  const Lock own{client, Resource::shared("doc")};
  const Lock theirs{rival, Resource::shared("doc"), {.watchdog = true}};
  const Lock other{client, "other"};
  std::atomic<bool> called = false;
  const std::stop_callback on_loss{theirs.lost(), [&] { called = !own.held(); }};

  EXPECT_FALSE(store.lose("doc")) << "it takes the key, with its prefix";
  EXPECT_TRUE(store.lose("app:doc"));
  EXPECT_FALSE(own.held() || theirs.held());
  EXPECT_TRUE(called && own.lost().stop_requested());
  EXPECT_EQ(events.of(Kind::lost).size(), 1U);
  EXPECT_TRUE(other.held());
  EXPECT_EQ(Lock::try_acquire(rival, "doc").release(), ReleaseResult::released);
}

TEST_F(TestStore, LoseWorksInAnOutageAndOnADetachedLock) {
  const Lock lock{client, "a"};
  const std::string handoff = Lock{client, "b"}.detach();
  store.set_reachable(false);
  EXPECT_TRUE(store.lose("app:a") && store.lose("app:b"));
  EXPECT_FALSE(lock.held());
  store.set_reachable(true);
  EXPECT_EQ(Lock::adopt(rival, handoff).release(), ReleaseResult::not_held);
}

TEST_F(TestStore, AnOutageFailsCallsAtOnceAndWaitersRideItOut) {
  Lock lock{client, "job"};
  auto waiter = std::async(std::launch::async, [&] { return Lock{rival, "job"}; });
  EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);
  store.set_reachable(false);
  EXPECT_ERROR_SAYING(unavailable, "set_reachable", Lock(client, "other"));
  EXPECT_ERROR(unavailable, lock.extend(1min));
  EXPECT_ERROR(unavailable, latchkey::fenced_get(client, "value", 1));
  EXPECT_TRUE(lock.held());
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_EQ(waiter.wait_for(50ms), std::future_status::timeout);
  store.set_reachable(true);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);

  const Lock left{store.client({.timeout = 1h}), "left"};
  store.set_reachable(false);  // Nothing waits for it at the end of the test.
}

TEST_F(TestStore, StoresAreSeparateAndClientsOutliveThem) {
  const Lock lock{client, "job"};
  const Client elsewhere = latchkey::testing::Store{}.client({.prefix = "app:"});
  EXPECT_EQ(Lock::try_acquire(elsewhere, "job").release(), ReleaseResult::released);
}

TEST_F(TestStore, ReplicasConfirmOnceThereAreSome) {
  store.set_replicas(1);
  Lock lock{client, "job", {.replicas = 1}};
  EXPECT_ERROR(not_replicated, Lock(client, "other", {.replicas = 2}));
  store.set_replicas(0);
  EXPECT_ERROR(not_replicated, lock.extend(1min));
}

TEST_F(TestStore, MutexesExcludeThreadsAndClients) {
  int count = 0;
  const auto bump = [&count](const Client& own) {
    latchkey::SharedMutex mutex{own, "count"};
    for (int turn = 0; turn < 200; ++turn) {
      const std::lock_guard guard{mutex};
      const int before = count;
      std::this_thread::yield();
      count = before + 1;
    }
  };
  {
    const std::jthread first{bump, client};
    const std::jthread second{bump, client};
    const std::jthread third{bump, rival};
  }
  EXPECT_EQ(count, 600);
}

TEST_F(TestStore, LosingAnElectionEndsTheTermAndTheNextCandidateLeads) {
  const auto first = latchkey::Election{client, "leader"}.campaign("a");
  auto second = std::async(std::launch::async, [&] {
    return latchkey::Election{rival, "leader"}.campaign("b");
  });
  store.lose("app:leader");
  EXPECT_TRUE(first->stop_token().stop_requested());
  const auto next = second.get();
  EXPECT_GT(next->fence(), first->fence());
  EXPECT_EQ(latchkey::Election(client, "leader").leader()->value, "b");
}

TEST_F(TestStore, RunOnceAndSingleFlightDoTheirWorkOnce) {
  std::atomic<int> runs = 0;
  EXPECT_TRUE(latchkey::run_once(client, "report", 1h, [&] { ++runs; }));
  EXPECT_FALSE(latchkey::run_once(rival, "report", 1h, [&] { ++runs; }));
  EXPECT_EQ(runs.exchange(0), 1);

  const auto page = [&](const Client& own) {
    return latchkey::single_flight(own, "page", 1h, [&] { return std::to_string(++runs); });
  };
  auto other = std::async(std::launch::async, page, rival);
  EXPECT_EQ(page(client), "1");
  EXPECT_EQ(other.get(), "1");
  latchkey::single_flight_invalidate(client, "page");
  const auto outdated = [&] {
    latchkey::single_flight_invalidate(rival, "page");
    return "outdated";
  };
  EXPECT_EQ(latchkey::single_flight(client, "page", 1h, outdated), "outdated");
  EXPECT_EQ(page(rival), "2");
}

TEST(Markers, ARunEndsAndIsGivenBackAlsoPastTheLimitOnMarkersThatAClientKeeps) {
  const latchkey::Client client = latchkey::testing::Store{}.client();
  const auto nothing = [] {};
  for (int count = 0; count < 10'010; ++count) {
    latchkey::run_once(client, std::to_string(count), std::chrono::hours{24}, nothing);
  }
  const std::chrono::hours period{1};
  EXPECT_TRUE(latchkey::run_once(client, "job", period, nothing));
  EXPECT_EQ(latchkey::try_run_once(client, "job", period, nothing), latchkey::RunOnceResult::done);
  const auto fail = [] { throw std::logic_error{"job"}; };
  EXPECT_THROW(latchkey::run_once(client, "other", period, fail, {.give_back_on_throw = true}),
               std::logic_error);
  EXPECT_TRUE(latchkey::run_once(client, "other", period, nothing));
}

}  // namespace
}  // namespace contract
