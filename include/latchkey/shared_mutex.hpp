#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/recipes/basic_mutex.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// A Mutex that is also SharedTimedLockable, for `std::shared_lock`: many readers or one writer.
///
/// - Threads may share one, and each reader has a lease of its own. The thread that locks must
///   unlock; `held()`, `lost()` and `fence()` speak of its hold, of either kind.
/// - Locking blocks and throws as Lock does. Unlocking never throws.
/// - Readers and writers wait in one queue, so neither starves.
/// - It is not reentrant, for readers either, and a reader can't upgrade.
/// - A thread that has lost its lease keeps out conflicting threads of this object until it
///   unlocks.
///
/// The shared forms throw `unsupported` on a store without `Resource::shared`.
class SharedMutex : public detail::BasicMutex {
 public:
  /// No I/O. Throws `invalid_argument` for a bad name or option.
  [[nodiscard]] SharedMutex(const Client& client, StringView name, LockOptions options = {})
      : BasicMutex{client, name, std::move(options), Type::shared} {}

  /// Waits as long as it takes, and holds a read lock or throws.
  void lock_shared() { enter(detail::Sharing::shared, detail::forever); }

  /// False if a writer holds it, or is waiting.
  [[nodiscard]] bool try_lock_shared() { return try_lock_shared_for(detail::Duration::zero()); }

  /// False if it stays busy for `wait`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_shared_for(std::chrono::duration<Rep, Period> wait) {
    return enter(detail::Sharing::shared, detail::clamped(wait));
  }

  /// False if it stays busy until `time`.
  template <class Clock, class Unit>
  [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Unit> time) {
    return try_lock_shared_for(time_until(time));
  }

  /// The same as `unlock()`.
  void unlock_shared() noexcept { unlock(); }
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
