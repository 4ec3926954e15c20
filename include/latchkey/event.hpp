#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <string>
#include <string_view>

namespace latchkey {

/// Something that happened to a lock or a client, for `ClientOptions::on_event`.
///
/// Every attempt ends in one of `acquired`, `busy` and `acquire_failed`. Every hold ends in one of
/// `released`, `lost` and `release_failed`.
struct Event {
  /// What happened. Grows at the end only.
  enum class Kind {
    acquired,        ///< A hold begins.
    busy,            ///< The lock was taken, the wait ran out, or it was cancelled.
    released,        ///< It was held until its release.
    acquire_failed,  ///< The call throws. This kind and those below it are warnings.
    lost,            ///< The lease ran out, or the store no longer has it.
    release_failed,  ///< The result is `unknown`; the release goes on in the background.
    renewal_failed,  ///< The first of a run of failures; it is retried until the lease ends.
    long_hold,       ///< Still held after `ClientOptions::long_hold`.
    /// Waiters poll: an ACL denies the channels, PUBLISH or the side keys, or a proxy passes no
    /// messages on. Once per client.
    polling,
    eviction_risk,   ///< The server's eviction policy can drop locks. Once per client.
    restart_grace,   ///< Calls wait, because the server has just started or been promoted.
    callback_threw,  ///< An exception left a completion callback, and was dropped.
    /// A mutex was unlocked on the wrong thread, or its thread exited or it was destroyed while it
    /// was locked; or a thread waits for a lock that it took itself.
    misuse,
    /// The server denies a command that a default protection needs. Locks work without that
    /// protection. Once per client for each cause.
    unprotected,
    replica_lagging,  ///< A replica has stopped confirming, and locks go on without it.
  };

  Kind kind = Kind::acquired;  ///< What happened.
  std::string name = {};       ///< The lock's name, as given; empty for a client's events.
  std::string message = {};    ///< For warnings: one printable line.
  std::chrono::nanoseconds waited = {};  ///< When an attempt ends: how long it took.
  std::chrono::nanoseconds held = {};    ///< When a hold ends, and for `long_hold`: its length.

  /// Whether it is worth logging: every kind but `acquired`, `busy` and `released`.
  [[nodiscard]] bool warning() const noexcept {
    return kind != Kind::acquired && kind != Kind::busy && kind != Kind::released;
  }
};

/// The enumerator's name, such as "acquire_failed".
std::string_view to_string(Event::Kind kind) noexcept;

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
