#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/detail/client/transfers.hpp>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>
#include <latchkey/release_result.hpp>
#include <latchkey/resource.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey {
namespace detail {
struct LockAccess;
}

/// A lease on a Resource, renewed while it lives and released on destruction.
///
/// - Waiters are served in order of arrival, across processes.
/// - It is not reentrant: two Locks on one name exclude each other, even on one thread. A thread
///   that waits for its own raises a `misuse` event.
/// - It may outlive its Client. Any thread may call any member but assignment and the destructor,
///   also at the same time.
/// - In a forked child an inherited Lock is inert: not held, and never released from there.
/// - A lease can end while its holder is paused. Only a fence stops that holder's late write.
class [[nodiscard]] Lock {
 public:
  /// Holds nothing.
  Lock() noexcept = default;

  /// Waits as long as it takes, and holds or throws. Throws `cancelled` if `stop` fires first.
  [[nodiscard]] Lock(const Client& client, Resource resource, LockOptions options = {},
                     std::stop_token stop = {})
      : Lock{acquire(client,
                     detail::Access::arguments(client, std::move(resource), std::move(options),
                                               detail::forever),
                     std::move(stop), true)} {}

  /// Doesn't wait. Empty if the resource is busy.
  static Lock try_acquire(const Client& client, Resource resource, LockOptions options = {}) {
    return try_acquire_for(client, std::move(resource), detail::Duration::zero(),
                           std::move(options));
  }

  /// Empty if the resource stays busy for `wait`, or `stop` fires first. Returns or throws within
  /// `wait` plus the client's timeout and any restart grace. A negative wait is `invalid_argument`.
  template <class Rep, class Period>
  static Lock try_acquire_for(const Client& client, Resource resource,
                              std::chrono::duration<Rep, Period> wait, LockOptions options = {},
                              std::stop_token stop = {}) {
    return acquire(client,
                   detail::Access::arguments(client, std::move(resource), std::move(options),
                                             detail::checked_wait(wait)),
                   std::move(stop), false);
  }

  /// Takes over the lock that `detach` gave up, under a new token and with a new lease. Empty if it
  /// has expired, or was adopted before. Throws `invalid_argument` for a handoff that is damaged or
  /// is for another prefix.
  static Lock adopt(const Client& client, StringView handoff, LockOptions options = {}) {
    const auto& state = detail::Access::state(client);
    return {state, detail::adopt(*state, handoff, std::move(options)), false};
  }

  /// Takes the hold over, and leaves the other Lock empty.
  Lock(Lock&&) noexcept = default;

  /// Releases what this Lock held, as the destructor does.
  Lock& operator=(Lock&& other) noexcept {
    Lock old{std::move(other)};
    std::swap(client_, old.client_);
    std::swap(lease_, old.lease_);
    std::swap(generation_, old.generation_);
    std::swap(asynchronous_, old.asynchronous_);
    return *this;
  }

  /// As `release()`; but without waiting if it was acquired asynchronously, or with
  /// `ClientOptions::background_release`. If the lock was lost, no member has told of that, and the
  /// client has no `on_event`, it writes one line to standard error.
  ~Lock() {
    if (!ours()) return;
    asynchronous_ || client_->options().background_release
        ? client_->release_in_background(lease_)
        : static_cast<void>(client_->release(lease_));
  }

  /// Whether nothing was acquired, or this Lock was moved from. One that was released or lost is
  /// not empty, so this tells "busy" from "granted, but over already".
  [[nodiscard]] bool empty() const& noexcept { return !lease_; }

  /// Whether the lease still runs, by the local clock and what the store has said. No I/O. Once
  /// false it stays false.
  [[nodiscard]] bool held() const& noexcept {
    return ours() && detail::remaining_of(*lease_) > detail::Duration::zero();
  }
  /// The same as `held()`.
  explicit operator bool() const& noexcept { return held(); }

  /// How much longer `held()` stays true without a renewal, unless the store loses the key.
  [[nodiscard]] std::chrono::milliseconds remaining() const noexcept {
    return ours() ? std::chrono::floor<detail::Millis>(detail::remaining_of(*lease_))
                  : detail::Millis::zero();
  }

  /// Fires when the lease is lost or runs out, also while I/O hangs; not on `release()`. Callbacks
  /// run on a library thread, and may block or call the library. An empty Lock's never fires.
  [[nodiscard]] std::stop_token lost() const {
    note_asked();
    return watch();
  }

  /// This acquisition's UUID; empty for an empty Lock. Of several names it is that of the lowest,
  /// since after a lost reply each may have its own.
  [[nodiscard]] std::string_view token() const noexcept {
    return lease_ ? detail::claim_of(*lease_).token : std::string_view{};
  }

  /// A number above that of every earlier holder, for the resource to check. Throws
  /// `invalid_argument` without `LockOptions::fencing`, or if the Lock has several names.
  [[nodiscard]] std::int64_t fence() const& { return detail::fence_of(lease_.get(), std::nullopt); }

  /// The fence of one name of a `Resource::all`.
  [[nodiscard]] std::int64_t fence(StringView name) const& {
    return detail::fence_of(lease_.get(), name);
  }

  /// Makes the lease last at least `ttl` from now, within `max_hold`; it never shortens it. False:
  /// the lock is not held. Throws if it is, and the store doesn't confirm the extension.
  [[nodiscard]] bool extend(std::chrono::milliseconds ttl) {
    return ours() && client_->extend(lease_, ttl);
  }

  /// Ends this hold and its renewals, but leaves the key in the store, and returns one printable
  /// word for `adopt`. If the lock was granted a moment ago for less than its TTL, it first calls
  /// `extend`, which may throw. Throws `unsupported`, and stays held, unless it is an exclusive
  /// lock on one name, in a store that can hand it over.
  [[nodiscard]] std::string detach() {
    return detail::detach(client_.get(), ours() ? lease_ : nullptr);
  }

  /// Turns an exclusive lock into a read lock, with no writer in between; `fence()` rises to the
  /// readers'. False: the lock is not held. If it throws it may have run, so stop writing. Throws
  /// `unsupported` for a permit, for several names, or if the store has no read locks.
  [[nodiscard]] bool downgrade() & {
    if (ours()) detail::downgrade(*client_, lease_);
    return held();
  }

  /// Blocks for at most the client's timeout. `token()` and `fence()` still answer afterwards.
  ReleaseResult release() noexcept {
    note_asked();
    return ours() ? client_->release(lease_) : ReleaseResult::not_held;
  }

  /// A temporary is released at the end of its statement, so `if (Lock::try_acquire(...))` would
  /// run its body without the lock.
  explicit operator bool() const&& = delete;
  /// Keep the Lock in a variable: a temporary is released at once.
  void empty() const&& = delete;
  /// For the same reason.
  void held() const&& = delete;
  /// A temporary is released before its fence can be used.
  void fence() const&& = delete;
  /// For the same reason.
  void fence(StringView name) const&& = delete;

 private:
  friend struct detail::LockAccess;

  Lock(std::shared_ptr<detail::ClientState> state, detail::LeasePtr lease,
       bool asynchronous) noexcept
      : client_{lease ? std::move(state) : nullptr},
        lease_{std::move(lease)},
        generation_{detail::fork_generation()},
        asynchronous_{asynchronous} {}

  static Lock acquire(const Client& client, detail::AcquireArguments arguments,
                      std::stop_token stop, bool must_hold) {
    auto state = detail::Access::state(client);
    detail::LeasePtr lease = state->acquire(std::move(arguments), std::move(stop), must_hold);
    return {std::move(state), std::move(lease), false};
  }

  /// False if it is empty, or was inherited through fork.
  [[nodiscard]] bool ours() const noexcept {
    return lease_ && generation_ == detail::fork_generation();
  }

  void note_asked() const noexcept {
    if (lease_) detail::note_asked(*lease_);
  }

  [[nodiscard]] std::stop_token watch() const {
    return lease_ ? client_->watch(ours() ? lease_.get() : nullptr) : std::stop_token{};
  }

  std::shared_ptr<detail::ClientState> client_;
  detail::LeasePtr lease_;  // Declared after the client, so that it is destroyed before it.
  unsigned generation_ = 0;
  bool asynchronous_ = false;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
