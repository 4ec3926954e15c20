#pragma once

#include <functional>
#include <memory>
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
  PeriodicRun(const Client& client, std::string_view name, Schedule schedule, LockOptions options)
      : client_{client}, period_{client, name, schedule, options} {
    options.watchdog = true;
    arguments_ = Access::arguments(client, name, std::move(options), {});
  }

  /// `ran` if the job is to run now. Otherwise `running`, or with `explain` the true reason.
  RunOnceResult start(bool explain) {
    if (const std::shared_ptr<RunStart> shortcut = period_.shortcut()) {
      AcquireArguments arguments = arguments_;
      arguments.mode.custom = shortcut;
      arguments.mode.marker = true;
      lock_ = LockAccess::acquire(client_, std::move(arguments), {}, false);
      if (lock_) {
        period_.keep(*shortcut);
        return RunOnceResult::ran;
      }
      if (!shortcut->declined) return shortcut->skipped;
    }
    return start_in_steps(explain);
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
      if (give_back_on_throw) period_.give_back();
      throw;
    }
    if (!LockAccess::was_lost(lock_)) period_.succeed();
  }

 private:
  [[nodiscard]] ClientState& state() const { return *Access::state(client_); }

  RunOnceResult start_in_steps(bool explain) {
    const Time began = state().now();
    const auto emit = [&](Event::Kind kind, std::string message) {
      if (!state().options().on_event) return;
      state().emit({.kind = kind,
                    .name = std::string{name_of(state().options(), period_.keys().job())},
                    .message = std::move(message),
                    .waited = state().now() - began});
    };
    try {
      if (const auto skipped = take_period(explain)) {
        emit(Event::Kind::busy, {});
        return *skipped;
      }
    } catch (const Error& error) {
      emit(Event::Kind::acquire_failed, error.what());
      throw;
    }
    lock_ = LockAccess::acquire(client_, arguments_, {}, false);
    if (!lock_ || !period_.keep()) return RunOnceResult::running;
    starting_ = {};
    return RunOnceResult::ran;
  }

  /// None if this call has the period; otherwise why not.
  std::optional<RunOnceResult> take_period(bool explain) {
    while (!period_.is_due()) {
      if (!explain) return RunOnceResult::running;
      if (const auto result = period_.keys().result_of(period_.last())) return result;
    }
    if (explain) {
      starting_ =
          period_.try_lock(period_.keys().starting(), arguments_.owner, arguments_.mode.ttl);
      if (!starting_) return RunOnceResult::running;
    }
    return period_.take() ? std::nullopt : std::optional{RunOnceResult::running};
  }

  const Client& client_;
  Lock starting_;  // Before the marker, so that it is released after one that is not kept.
  PeriodLock period_;
  AcquireArguments arguments_;
  Lock lock_;
};

}  // namespace latchkey::detail
