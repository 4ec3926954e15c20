#pragma once

#include <algorithm>

#include <latchkey/detail/base/limits.hpp>

#include "redis/wire/server_status.hpp"

namespace latchkey::detail::redis {

/// One server's grace period, as in NFS: for a while after a client first reaches an incarnation,
/// holders reclaim their locks, and nobody else is granted one.
///
/// The server says how much of the grace has passed. That was true at some time between the
/// question and the answer, so grants count from the answer and reclaims from the question. Then no
/// client's reclaims overlap another's grants.
class RestartGrace {
 public:
  explicit RestartGrace(Duration length) : length_{length} {}

  /// If not, ask the server, and `learn`.
  [[nodiscard]] bool knows(Incarnation incarnation) const {
    return incarnation == incarnation_ || incarnation == 0 || length_ == Duration::zero();
  }

  void learn(Incarnation incarnation, Duration passed, Time asked, Time answered) {
    if (knows(incarnation)) return;
    incarnation_ = incarnation;
    passed = std::min(passed, length_);
    began_ = asked - passed;
    grants_from_ = answered - passed + length_;
  }

  /// Its grace has passed, or it can't say: it grants at once, and nothing is reclaimed.
  void note_over(Incarnation incarnation) {
    if (knows(incarnation)) return;
    incarnation_ = incarnation;
    began_ = long_ago;
    grants_from_ = {};
  }

  [[nodiscard]] Time grants_from() const { return grants_from_; }

  /// Whether a lock that another incarnation granted may be reclaimed. It must be true both when
  /// the request leaves and when it is answered.
  [[nodiscard]] bool may_reclaim(Incarnation granted_by, Time now) const {
    return granted_by != 0 && granted_by != incarnation_ && now + drift(length_) < began_ + length_;
  }

  /// Whether a token with `grace_mark` must be left over from before the grace. Other clients'
  /// grace may be shorter than ours, but those that mark their tokens wait at least the default.
  [[nodiscard]] bool marked_tokens_are_stale(Time now) const {
    return now < began_ + default_restart_grace - drift(default_restart_grace);
  }

 private:
  static constexpr Time long_ago = Time{} - forever;

  Duration length_;
  Incarnation incarnation_ = 0;
  Time began_ = long_ago;
  Time grants_from_{};
};

}  // namespace latchkey::detail::redis
