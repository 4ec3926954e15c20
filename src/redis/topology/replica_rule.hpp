#pragma once

#include <algorithm>
#include <limits>
#include <utility>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail::redis {

/// How many of one primary's replicas must confirm a lock that names no number, and when the lock
/// may go on with fewer.
///
/// Any replica may be promoted, so all must confirm. If one doesn't, either it is sick, or the
/// primary is cut off and about to be replaced. The primary can't tell which. So the lock goes on
/// only if those who would replace the primary still name it, when asked after the shortfall began.
class ReplicaRule {
 public:
  /// How long a grant or a renewal waits for replicas. `time` is its TTL, or twice what it can
  /// spare.
  static Duration patience(Duration timeout, Duration time) {
    return std::min<Duration>(std::min(timeout, time) / 4, Millis{1000});
  }

  /// How old the answers that vouch for the primary may be. A client that has moved to a new
  /// primary leaves its key on the old one to expire, so the others must hear well before then.
  static Duration longest_vouch(Duration ttl) { return std::min<Duration>(ttl / 4, Millis{1000}); }

  /// How many to wait for, of those that the primary has heard from lately.
  [[nodiscard]] int wanted(int responsive, Time now) const {
    return now < limited_until_ ? std::min(responsive, limit_) : responsive;
  }

  /// Notes how many have confirmed a write, of the `online` ones. True if that is fewer than
  /// before.
  bool note_confirmed(int count, int online, Time now) {
    const int before = std::exchange(confirmed_, count);
    if (before == unknown || count < before) shortfall_since_ = now;
    return count < (before == unknown ? online : before);
  }

  /// Whether any replica confirmed the last write.
  [[nodiscard]] bool had_replicas() const { return confirmed_ != unknown && confirmed_ > 0; }

  /// After a shortfall: the earliest time at which those who vouch may have been asked. `renewed`
  /// is when a renewal was written, if it is one. A replica that is back unnoticed has the lock,
  /// but has that renewal only if it came before any partition.
  [[nodiscard]] Time vouch_since(Duration ttl, Time now, Time renewed = {}) const {
    return std::max({shortfall_since_, now - longest_vouch(ttl), renewed});
  }

  /// Waits for no more than `count` for a while, so that a sick replica delays few locks.
  void limit_to(int count, Time now) {
    limit_ = count;
    limited_until_ = now + Millis{5000};
  }

 private:
  static constexpr int unknown = std::numeric_limits<int>::max();

  int confirmed_ = unknown;
  Time shortfall_since_{};
  int limit_ = 0;
  Time limited_until_{};
};

}  // namespace latchkey::detail::redis
