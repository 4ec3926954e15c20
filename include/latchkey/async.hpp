#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <stop_token>
#include <utility>

#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/lock.hpp>

/// @file
/// Locks for services on an event loop. No call here blocks, and a waiter costs no thread.
///
/// Completions run, and coroutines resume, on one of the client's callback threads: post to your
/// own loop from there. They normally run one at a time, in order. One that blocks delays no
/// renewal and no `lost()`, and soon gets a second thread beside it, so they must be thread-safe.

namespace latchkey {

/// As `Lock::try_acquire_for`, but `done(error, lock)` gets the outcome, exactly once. `error` is
/// null unless the blocking call would have thrown. Bad arguments throw from this call instead.
///
/// The Lock's destructor releases in the background. Its `release()` and `extend()` block.
template <class Rep, class Period, std::invocable<std::exception_ptr, Lock> Done>
void async_acquire(const Client& client, Resource resource, std::chrono::duration<Rep, Period> wait,
                   LockOptions options, Done done, std::stop_token stop = {}) {
  const auto state = detail::Access::state(client);
  auto handler = [state, done = std::move(done)](std::exception_ptr error,
                                                 detail::LeasePtr lease) mutable {
    std::move(done)(std::move(error), detail::LockAccess::from_async(state, std::move(lease)));
  };
  state->async_acquire(detail::Access::arguments(client, std::move(resource), std::move(options),
                                                 detail::checked_wait(wait)),
                       std::move(stop), detail::AcquireHandler::from(std::move(handler)));
}

/// As `Lock::release`, but `done(result)` gets the outcome, exactly once. An empty Lock has no
/// client and so no callback thread: for that, `done` runs before this call returns.
template <std::invocable<ReleaseResult> Done>
void async_release(Lock lock, Done done) {
  detail::LockAccess::async_release(std::move(lock), std::move(done));
}

/// As `Lock::extend`, but `done(error, held)` gets the outcome, exactly once. A bad `ttl` throws
/// from this call instead. The Lock may be moved or released meanwhile. For an empty Lock, `done`
/// runs before this call returns.
template <std::invocable<std::exception_ptr, bool> Done>
void async_extend(Lock& lock, std::chrono::milliseconds ttl, Done done) {
  detail::LockAccess::async_extend(lock, ttl, std::move(done));
}

namespace detail {

class [[nodiscard]] AcquireAwaiter {
 public:
  AcquireAwaiter(const Client& client, Resource resource, Duration wait, LockOptions options,
                 std::stop_token stop)
      : client_{client},
        resource_{std::move(resource)},
        wait_{wait},
        options_{std::move(options)},
        stop_{std::move(stop)} {}

  static bool await_ready() noexcept { return false; }

  void await_suspend(std::coroutine_handle<> caller) {
    // The coroutine, and this awaiter in it, may be gone before async_acquire returns.
    const Client client = client_;
    const auto done = [this, caller](std::exception_ptr error, Lock lock) {
      error_ = std::move(error);
      lock_ = std::move(lock);
      caller.resume();
    };
    async_acquire(client, std::move(resource_), wait_, std::move(options_), done, std::move(stop_));
  }

  Lock await_resume() {
    if (error_) std::rethrow_exception(error_);
    return std::move(lock_);
  }

 private:
  Client client_;
  Resource resource_;
  Duration wait_;
  LockOptions options_;
  std::stop_token stop_;
  std::exception_ptr error_;
  Lock lock_;
};

class [[nodiscard]] ReleaseAwaiter {
 public:
  explicit ReleaseAwaiter(Lock lock) : lock_{std::move(lock)} {}

  [[nodiscard]] bool await_ready() const noexcept { return lock_.empty(); }

  void await_suspend(std::coroutine_handle<> caller) {
    async_release(std::move(lock_), [this, caller](ReleaseResult result) {
      result_ = result;
      caller.resume();
    });
  }

  ReleaseResult await_resume() const noexcept { return result_; }  // NOLINT(*-use-nodiscard)

 private:
  Lock lock_;
  ReleaseResult result_ = ReleaseResult::not_held;
};

class [[nodiscard]] ExtendAwaiter {
 public:
  ExtendAwaiter(Lock& lock, Millis ttl) : lock_{lock}, ttl_{ttl} {}

  [[nodiscard]] bool await_ready() const noexcept { return lock_.empty(); }

  void await_suspend(std::coroutine_handle<> caller) {
    async_extend(lock_, ttl_, [this, caller](std::exception_ptr error, bool held) {
      error_ = std::move(error);
      held_ = held;
      caller.resume();
    });
  }

  [[nodiscard]] bool await_resume() const {
    if (error_) std::rethrow_exception(error_);
    return held_;
  }

 private:
  Lock& lock_;
  Millis ttl_;
  std::exception_ptr error_;
  bool held_ = false;
};

}  // namespace detail

/// `co_await` gives what `Lock::try_acquire_for` would. Don't destroy the coroutine while it is
/// suspended here: cancel through `stop`.
template <class Rep, class Period>
auto co_acquire(const Client& client, Resource resource, std::chrono::duration<Rep, Period> wait,
                const LockOptions& options, std::stop_token stop = {}) {
  return detail::AcquireAwaiter{client, std::move(resource), detail::checked_wait(wait), options,
                                std::move(stop)};
}

/// The same, with the default options.
template <class Rep, class Period>
auto co_acquire(const Client& client, Resource resource, std::chrono::duration<Rep, Period> wait,
                std::stop_token stop = {}) {
  return detail::AcquireAwaiter{client, std::move(resource), detail::checked_wait(wait),
                                LockOptions{}, std::move(stop)};
}

/// Put the options in a variable. g++ 12 corrupts the heap when a temporary aggregate with a string
/// in it, even a default argument, is part of a `co_await` expression.
template <class Rep, class Period>
void co_acquire(const Client& client, Resource resource, std::chrono::duration<Rep, Period> wait,
                LockOptions&& options, std::stop_token stop = {}) = delete;

/// `co_await` gives what `Lock::extend` would.
inline auto co_extend(Lock& lock, std::chrono::milliseconds ttl) {
  return detail::ExtendAwaiter{lock, ttl};
}

/// `co_await` gives what `Lock::release` would.
inline auto co_release(Lock lock) {
  return detail::ReleaseAwaiter{std::move(lock)};
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
