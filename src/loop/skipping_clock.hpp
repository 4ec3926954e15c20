#pragma once

#include <atomic>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// The real clock, plus the time that a test has skipped. Thread-safe.
class SkippingClock {
 public:
  [[nodiscard]] Time now() const noexcept { return Clock::now() + skipped(); }
  [[nodiscard]] Duration skipped() const noexcept { return Duration{skipped_.load()}; }
  void skip(Duration duration) noexcept { skipped_ += duration.count(); }

  /// What the real clock shows when this one shows `time`.
  [[nodiscard]] Time real(Time time) const noexcept {
    if (time == never) return never;
    return time > Time{skipped()} ? time - skipped() : Time{};
  }

 private:
  std::atomic<Duration::rep> skipped_{0};
};

}  // namespace latchkey::detail
