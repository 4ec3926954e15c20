#pragma once

#include <atomic>
#include <thread>

#include "platform/platform.hpp"

namespace latchkey::detail {

/// A mutex for short sections, which knows the thread that has it.
class OwnedMutex {
 public:
  void lock() {
    mutex_.lock();
    owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  void unlock() {
    owner_.store({}, std::memory_order_relaxed);
    mutex_.unlock();
  }
  /// By this thread. Until it is first locked, it counts as owned by the thread that made it.
  [[nodiscard]] bool owned() const { return owner_ == std::this_thread::get_id(); }

 private:
  platform::AdaptiveMutex mutex_;
  std::atomic<std::thread::id> owner_{std::this_thread::get_id()};
};

}  // namespace latchkey::detail
