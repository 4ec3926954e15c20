#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/recipes/basic_mutex.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// A TimedLockable lock on `name`, for `std::lock_guard`, `unique_lock` and `scoped_lock`. It is
/// always renewed, and excludes every Lock on that name. Its members are `lock`, `try_lock`,
/// `try_lock_for`, `try_lock_until`, `unlock`, `held`, `lost` and `fence`.
///
/// - Threads may share one. As with `std::mutex`, the thread that locks must unlock; `held()`,
///   `lost()` and `fence()` speak of the calling thread's hold.
/// - If another thread unlocks, or the thread exits first, that is a `misuse` event. The lease is
///   no longer renewed, and the next holder gets in when it has run out.
/// - Locking blocks and throws as Lock does. `unlock()` never throws.
/// - Threads and processes are served in one order of arrival.
/// - It is not reentrant: a second `lock()` throws `invalid_argument`, and the `try_` forms fail.
/// - After a loss other processes can get in, but threads that share this object stay out until
///   `unlock()`, so it also guards memory.
/// - In a forked child it starts out unlocked, and the parent's hold is not the child's.
class Mutex : public detail::BasicMutex {
 public:
  /// No I/O. Throws `invalid_argument` for a bad name or option.
  [[nodiscard]] Mutex(const Client& client, StringView name, LockOptions options = {})
      : BasicMutex{client, name, std::move(options), Type::plain} {}
};

/// As Mutex in thread safety, blocking and fairness, but reentrant: a thread that holds this object
/// may lock it again, with no I/O, and must unlock as often. All levels share one lease and one
/// fence, so locking again succeeds after a loss too, and `held()` stays false.
class RecursiveMutex : public detail::BasicMutex {
 public:
  /// No I/O. Throws `invalid_argument` for a bad name or option.
  [[nodiscard]] RecursiveMutex(const Client& client, StringView name, LockOptions options = {})
      : BasicMutex{client, name, std::move(options), Type::recursive} {}
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
