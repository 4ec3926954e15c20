#pragma once

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "harness.hpp"

// What the overload cases share. They always start servers of their own, and run at N and 10 N.
namespace bench {

/// Two 1 s watchdog locks that have nothing to do with the load: one on the loaded client, and one
/// on a client of its own.
class Bystanders {
 public:
  Bystanders(const latchkey::Client& loaded, const latchkey::Client& other)
      : near_{loaded, "bystander:1", {.ttl = 1s}}, far_{other, "bystander:2", {.ttl = 1s}} {}

  [[nodiscard]] double lost() const { return (near_.held() ? 0 : 1) + (far_.held() ? 0 : 1); }

 private:
  latchkey::Lock near_;
  latchkey::Lock far_;
};

inline std::size_t size_of(const benchmark::State& state) {
  return static_cast<std::size_t>(state.range(0));
}

inline double heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

inline std::size_t count_held(const std::vector<latchkey::Lock>& locks) {
  return static_cast<std::size_t>(
      std::count_if(locks.begin(), locks.end(), [](const auto& lock) { return lock.held(); }));
}

template <class Condition>
void wait_for(Condition condition) {
  const auto limit = Clock::now() + 5min;
  for (; !condition(); std::this_thread::sleep_for(5ms)) require(Clock::now() < limit, "progress");
}

/// Locks on the names 0, 1, 2 and so on.
inline std::vector<latchkey::Lock> take(const latchkey::Client& client, std::size_t count,
                                        const latchkey::LockOptions& options) {
  constexpr std::ptrdiff_t in_flight = 1000;
  std::vector<latchkey::Lock> locks(count);
  std::counting_semaphore<> room{in_flight};
  for (std::size_t index = 0; index < count; ++index) {
    room.acquire();
    latchkey::async_acquire(client, std::to_string(index), 0s, options,
                            [&, index](const std::exception_ptr&, latchkey::Lock lock) {
                              locks[index] = std::move(lock);
                              room.release();
                            });
  }
  for (std::ptrdiff_t freed = 0; freed < in_flight; ++freed) room.acquire();
  require(count_held(locks) == count, "that every lock is granted");
  return locks;
}

/// Far sooner than one after the other.
inline void release_all(std::vector<latchkey::Lock>& locks) {
  constexpr std::ptrdiff_t in_flight = 1000;
  std::counting_semaphore<> room{in_flight};
  for (latchkey::Lock& lock : locks) {
    room.acquire();
    latchkey::async_release(std::move(lock), [&room](latchkey::ReleaseResult) { room.release(); });
  }
  for (std::ptrdiff_t freed = 0; freed < in_flight; ++freed) room.acquire();
}

}  // namespace bench
