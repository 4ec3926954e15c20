#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <concepts>
#include <optional>
#include <string>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/recipes/periodic_run.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>
#include <latchkey/run_once_result.hpp>

namespace latchkey {

/// Options for `run_once` and `try_run_once`.
struct RunOnceOptions {
  /// How long before it is due a run may start; unset: a tenth of the period. Zero makes the period
  /// an exact window from each run's start, for refusing duplicates.
  std::optional<std::chrono::milliseconds> tolerance = {};
  /// For the Lock that is held while the job runs. It is always renewed.
  LockOptions lock = {};
  /// If the job throws, let the next call run it again. A host that dies still spends the period.
  bool give_back_on_throw = false;
};

/// Runs `job` on this thread and returns true, unless the present period has had its run of `name`
/// anywhere, or a run is still going. The job may take the `Lock&` that is held on `name`
/// meanwhile, for its fence and for news of its loss.
///
/// - It is no scheduler: every host calls it, once a period or as often as it likes.
/// - Runs are due a whole period apart by the store's clock, counted from the first. So an early or
///   a late run doesn't move the next. After a period without a run, the count starts again.
/// - A new period applies at once, counted from the last run.
/// - At most once: if the job throws, which passes through, or its host dies, the period is spent;
///   but see `give_back_on_throw`. A dead host also keeps `name` locked for up to `lock.ttl`.
/// - Thread-safe. It never waits for another run, and the first caller wins. A call from inside the
///   job returns false.
///
/// After an Error of its own the job has not run. Throws `unsupported` if the store's leases are
/// too coarse for the tolerance.
template <class Job>
requires std::invocable<Job> || std::invocable<Job, Lock&>
bool run_once(const Client& client, StringView name, std::chrono::milliseconds period, Job&& job,
              RunOnceOptions options = {}) {
  static_assert(!detail::coroutine_job<Job>, "run_once can't await a coroutine");
  detail::PeriodicRun run{client, name, {name, period, options.tolerance}, std::move(options.lock)};
  if (run.start(false) != RunOnceResult::ran) return false;
  run.run(std::forward<Job>(job), options.give_back_on_throw);
  return true;
}

/// As `run_once`, but it says why it skipped, at the cost of a few more requests. `done` is certain
/// only if all callers for `name` use this form: a `run_once` looks done for a round trip as it
/// starts.
template <class Job>
requires std::invocable<Job> || std::invocable<Job, Lock&>
[[nodiscard]] RunOnceResult try_run_once(const Client& client, StringView name,
                                         std::chrono::milliseconds period, Job&& job,
                                         RunOnceOptions options = {}) {
  static_assert(!detail::coroutine_job<Job>, "try_run_once can't await a coroutine");
  detail::PeriodicRun run{client, name, {name, period, options.tolerance}, std::move(options.lock)};
  const RunOnceResult result = run.start(true);
  if (result == RunOnceResult::ran) run.run(std::forward<Job>(job), options.give_back_on_throw);
  return result;
}

/// What `last_run` found.
struct LastRun {
  RunOnceResult result = RunOnceResult::done;  ///< Never `ran`.
  /// How long ago it started, by the store's clock. Empty for a run by latchkey 0.1.
  std::optional<std::chrono::milliseconds> age = {};
  std::chrono::milliseconds due_in = {};  ///< Until the next run may start; 0 if it may now.
  std::string owner = {};                 ///< Its `LockOptions::owner`.
};

/// The last run of `name` by `run_once` or `try_run_once`. A run is remembered for ten periods, or
/// with no tolerance for one; after that, and before the first, the result is empty.
[[nodiscard]] inline std::optional<LastRun> last_run(const Client& client, StringView name) {
  const detail::PeriodKeys keys{client, name};
  for (detail::PeriodState state = keys.search(); !state.run().empty(); state = keys.search()) {
    const std::optional<RunOnceResult> result = keys.result_of(state);
    if (!result) continue;
    LastRun last{*result};
    if (state.marker) {
      last.due_in = state.marker->holder.remaining.value_or(detail::Millis::max());
      last.owner = state.marker->holder.owner;
    }
    if (state.record && state.recorded()) {
      last.age = state.age;
      last.owner = state.record->owner;
    }
    return last;
  }
  return std::nullopt;
}

/// Lets the next call for `name` run its job, although this period has had its run. Later runs are
/// due when they would have been. False: a run was due already.
inline bool reset_period(const Client& client, StringView name) {
  const detail::PeriodState state = detail::PeriodKeys{client, name}.search();
  if (state.marker) detail::remove_holder(*detail::Access::state(client), *state.marker);
  return state.marker.has_value();
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
