#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/recipes/coroutine_result.hpp>
#include <latchkey/detail/recipes/period_lock.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

template <class Job>
concept coroutine_job = coroutine_result<typename std::conditional_t<
    std::invocable<Job, Lock&>, std::invoke_result<Job, Lock&>, std::invoke_result<Job>>::type>;

/// One call of `run_once`: it takes the period's marker, then the job's lock, and runs the job.
class PeriodicRun {
 public:
  /// No I/O. It checks everything, so that bad arguments fail on every host and not only on the one
  /// whose turn it is.
  PeriodicRun(const Client& client, std::string_view name, Millis period,
              std::optional<Millis> tolerance, LockOptions options)
      : client_{client},
        name_{name},
        period_{period},
        tolerance_{tolerance},
        options_{std::move(options)} {
    options_.watchdog = true;
    arguments_ = Access::arguments(client, name, options_, {});
    PeriodLock::length(state(), name, period, tolerance);
  }

  /// False if the period or the job's lock is someone else's.
  bool start() {
    PeriodLock marker{client_, name_, period_, tolerance_, options_};
    if (!marker.taken()) return false;
    lock_ = LockAccess::acquire(client_, arguments_, {}, false);
    if (!lock_ || !marker.keep()) return false;
    marker_.emplace(std::move(marker));
    return true;
  }

  enum class Start { started, running, done, failed };

  /// As `start`, but says why not.
  ///
  /// A marker without the job's lock may belong to a run that is done, or to one that is about to
  /// take the lock. So a third lock is held from before the marker is taken until after the job's
  /// lock is. The three are read in that order; if the same marker is still there afterwards, its
  /// run has ended without giving it back.
  Start start_or_explain() {
    const std::string& key = arguments_.keys.front();
    const std::string starting_key = state().store().side_keys->key("starting", key);

    if (const std::optional<std::string> run = last_run()) {
      if (holder_of(starting_key) || holder_of(key)) return Start::running;
      const bool failed = holder_of(PeriodLock::unfinished_key(state(), key, *run)).has_value();
      const std::optional<std::string> again = last_run();
      if (again && again != run) return Start::running;
      if (again) return failed ? Start::failed : Start::done;
    }
    AcquireArguments arguments = arguments_;
    arguments.keys.front() = starting_key;
    arguments.mode.fencing = false;
    const Lock starting = LockAccess::acquire(client_, std::move(arguments), {}, false);
    return starting && start() ? Start::started : Start::running;
  }

  /// Only after a start.
  template <class Job>
  void run(Job&& job, bool give_back_on_throw) {
    try {
      if constexpr (std::invocable<Job, Lock&>) {
        std::invoke(std::forward<Job>(job), lock_);
      } else {
        std::invoke(std::forward<Job>(job));
      }
    } catch (...) {
      // While the job's lock is still held, so that nobody takes this run for done.
      if (give_back_on_throw) marker_->give_back();
      throw;
    }
    if (!LockAccess::was_lost(lock_)) marker_->succeed();
  }

 private:
  [[nodiscard]] ClientState& state() const { return *Access::state(client_); }

  /// The token of the marker of this period's run; none if a run is due.
  [[nodiscard]] std::optional<std::string> last_run() const {
    const std::string own = PeriodLock::key_of(state(), arguments_.keys.front());
    const std::string shared = PeriodLock::shared_key(state(), arguments_.keys.front());
    if (const auto marker = holder_of(own)) return marker->token;
    const auto marker = shared != own ? holder_of(shared) : std::nullopt;
    return marker ? PeriodLock::foreign_run(state(), *marker) : std::nullopt;
  }

  [[nodiscard]] std::optional<LockInfo::Holder> holder_of(const std::string& key) const {
    return PeriodLock::holder_of(state(), key);
  }

  const Client& client_;
  std::string_view name_;
  Millis period_;
  std::optional<Millis> tolerance_;
  LockOptions options_;
  AcquireArguments arguments_;
  std::optional<PeriodLock> marker_;
  Lock lock_;
};

}  // namespace latchkey::detail
