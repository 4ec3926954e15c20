#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

#include "platform/platform.hpp"

namespace latchkey::detail {

struct Follower;

/// What a blocked call waits for.
struct Completion {
  bool raised = false;
  Follower* follower = nullptr;
};

/// Whether one client's callers have lately got their replies while they yielded. On a long link,
/// behind a held lock or beside busy threads they don't, and then only one in many still tries.
class YieldHistory {
 public:
  bool worth_trying() {
    const unsigned misses = misses_.load(std::memory_order_relaxed);
    if (misses < allowed_misses || misses % retry_every == 0) return true;
    note(false);
    return false;
  }

  void note(bool woken) {
    if (!woken) {
      misses_.fetch_add(1, std::memory_order_relaxed);
    } else if (misses_.load(std::memory_order_relaxed) != 0) {
      misses_.store(0, std::memory_order_relaxed);
    }
  }

 private:
  static constexpr unsigned allowed_misses = 16;
  static constexpr unsigned retry_every = 128;
  std::atomic<unsigned> misses_{0};
};

/// A caller that waits while another thread leads. It is woken exactly once.
struct Follower {
  /// Yields first, since sleeping and waking cost more than all the rest of a pipelined request.
  void sleep(YieldHistory& history) {
    if (history.worth_trying()) {
      constexpr int most_yields = 32;
      const Time limit = Clock::now() + Millis{1};
      bool woken = false;
      for (int yields = 0; !woken && yields < most_yields && Clock::now() < limit; ++yields) {
        std::this_thread::yield();
        woken = semaphore.try_wait();
      }
      history.note(woken && Clock::now() < limit);
      if (woken) return;
    }
    semaphore.wait();
  }

  Completion& completion;
  platform::Semaphore semaphore = {};  ///< The follower may be gone as soon as this is posted.
  std::size_t index = 0;
  Follower* next_to_wake = nullptr;
  bool next_leader = false;  ///< Woken to lead, not because its call has ended.
};

}  // namespace latchkey::detail
