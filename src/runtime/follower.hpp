#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include <atomic>
#include <cstddef>

#include <latchkey/detail/runtime.hpp>

// Putting a thread to sleep and waking it costs more than all the rest of a pipelined request.
// These are the loop's two ways of waiting for another thread, and both try to do without.
namespace latchkey::detail {

/// Spins for a moment before it sleeps.
class AdaptiveMutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

/// Whether one client's callers have lately got their replies while they yielded. On a long link,
/// behind a held lock or beside busy threads they don't, and then only one in many still tries.
class YieldRecord {
 public:
  bool worth_trying() {
    const unsigned misses = misses_.load(std::memory_order_relaxed);
    if (misses < allowed_misses || misses % retry_every == 0) return true;
    note(false);
    return false;
  }

  void note(bool paid) {
    if (!paid) {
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
  explicit Follower(Completion& awaited) : signal{awaited} { sem_init(&semaphore, 0, 0); }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower() { sem_destroy(&semaphore); }

  void sleep(YieldRecord& record) {
    if (record.worth_trying()) {
      constexpr int most_yields = 32;
      const Time limit = Clock::now() + Millis{1};
      bool woken = false;
      for (int yields = 0; !woken && yields < most_yields && Clock::now() < limit; ++yields) {
        sched_yield();
        woken = sem_trywait(&semaphore) == 0;
      }
      record.note(woken && Clock::now() < limit);
      if (woken) return;
    }
    while (sem_wait(&semaphore) != 0) {
    }
  }

  /// The sleeper may be gone as soon as this is called.
  void wake() { sem_post(&semaphore); }

  Completion& signal;
  sem_t semaphore{};
  std::size_t index = 0;
  Follower* next_to_wake = nullptr;
  bool heir = false;  ///< Woken to lead, not because its call has ended.
};

}  // namespace latchkey::detail
