#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace latchkey {

/// A lock as the store saw it at one moment. For people and dashboards: it proves nothing about
/// now.
struct LockInfo {
  /// How a lock is held, or is waited for.
  enum class Kind {
    free,       ///< Nobody holds it.
    exclusive,  ///< Also another library's `SET NX` lock, whose value shows as the token.
    shared,     ///< By readers: `Resource::shared`.
    permits,    ///< As a semaphore: `Resource::permit`.
    foreign,    ///< The key is in use, but not as a lock that latchkey can read.
  };

  /// One hold: the writer's, a reader's or a permit.
  struct Holder {
    std::string token = {};                                   ///< Its `Lock::token()`.
    std::string owner = {};                                   ///< Its `LockOptions::owner`.
    std::optional<std::chrono::milliseconds> remaining = {};  ///< Empty: it never expires.
  };

  /// One place in the queue.
  struct Waiter {
    std::string token = {};                                ///< Identifies its attempt.
    std::string owner = {};                                ///< Its `LockOptions::owner`.
    Kind kind = Kind::exclusive;                           ///< What it waits for.
    std::optional<std::chrono::milliseconds> waited = {};  ///< Empty: the store doesn't say.
  };

  Kind kind = Kind::free;            ///< How it is held.
  std::vector<Holder> holders = {};  ///< At most 50,000, those that expire first.
  std::optional<std::chrono::milliseconds> remaining = {};  ///< Empty: free, or it never expires.
  std::size_t waiters = 0;       ///< The queue's length. Most waiters that poll are not in it.
  int permits = 0;               ///< For `Kind::permits`: the count of the last to enter.
  std::size_t holder_count = 0;  ///< Also counts those that `holders` leaves out.
  /// For how long it has been held. Empty if the store doesn't say; for an exclusive lock, Redis
  /// does once it has been renewed.
  std::optional<std::chrono::milliseconds> held = {};
  std::vector<Waiter> first_waiters = {};  ///< At most 32, in their order.
  /// False if the key is probably someone's data, such as a string that is no token or has no TTL.
  bool looks_like_lock = true;
  /// Why the waiters, readers and permit holders could not be read. Empty if they could.
  std::string unknown = {};
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
