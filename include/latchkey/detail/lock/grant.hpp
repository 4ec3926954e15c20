#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail {

/// A key that the store has given to a claim, and for how long by our clock.
struct Grant {
  ClaimPtr claim;
  mutable std::int64_t fence = 0;  ///< A downgrade raises it, so users read it with `fence_of`.
  Time sent{};                     ///< Just before the newest confirmed request left.
  Time limit = never;              ///< The store's limit in the answer to that request.
  Time end{};                      ///< The store keeps the key at least until then.
  Time expiry{};  ///< `end` with nothing taken off for drift: when the store should drop it.

  /// The store has said yes to a request that left at `time`. Answers may come in any order.
  void confirm(Time time, const Renewal& request, Time store_limit) {
    if (time >= sent) {
      sent = time;
      limit = store_limit;
    }
    const Time promised = std::min(time + request.ttl - drift(request.ttl), store_limit);
    if (!request.check && promised > end) {
      end = promised;
      // A store's limit may be far shorter than the TTL, and then so is the drift.
      const Duration length = promised < store_limit ? Duration{request.ttl} : promised - time;
      expiry = promised + drift(std::max(length, Duration::zero()));
    }
    if (end > limit) end = expiry = limit;
  }

  /// The store has said, unasked, that it keeps the key until `time`.
  void end_at(Time time, Time now) {
    if (time != end) expiry = time + drift(std::max(time - now, Duration::zero()));
    end = limit = time;
  }
};

inline Time earliest(const std::vector<Grant>& grants, Time Grant::*field) {
  Time time = never;
  for (const Grant& grant : grants) time = std::min(time, grant.*field);
  return time;
}

}  // namespace latchkey::detail
