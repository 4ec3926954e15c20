#include "loop/callback_pool.hpp"

#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <numeric>
#include <optional>
#include <vector>

#include "loop/fixture.hpp"

namespace loop_test {
namespace {

class CallbackPoolTest : public LoopFixture {
 protected:
  void start(Duration period) { pool.emplace(loop, "pool-test", CallbackPool::Pace{period, 1}); }

  void post(const std::function<void()>& task) {
    loop.run([&] { pool->post(task); });
  }

  void post_blocker() {
    post([open = gate_open] { open.wait(); });
  }

  static int pool_threads() {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
      std::string name;
      std::ifstream{task.path() / "comm"} >> name;
      if (name == "pool-test") ++count;
    }
    return count;
  }

  std::promise<void> gate;
  const std::shared_future<void> gate_open = gate.get_future();
  std::optional<CallbackPool> pool;
};

TEST_F(CallbackPoolTest, RunsTasksInOrderOutsideTheLoop) {
  start(1h);
  std::vector<int> order;
  for (int count = 0; count < 100; ++count) {
    post([&, count] { loop.run([&] { order.push_back(count); }); });
  }
  pool->wait_until_idle(loop.now() + support::kPatience);
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
  EXPECT_EQ(pool_threads(), 1);
}

TEST_F(CallbackPoolTest, StopsAddingThreadsAtItsLimit) {
  start(1ms);
  for (int count = 0; count < 200; ++count) post_blocker();
  support::wait_until("the threads", [&] { return pool->backlog() <= 200 - 32; });
  // Timers fire in order, so the pool has had several more looks by then.
  Completion looked;
  Timer later{loop, [&] { loop.raise(looked); }};
  loop.run_until(
      looked, [&] { later.set(loop.now() + 20ms); }, [] {});
  EXPECT_EQ(pool->backlog(), 200U - 32);
  gate.set_value();
  pool->wait_until_idle(loop.now() + support::kPatience);
  EXPECT_EQ(pool->backlog(), 0U);
}

TEST_F(CallbackPoolTest, AddsThreadsBehindTasksThatBlockAndThenLetsThemGo) {
  start(1ms);
  for (int count = 0; count < 10; ++count) post_blocker();
  std::atomic<bool> ran = false;
  post([&] { ran = true; });
  EXPECT_EVENTUALLY(ran);
  EXPECT_GE(pool_threads(), 10);
  gate.set_value();
  EXPECT_EVENTUALLY(pool_threads() == 1);
}

TEST_F(CallbackPoolTest, ATaskDoesNotWaitForItself) {
  start(1h);
  std::atomic<bool> returned = false;
  post([&] {
    pool->wait_until_idle(loop.now() + 1h);
    returned = true;
  });
  EXPECT_EVENTUALLY(returned);
}

TEST_F(CallbackPoolTest, ATaskThatOutlastedOneWaitDoesNotHoldUpTheNext) {
  start(1h);
  std::atomic<bool> began = false;
  post([&began, open = gate_open] {
    began = true;
    open.wait();
  });
  ASSERT_EVENTUALLY(began);
  pool->wait_until_idle(loop.now() + 1ms);
  auto second = std::async(std::launch::async, [&] { pool->wait_until_idle(loop.now() + 1h); });
  EXPECT_EQ(second.wait_for(support::kPatience), std::future_status::ready);
  gate.set_value();
}

TEST_F(CallbackPoolTest, QueuedTasksStillRunAfterItIsDestroyed) {
  start(1h);
  post_blocker();
  std::atomic<bool> ran = false;
  post([&] { ran = true; });
  loop.stop();
  pool.reset();
  EXPECT_FALSE(ran);
  gate.set_value();
  EXPECT_EVENTUALLY(ran && pool_threads() == 0);
}

}  // namespace
}  // namespace loop_test
