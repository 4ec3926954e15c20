#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/calls.hpp>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>
#include <latchkey/release_result.hpp>
#include <latchkey/resource.hpp>

namespace latchkey {
namespace detail {
struct LockAccess;
}

/// A lease on a Resource, released on destruction.
///
/// - Waiters are served in order of arrival, across processes.
/// - It is not reentrant: two Locks on one name exclude each other, even on one thread.
/// - It may outlive its Client. Any thread may call any member but assignment and the destructor,
///   also at the same time.
/// - In a forked child an inherited Lock is inert: not held, and never released from there.
/// - A lease can end while its holder is paused. Only a fence stops that holder's late write.
class [[nodiscard]] Lock {
 public:
  /// Holds nothing.
  Lock() noexcept = default;

  /// Waits as long as it takes, and holds or throws. Throws `cancelled` if `stop` fires first.
  Lock(const Client& client, Resource resource, LockOptions options = {}, std::stop_token stop = {})
      : Lock{acquire(
            client,
            detail::Access::order(client, std::move(resource), std::move(options), detail::forever),
            std::move(stop), true)} {}

  /// Doesn't wait. Empty if the resource is busy.
  static Lock try_acquire(const Client& client, Resource resource, LockOptions options = {}) {
    return try_acquire_for(client, std::move(resource), detail::Duration::zero(),
                           std::move(options));
  }

  /// Empty if the resource stays busy for `wait`, or `stop` fires first. Returns or throws within
  /// `wait` plus the client's timeout.
  template <class Rep, class Period>
  static Lock try_acquire_for(const Client& client, Resource resource,
                              std::chrono::duration<Rep, Period> wait, LockOptions options = {},
                              std::stop_token stop = {}) {
    return acquire(client,
                   detail::Access::order(client, std::move(resource), std::move(options),
                                         detail::clamped(wait)),
                   std::move(stop), false);
  }

  Lock(Lock&&) noexcept = default;

  /// Releases what this Lock held, as the destructor does.
  Lock& operator=(Lock&& other) noexcept {
    Lock old{std::move(other)};
    std::swap(core_, old.core_);
    std::swap(lease_, old.lease_);
    std::swap(generation_, old.generation_);
    std::swap(asynchronous_, old.asynchronous_);
    return *this;
  }

  /// As `release()`; but for a lock that was acquired asynchronously, without waiting.
  ~Lock() { asynchronous_ ? release_in_background() : static_cast<void>(release()); }

  /// Whether the lease still runs, by the local clock and what the store has said. No I/O. Once
  /// false it stays false.
  [[nodiscard]] bool held() const noexcept { return ours() && lease_->held(); }
  explicit operator bool() const& noexcept { return held(); }
  /// `if (Lock::try_acquire(...))` would release before its body runs.
  explicit operator bool() const&& = delete;

  /// How much longer `held()` stays true without a renewal, unless the store loses the key.
  [[nodiscard]] std::chrono::milliseconds remaining() const noexcept {
    return ours() ? std::chrono::floor<detail::Millis>(lease_->remaining())
                  : detail::Millis::zero();
  }

  /// Fires when the lease is lost or runs out, also while I/O hangs; not on `release()`. Callbacks
  /// run on a library thread, and may block or call the library. An empty Lock's never fires.
  [[nodiscard]] std::stop_token lost() const {
    if (!lease_) return {};
    std::optional<std::stop_token> token;
    if (ours()) {
      detail::Runtime& runtime = core_->runtime();
      runtime.need_background();
      runtime.run([&] { token = lease_->watch(); });
    }
    if (token) return *token;
    std::stop_source fired;
    fired.request_stop();
    return fired.get_token();
  }

  /// This acquisition's UUID; empty for an empty Lock.
  [[nodiscard]] std::string_view token() const noexcept {
    return lease_ ? lease_->grants().front().claim->token : std::string_view{};
  }

  /// A number above that of every earlier holder, for the resource to check. Throws
  /// `invalid_argument` without `LockOptions::fencing`, or if the Lock has several names.
  [[nodiscard]] std::int64_t fence() const {
    const auto& grants = fenced_grants();
    if (grants.size() > 1) detail::reject("this Lock has a fence for each name: use fence(name)");
    return grants.front().fence;
  }

  /// The fence of one name of a `Resource::all`.
  [[nodiscard]] std::int64_t fence(std::string_view name) const {
    for (const detail::Grant& grant : fenced_grants()) {
      const std::string_view key = grant.claim->key;
      if (key.substr(core_->options().prefix.size()) == name) return grant.fence;
    }
    detail::reject("this Lock doesn't cover " + detail::quote(name));
  }

  /// Makes the lease last at least `ttl` from now, within `max_hold`; it never shortens it. False:
  /// the lock is not held. Throws if it is, and the store doesn't confirm the extension.
  [[nodiscard]] bool extend(std::chrono::milliseconds ttl) {
    if (!ours()) return false;
    const detail::Engine& engine = core_->runtime().engine();
    const std::string& key = lease_->grants().front().claim->key;
    detail::check_ttl(core_->options(), engine.name_of(key), ttl);
    const auto result = core_->try_ask<bool>([this, ttl](detail::Done<bool> done) {
      lease_->renew(ttl, core_->options().timeout, std::move(done));
    });
    const auto* fault = std::get_if<detail::Fault>(&result);
    if (fault != nullptr && held()) throw core_->error("cannot extend", key, *fault);
    return held();
  }

  /// Blocks for at most the client's timeout. `token()` and `fence()` still answer afterwards.
  ReleaseResult release() noexcept {
    if (!ours() || lease_->closed()) return ReleaseResult::not_held;
    try {
      detail::ReleaseCall call{core_, lease_};
      detail::block_on(call);
      return call.finish();
    } catch (const std::exception&) {
      return ReleaseResult::unknown;
    }
  }

 private:
  friend struct detail::LockAccess;

  Lock(std::shared_ptr<detail::ClientState> core, detail::LeasePtr lease,
       bool asynchronous) noexcept
      : core_{lease ? std::move(core) : nullptr},
        lease_{std::move(lease)},
        generation_{detail::fork_generation()},
        asynchronous_{asynchronous} {}

  static Lock acquire(const Client& client, detail::AcquireRequest order, std::stop_token stop,
                      bool must_hold) {
    detail::AcquireCall call{detail::Access::core(client), std::move(order)};
    call.cancel_on(std::move(stop));
    detail::block_on(call);
    return {call.core(), call.finish(must_hold), false};
  }

  [[nodiscard]] bool ours() const noexcept {
    return lease_ && generation_ == detail::fork_generation();
  }

  [[nodiscard]] const std::vector<detail::Grant>& fenced_grants() const {
    if (!lease_) detail::reject("an empty Lock has no fence");
    if (!lease_->grants().front().claim->mode.fencing) {
      detail::reject("this Lock has no fence: acquire it with LockOptions::fencing");
    }
    return lease_->grants();
  }

  /// Leaves the Lock empty. `done` gets the result on a callback thread.
  template <class Done>
  void release_then(Done done) {
    auto then = [done = std::move(done)](detail::ReleaseCall& call) mutable {
      done(call.finish());
    };
    using AsyncCall = detail::AsyncCall<detail::ReleaseCall, decltype(then)>;
    auto errand = std::make_unique<AsyncCall>(std::move(then), core_, ours() ? lease_ : nullptr);
    errand->call.runtime().need_background();
    lease_.reset();
    core_.reset();
    AsyncCall::launch(std::move(errand));
  }

  void release_in_background() noexcept {
    if (!ours() || lease_->closed()) return;
    try {
      release_then([](ReleaseResult) {});
    } catch (const std::exception&) {
      release();
    }
  }

  std::shared_ptr<detail::ClientState> core_;
  detail::LeasePtr lease_;  // After core_: it must go first.
  unsigned generation_ = 0;
  bool asynchronous_ = false;
};

namespace detail {

/// The recipes' way into Lock.
struct LockAccess {
  static Lock acquire(const Client& client, AcquireRequest order, std::stop_token stop,
                      bool must_hold) {
    return Lock::acquire(client, std::move(order), std::move(stop), must_hold);
  }

  static Lock adopt(std::shared_ptr<ClientState> core, LeasePtr lease) {
    return {std::move(core), std::move(lease), true};
  }

  template <class Done>
  static void release_then(Lock lock, Done done) {
    lock.core_ ? lock.release_then(std::move(done))
               : static_cast<void>(done(ReleaseResult::not_held));
  }

  static const Claim& claim(const Lock& lock) { return *lock.lease_->grants().front().claim; }

  /// Ends the hold but leaves the key in the store until it expires.
  static void leave_to_expire(Lock lock) {
    if (lock.ours()) lock.core_->runtime().run([&lock] { lock.lease_->close(); });
  }
};

}  // namespace detail
}  // namespace latchkey
