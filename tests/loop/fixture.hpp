#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <memory>
#include <thread>

#include "loop/loop.hpp"
#include "support/gtest.hpp"

namespace loop_test {

using namespace std::chrono_literals;
using namespace latchkey::detail;  // NOLINT(google-build-using-namespace)

/// Stops the loop before the members of a derived fixture are destroyed.
class LoopFixture : public testing::Test {
 protected:
  void TearDown() override { loop.stop(); }

  /// Evaluates `read` in the loop.
  template <class F>
  auto in_loop(const F& read) {
    decltype(read()) value{};
    loop.run([&] { value = read(); });
    return value;
  }

  const std::shared_ptr<Loop> owner = std::make_shared<Loop>(Duration::zero());
  Loop& loop = *owner;
};

/// Holds a thread in a signal handler, as a profiler or a starved scheduler might, until destroyed.
/// The thread must be asleep in a system call, so that it holds no mutex.
class Stall {
 public:
  explicit Stall(std::thread& thread) {
    entered_ = released_ = false;
    struct sigaction action {};
    action.sa_handler = [](int) {
      entered_ = true;
      const timespec pause{0, 1'000'000};
      while (!released_) nanosleep(&pause, nullptr);
    };
    sigaction(SIGUSR1, &action, nullptr);
    pthread_kill(thread.native_handle(), SIGUSR1);
    support::wait_until("the signal handler", [] { return entered_.load(); });
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() { released_ = true; }

 private:
  static inline std::atomic<bool> entered_;
  static inline std::atomic<bool> released_;
};

}  // namespace loop_test
