#pragma once

#include <atomic>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// The end of a lease, readable from any thread. Once anyone has seen it pass it can't be moved, so
/// a renewal that races the clock can't turn `held()` from false back to true.
class Deadline {
 public:
  explicit Deadline(Time at) : at_{at} {}

  /// Zero once it has passed.
  [[nodiscard]] Duration remaining(Time now) const noexcept {
    Time at = at_.load();
    while (at != passed && at <= now && !at_.compare_exchange_weak(at, passed)) {
    }
    return at > now ? at - now : Duration::zero();
  }

  /// False if it had passed. One thread at a time.
  bool move_to(Time time, Time now) noexcept {
    Time at = at_.load();
    if (at > now && at_.compare_exchange_strong(at, time)) return true;
    end();
    return false;
  }

  void end() noexcept { at_.store(passed); }

 private:
  static constexpr Time passed = Time::min();
  mutable std::atomic<Time> at_;
};

}  // namespace latchkey::detail
