#pragma once

#include <exception>
#include <memory>
#include <stop_token>
#include <string_view>
#include <utility>

#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// The recipes' way into Lock.
struct LockAccess {
  static Lock acquire(const Client& client, AcquireArguments arguments, std::stop_token stop,
                      bool must_hold) {
    return Lock::acquire(client, std::move(arguments), std::move(stop), must_hold);
  }

  static Lock from_async(std::shared_ptr<ClientState> state, LeasePtr lease) {
    return {std::move(state), std::move(lease), true};
  }

  template <class Done>
  static void async_release(Lock lock, Done done) {
    if (!lock.lease_) return static_cast<void>(done(ReleaseResult::not_held));
    lock.client_->async_release(lock.ours() ? lock.lease_ : nullptr,
                                ReleaseHandler::from(std::move(done)));
    lock.lease_.reset();
  }

  template <class Done>
  static void async_extend(Lock& lock, Millis ttl, Done done) {
    if (!lock.lease_) return static_cast<void>(done(std::exception_ptr{}, false));
    lock.client_->async_extend(lock.ours() ? lock.lease_ : nullptr, ttl,
                               ExtendHandler::from(std::move(done)));
  }

  static const Claim& claim(const Lock& lock) { return claim_of(*lock.lease_); }

  // For a recipe that holds a Lock on its user's behalf. Only `note_asked` counts as the user's
  // having heard of a loss.
  static void note_asked(const Lock& lock) noexcept { lock.note_asked(); }
  static std::stop_token watch(const Lock& lock) { return lock.watch(); }
  static bool was_lost(const Lock& lock) { return lock.lease_ && detail::was_lost(*lock.lease_); }
  static ReleaseResult release(const Lock& lock) noexcept {
    return lock.ours() ? lock.client_->release(lock.lease_) : ReleaseResult::not_held;
  }

  static void release_in_background(const Lock& lock) noexcept {
    if (lock.ours()) lock.client_->release_in_background(lock.lease_);
  }

  static void abandon(const Lock& lock, std::string_view why) noexcept {
    if (lock.ours()) lock.client_->abandon(*lock.lease_, why);
  }

  /// Ends the hold but leaves the key in the store until it expires, or the result is passed to
  /// `ClientState::remove_marker`.
  static LeasePtr leave_to_expire(Lock lock) {
    if (!lock.ours()) return nullptr;
    lock.client_->leave_to_expire(*lock.lease_);
    return std::move(lock.lease_);
  }
};

}  // namespace latchkey::detail
