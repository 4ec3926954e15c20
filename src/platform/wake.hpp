#pragma once

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <thread>
#include <vector>

#include <latchkey/detail/system.hpp>

#include "platform/os.hpp"

// How the loop's threads wait, and wake each other.
namespace latchkey::detail {

/// The `poll` event for a peer that has closed, without the one for input.
inline constexpr short poll_hang_up = POLLRDHUP;

/// False if the time ran out, or a signal came.
bool poll_for(std::vector<pollfd>& fds, Duration limit);

/// A descriptor that is readable from `raise` until `reset`. Not thread-safe.
class WakeEvent {
 public:
  WakeEvent();
  [[nodiscard]] int fd() const { return fd_.get(); }
  void raise();
  void reset();

 private:
  Descriptor fd_;
  bool raised_ = false;
};

/// A descriptor that becomes readable at a time of `Clock`. Not thread-safe.
class Alarm {
 public:
  Alarm();
  [[nodiscard]] int fd() const { return fd_.get(); }
  /// Only ever moves it earlier: a needless wake-up is cheaper than a system call for each lock.
  void set_by(Time time);
  void reset();

 private:
  Descriptor fd_;
  Time at_ = never;
};

/// Spins for a moment before it sleeps.
class AdaptiveMutex {
 public:
  void lock() {
    pthread_mutex_lock(&mutex_);
    owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    owner_.store({}, std::memory_order_relaxed);
    pthread_mutex_unlock(&mutex_);
  }
  /// By this thread. Until it is first locked, it counts as owned by the thread that made it.
  [[nodiscard]] bool owned() const { return owner_ == std::this_thread::get_id(); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  std::atomic<std::thread::id> owner_{std::this_thread::get_id()};
};

/// Unlike the standard one, it may be destroyed by the thread that `post` has just woken.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { sem_destroy(&semaphore_); }

  void post() { sem_post(&semaphore_); }
  bool try_wait() { return sem_trywait(&semaphore_) == 0; }
  void wait() {
    while (sem_wait(&semaphore_) != 0) {
    }
  }

 private:
  sem_t semaphore_{};
};

}  // namespace latchkey::detail
