#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/period_lock.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

struct RunOnceOptions {
  /// How much sooner than a whole period after one run the next may start; unset: a tenth of the
  /// period. Zero makes the period an exact window, for refusing duplicates.
  std::optional<std::chrono::milliseconds> tolerance = {};
  /// For the Lock that is held while the job runs. It is always renewed.
  LockOptions lock = {};
};

/// Runs `job` on this thread and returns true, unless a run of `name` began anywhere within the
/// last `period` less the tolerance, or is still going. The job may take the `Lock&` that is held
/// on `name` meanwhile, for its fence and for news of its loss.
///
/// - It is no scheduler: every host calls it once a period. Time is the store's, counted from the
///   last run, so there is no boundary to fall on either side of. No period runs twice while its
///   calls are less than `period - tolerance` apart, and none is skipped while one of its calls is
///   at most `tolerance` earlier in its period than the last run was in its own.
/// - At most once: if the job throws, which passes through, or its host dies, the period is spent.
///   A dead host also keeps `name` locked for up to `lock.ttl`.
/// - Thread-safe. It never waits for another run, and the first caller wins. A call from inside the
///   job returns false.
///
/// After an Error of its own the job has not run. Throws `unsupported` if the store's leases are
/// too coarse for the tolerance, and `invalid_argument` if the period outlasts `restart_grace`.
template <class Job>
requires std::invocable<Job, Lock&> || std::invocable<Job>
bool run_once(const Client& client, std::string_view name, std::chrono::milliseconds period,
              Job&& job, RunOnceOptions options = {}) {
  options.lock.watchdog = true;
  // First, so that bad options fail on every host and not only on the one whose turn it is.
  detail::AcquireRequest request = detail::Access::request(client, name, options.lock, {});

  detail::PeriodLock period_lock{client, name, period, options.tolerance, options.lock};
  if (!period_lock.taken()) return false;
  Lock lock = detail::LockAccess::acquire(client, std::move(request), {}, false);
  if (!lock) return false;
  period_lock.keep();

  if constexpr (std::invocable<Job, Lock&>) {
    std::invoke(std::forward<Job>(job), lock);
  } else {
    std::invoke(std::forward<Job>(job));
  }
  return true;
}

}  // namespace latchkey
