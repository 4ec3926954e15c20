#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <type_traits>
#include <utility>

#include <latchkey/async.hpp>
#include <latchkey/detail/asio/operation.hpp>

namespace latchkey::detail {

/// A Client and an executor: a copyable, thread-safe I/O object whose calls take any completion
/// token. This is `AsioClient` and `BoostAsioClient`.
///
/// - A completion runs on its handler's executor, or else on this one, and never inside the call.
/// - A pending call counts as work. If the execution context is destroyed first, the wait ends, the
///   handler is destroyed without being called, and any lock that it would have got is released.
/// - Every error, a bad argument included, goes to the completion.
/// - Without a token, a call uses the executor's default: `deferred`, in an Asio that has one.
template <class Asio, class Executor = typename Asio::Executor>
class BasicAsioClient {
  using DefaultToken = typename Asio::template DefaultToken<Executor>;

 public:
  /// Asio's `any_io_executor`, unless it has been rebound.
  using executor_type = Executor;

  /// For a token's `as_default_on`.
  template <class Other>
  struct rebind_executor {
    /// This class, with another executor.
    using other = BasicAsioClient<Asio, Other>;
  };

  /// No I/O. It keeps a copy of `client`.
  BasicAsioClient(executor_type executor, const Client& client)
      : executor_{std::move(executor)}, client_{client} {}

  /// The same Client, with the executor converted.
  template <class Other>
  explicit BasicAsioClient(const BasicAsioClient<Asio, Other>& other)
      : executor_{other.executor_}, client_{other.client_} {}

  /// Where completions run whose handlers have no executor.
  [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

  /// As `Lock::try_acquire_for`; it completes with `(std::exception_ptr, Lock)`. A cancellation of
  /// any type ends the wait with Asio's `system_error` for `operation_aborted`, unless the lock has
  /// been granted already. The Lock's destructor releases in the background.
  template <class Rep, class Period, class Token = DefaultToken>
  auto async_acquire(Resource resource, std::chrono::duration<Rep, Period> wait,
                     const LockOptions& options, Token&& token = {}) const {
    return initiate<Token, std::exception_ptr, Lock>(
        token, [client = client_, resource = std::move(resource), wait,
                options = options](const auto& operation) mutable {
          const auto done = [operation](std::exception_ptr error, Lock lock) {
            if (!error && lock.empty() && operation->stop_token().stop_requested()) {
              error = std::make_exception_ptr(Asio::aborted());
            }
            operation->complete(std::move(error), std::move(lock));
          };
          try {
            latchkey::async_acquire(client, std::move(resource), wait, std::move(options), done,
                                    operation->stop_token());
          } catch (const std::exception&) {
            operation->complete(std::current_exception(), Lock{});
          }
        });
  }

  /// The same, with the default options.
  template <class Rep, class Period, class Token = DefaultToken>
  requires(!std::same_as<std::remove_cvref_t<Token>, LockOptions>) auto async_acquire(
      Resource resource, std::chrono::duration<Rep, Period> wait, Token&& token = {}) const {
    const LockOptions options;
    return async_acquire(std::move(resource), wait, options, std::forward<Token>(token));
  }

  /// Put the options in a variable. g++ 12 corrupts the heap when a temporary aggregate with a
  /// string in it is part of a `co_await` expression.
  template <class Rep, class Period, class Token = DefaultToken>
  void async_acquire(Resource resource, std::chrono::duration<Rep, Period> wait,
                     LockOptions&& options, Token&& token = {}) const = delete;

  /// As `Lock::extend`; it completes with `(std::exception_ptr, bool)`, within the client's
  /// timeout, and can't be cancelled. `lock` must stay where it is until the operation starts,
  /// which for a token such as `use_awaitable` is at the `co_await`.
  template <class Token = DefaultToken>
  auto async_extend(Lock& lock, std::chrono::milliseconds ttl, Token&& token = {}) const {
    return initiate<Token, std::exception_ptr, bool>(token, [&lock, ttl](const auto& operation) {
      try {
        latchkey::async_extend(lock, ttl, [operation](std::exception_ptr error, bool held) {
          operation->complete(std::move(error), held);
        });
      } catch (const std::exception&) {
        operation->complete(std::current_exception(), false);
      }
    });
  }

  /// As `Lock::release`; it completes with `(ReleaseResult)`, within the client's timeout, and
  /// can't be cancelled.
  template <class Token = DefaultToken>
  auto async_release(Lock lock, Token&& token = {}) const {
    return initiate<Token, ReleaseResult>(
        token, [lock = std::move(lock)](const auto& operation) mutable {
          try {
            latchkey::async_release(std::move(lock), [operation](ReleaseResult result) {
              operation->complete(result);
            });
          } catch (const std::exception&) {
            operation->complete(ReleaseResult::unknown);
          }
        });
  }

 private:
  template <class, class>
  friend class BasicAsioClient;

  /// `begin(operation)` runs when the token says so, which may be after the call has returned.
  template <class Token, class... Results, class Begin>
  auto initiate(Token& token, Begin begin) const {
    return Asio::template initiate<void(Results...), Token>(
        AsioInitiation<Asio, Executor, Begin>{executor_, std::move(begin)}, token);
  }

  executor_type executor_;
  Client client_;
};

}  // namespace latchkey::detail
