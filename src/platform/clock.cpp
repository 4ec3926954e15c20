// Each system has its own way to a monotonic clock that counts suspend.
#include <ctime>

#include <latchkey/detail/base/system.hpp>

#include "platform/stepping_clock.hpp"

namespace latchkey::detail {
namespace {

Duration read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

}  // namespace

#if defined(__linux__)

Time Clock::now() noexcept {
  return Time{read_clock(CLOCK_BOOTTIME)};
}

#elif defined(__APPLE__)

// It runs on during sleep, as CLOCK_MONOTONIC does here, and no adjustment of the time affects it.
Time Clock::now() noexcept {
  return Time{read_clock(CLOCK_MONOTONIC_RAW)};
}

#else

// FreeBSD's manual says that CLOCK_MONOTONIC counts suspend and CLOCK_UPTIME doesn't, but its
// kernel reads both from one counter. This is right whichever of the two that counter does.
Time Clock::now() noexcept {
  struct Clocks {
    static Duration monotonic() { return read_clock(CLOCK_MONOTONIC); }
    static Duration wall() { return read_clock(CLOCK_REALTIME); }
  };
  static SteppingClock<Clocks> clock;
  return Time{clock.now()};
}

// Before main: a child forked while another thread initialises a static waits for it for ever.
[[maybe_unused]] const Time first_time = Clock::now();

#endif

}  // namespace latchkey::detail
