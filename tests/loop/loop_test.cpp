#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <string>
#include <vector>

#include "loop/fixture.hpp"
#include "support/files.hpp"

namespace loop_test {
namespace {

/// A thread that is blocked in the loop until `finish`.
class Caller {
 public:
  explicit Caller(Loop& loop) : loop_{loop} {
    thread = std::thread{[this] {
      loop_.run_until(
          completion_, [this] { id_ = gettid(); }, [] {});
      returned = true;
    }};
    support::wait_until("the caller to sleep", [this] { return id_ != 0 && asleep(); });
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() {
    finish();
    thread.join();
  }

  void finish() {
    loop_.run([this] { loop_.raise(completion_); });
  }
  [[nodiscard]] pid_t id() const { return id_; }

  std::thread thread;
  std::atomic<bool> returned = false;

 private:
  [[nodiscard]] bool asleep() const {
    return support::read_file("/proc/self/task/" + std::to_string(id_) + "/stat").find(") S ") !=
           std::string::npos;
  }

  Loop& loop_;
  Completion completion_;
  std::atomic<pid_t> id_ = 0;
};

class LoopTest : public LoopFixture {
 protected:
  LoopTest() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    near = Descriptor{ends[0]};
    far = Descriptor{ends[1]};
  }

  /// Which thread runs a timer that is set now.
  pid_t timer_thread() {
    fired_on = 0;
    loop.run([this] { timer.set(loop.now() + 1ms); });
    EXPECT_EVENTUALLY(fired_on != 0);
    return fired_on;
  }

  void watch_socket() {
    loop.run([this] { watch.set(near.get(), POLLIN); });
  }

  Descriptor near;
  Descriptor far;
  std::atomic<pid_t> fired_on = 0;
  std::atomic<pid_t> read_on = 0;
  Timer timer{loop, [this] { fired_on = gettid(); }};
  Watch watch{loop, [this](int) {
                watch.clear();
                read_on = gettid();
              }};
};

TEST_F(LoopTest, ALoneCallerDoesItsOwnInput) {
  Completion completion;
  Watch reply{loop, [&](int) {
                read_on = gettid();
                loop.raise(completion);
              }};
  ASSERT_EQ(write(far.get(), "x", 1), 1);
  loop.run_until(
      completion, [&] { reply.set(near.get(), POLLIN); }, [&] { reply.clear(); });
  EXPECT_EQ(read_on, gettid());
}

TEST_F(LoopTest, RunsDeferredWorkThenWritesThenWhatWaitsForTheMutex) {
  std::string order;
  loop.run([&] {
    struct Work final : UnlockedWork {
      std::function<void()> action;
      void run() override { action(); }
    };
    const auto work = std::make_shared<Work>();
    work->action = [&] { loop.run([&] { order += 'u'; }); };
    loop.after_unlock(work);
    loop.defer_write([&] { order += 'w'; });
    loop.defer([&] { loop.defer([&] { order += 'd'; }); });
    order += 's';
  });
  EXPECT_EQ(order, "sdwu");
}

TEST_F(LoopTest, TheBackgroundThreadRunsATimerThatOutlivesTheCaller) {
  EXPECT_NE(timer_thread(), gettid());
}

TEST_F(LoopTest, AFollowerLeadsOnceTheLeaderHasLeft) {
  Caller leader{loop};
  const Caller follower{loop};
  EXPECT_EQ(timer_thread(), leader.id());
  leader.finish();
  ASSERT_EVENTUALLY(leader.returned);
  EXPECT_EQ(timer_thread(), follower.id());
  EXPECT_FALSE(follower.returned);
}

TEST_F(LoopTest, AFollowerReturnsWhileTheLeaderStays) {
  const Caller leader{loop};
  Caller follower{loop};
  follower.finish();
  EXPECT_EVENTUALLY(follower.returned);
  EXPECT_FALSE(leader.returned);
}

TEST_F(LoopTest, TheBackgroundThreadTakesOverFromAStalledLeader) {
  Caller leader{loop};
  loop.need_background();
  {
    const Stall stall{leader.thread};
    EXPECT_NE(timer_thread(), leader.id());
    watch_socket();
    ASSERT_EQ(write(far.get(), "x", 1), 1);
    EXPECT_EVENTUALLY(read_on != 0);
  }
  EXPECT_EVENTUALLY(in_loop([&] { return loop.caller_leads(); }));
  EXPECT_FALSE(leader.returned);
}

TEST_F(LoopTest, ALeaderWhoseCallEndedWhileItWasStalledReturns) {
  Caller leader{loop};
  loop.need_background();
  {
    const Stall stall{leader.thread};
    EXPECT_NE(timer_thread(), leader.id());
    leader.finish();
    Caller later{loop};
    later.finish();
    EXPECT_EVENTUALLY(later.returned);
  }
  EXPECT_EVENTUALLY(leader.returned);
}

TEST_F(LoopTest, TimersRunWhileTheNextLeaderIsStalled) {
  Caller leader{loop};
  Caller follower{loop};
  loop.need_background();
  const Stall stall{follower.thread};
  leader.finish();
  ASSERT_EVENTUALLY(leader.returned);
  EXPECT_NE(timer_thread(), follower.id());
}

TEST_F(LoopTest, TheIdleBackgroundThreadHearsAHangUp) {
  loop.need_background();
  watch_socket();
  far = Descriptor{};
  EXPECT_EVENTUALLY(read_on != 0);
}

TEST_F(LoopTest, AHangUpIsHeardWhileTheLeaderIsStalled) {
  watch_socket();
  Caller leader{loop};
  loop.need_background();
  const Stall stall{leader.thread};
  far = Descriptor{};
  EXPECT_EVENTUALLY(read_on != 0);
}

TEST_F(LoopTest, OffloadedWorkBlocksNobodyAndReportsInTheLoop) {
  std::atomic<bool> may_end = false;
  bool reported = false;
  const auto work = [&] { support::wait_until("the test", [&] { return may_end.load(); }); };
  ASSERT_TRUE(in_loop([&] { return loop.offload(work, [&] { reported = true; }); }));
  EXPECT_NE(timer_thread(), 0);
  EXPECT_FALSE(in_loop([&] { return reported; }));
  may_end = true;
  EXPECT_EVENTUALLY(in_loop([&] { return reported; }));
}

TEST_F(LoopTest, KnowsWhetherThisThreadIsInIt) {
  EXPECT_TRUE(in_loop([&] { return loop.in_loop(); }));
  EXPECT_FALSE(loop.in_loop());
  EXPECT_FALSE(in_loop(
      [&] { return std::async(std::launch::async, [&] { return loop.in_loop(); }).get(); }));
}

TEST_F(LoopTest, NothingRunsAfterStop) {
  loop.stop();
  EXPECT_FALSE(in_loop([] { return true; }));
}

TEST_F(LoopTest, ManyCallersAllReturn) {
  loop.need_background();
  int calls = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread{[&] {
      for (int count = 0; count < 200; ++count) {
        Completion completion;
        Timer end{loop, [&] {
                    ++calls;
                    loop.raise(completion);
                  }};
        loop.run_until(
            completion, [&] { end.set(loop.now() + 1us * count); }, [] {});
      }
    }};
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(calls, 1600);
}

}  // namespace
}  // namespace loop_test
