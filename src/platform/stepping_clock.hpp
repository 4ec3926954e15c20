#pragma once

#include <atomic>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// Counts suspend on a system whose monotonic clock may not. Such a system steps its wall clock
/// forward when it resumes, so this is the monotonic clock plus every forward step of the wall
/// clock. A step for another reason only ends leases early, and a step back is ignored.
///
/// `Clocks` has `monotonic()` and `wall()`. Lock-free, so a forked child can use it.
template <class Clocks>
class SteppingClock {
 public:
  explicit SteppingClock(Clocks clocks = {})
      : clocks_{clocks}, back_{clocks_.monotonic() - clocks_.wall()} {}

  Duration now() {
    // Loaded before the clocks are read. Otherwise a step that another thread has just counted
    // would look like one the other way.
    const Duration forward = forward_;
    const Duration back = back_;
    const Duration before = clocks_.monotonic();
    const Duration wall = clocks_.wall();
    const Duration after = clocks_.monotonic();

    // However long this thread was delayed, the wall clock's lead is between these two.
    const Duration least_lead = wall - after;
    const Duration most_lead = wall - before;
    if (least_lead > forward - back + smallest_step) raise_to(forward_, least_lead + back);
    if (most_lead < forward - back - smallest_step) raise_to(back_, forward - most_lead);
    return after + forward_.load();
  }

 private:
  static constexpr Duration smallest_step = Millis{1};

  /// Not an addition, so a step that several threads see counts once.
  static void raise_to(std::atomic<Duration>& sum, Duration value) {
    Duration old = sum;
    while (old < value && !sum.compare_exchange_weak(old, value)) {
    }
  }

  Clocks clocks_;
  // The sums of the steps each way. `forward_ - back_` is the wall clock's lead as last seen.
  std::atomic<Duration> forward_{Duration::zero()};
  std::atomic<Duration> back_;
};

}  // namespace latchkey::detail
