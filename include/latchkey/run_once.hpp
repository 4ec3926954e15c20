#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <concepts>
#include <optional>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/recipes/periodic_run.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// Options for `run_once` and `try_run_once`.
struct RunOnceOptions {
  /// How much sooner than a whole period after one run the next may start; unset: a tenth of the
  /// period. Zero makes the period an exact window, for refusing duplicates.
  std::optional<std::chrono::milliseconds> tolerance = {};
  /// For the Lock that is held while the job runs. It is always renewed.
  LockOptions lock = {};
  /// If the job throws, let the next call run it again. A host that dies still spends the period.
  bool give_back_on_throw = false;
};

/// What `try_run_once` did, or found.
enum class RunOnceResult {
  ran,      ///< This call ran the job.
  running,  ///< Another run is starting or under way. It may yet throw and give the period back.
  done,     ///< The period's run has returned, with its lock held.
  failed,   ///< The period's run threw, lost its lock, or its host died. The period is spent.
};

/// The enumerator's name, such as "running".
constexpr std::string_view to_string(RunOnceResult result) noexcept {
  if (result == RunOnceResult::ran) return "ran";
  if (result == RunOnceResult::running) return "running";
  return result == RunOnceResult::done ? "done" : "failed";
}

/// Runs `job` on this thread and returns true, unless a run of `name` began anywhere within the
/// last `period` less the tolerance, or is still going. The job may take the `Lock&` that is held
/// on `name` meanwhile, for its fence and for news of its loss.
///
/// - It is no scheduler: every host calls it once a period. Time is the store's, counted from the
///   last run, so there is no boundary to fall on either side of. No period runs twice while its
///   calls are less than `period - tolerance` apart, and none is skipped while one of its calls is
///   at most `tolerance` earlier in its period than the last run was in its own.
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
  detail::PeriodicRun run{client, name, period, options.tolerance, std::move(options.lock)};
  if (!run.start()) return false;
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
  using Start = detail::PeriodicRun::Start;
  detail::PeriodicRun run{client, name, period, options.tolerance, std::move(options.lock)};
  if (const Start start = run.start_or_explain(); start != Start::started) {
    if (start == Start::running) return RunOnceResult::running;
    return start == Start::done ? RunOnceResult::done : RunOnceResult::failed;
  }
  run.run(std::forward<Job>(job), options.give_back_on_throw);
  return RunOnceResult::ran;
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
