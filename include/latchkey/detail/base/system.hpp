#pragma once

#include <chrono>
#include <cstddef>
#include <string>

// The little that the locking logic needs from the operating system.
namespace latchkey::detail {

/// Monotonic, and unlike steady_clock it counts suspend: a lease runs on while a laptop sleeps.
struct Clock {
  using duration = std::chrono::nanoseconds;
  static std::chrono::time_point<Clock, duration> now() noexcept;
};

using Duration = Clock::duration;
using Time = std::chrono::time_point<Clock, Duration>;
using Millis = std::chrono::milliseconds;

inline constexpr Time never = Time::max();
/// Longer than any program runs, and short enough that a few can be added without overflow.
inline constexpr Duration forever = std::chrono::hours{24 * 365 * 50};

/// Any duration, clamped to [0, forever].
template <class Rep, class Period>
constexpr Duration clamped(std::chrono::duration<Rep, Period> value) {
  const std::chrono::duration<long double, std::nano> wide = value;
  if (!(wide.count() > 0)) return Duration::zero();
  return wide < forever ? std::chrono::ceil<Duration>(wide) : forever;
}

inline constexpr std::size_t token_size = 36;

/// A version 4 UUID from the kernel's entropy.
std::string random_uuid();

/// Changes in the child at every fork. State made under another value belongs to an ancestor.
unsigned fork_generation() noexcept;

}  // namespace latchkey::detail
