#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "platform/platform.hpp"

namespace latchkey::detail {

/// A mutex for short sections, which knows the thread that has it.
class OwnedMutex {
 public:
  void lock() {
    if (!try_by_spinning()) mutex_.lock();
    owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    owner_.store({}, std::memory_order_relaxed);
    mutex_.unlock();
  }
  /// By this thread. Until it is first locked, it counts as owned by the thread that made it.
  [[nodiscard]] bool owned() const { return owner_ == std::this_thread::get_id(); }

 private:
  /// For a few microseconds, which is less than it costs to sleep and be woken.
  bool try_by_spinning() {
    for (int spins = 0; spins < 300; ++spins) {
      if (owner_.load(std::memory_order_relaxed) == std::thread::id{} && mutex_.try_lock())
        return true;
      cpu_relax();
    }
    return false;
  }

  std::mutex mutex_;
  std::atomic<std::thread::id> owner_{std::this_thread::get_id()};
};

}  // namespace latchkey::detail
