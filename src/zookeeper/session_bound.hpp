#pragma once

#include <algorithm>
#include <deque>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail::zookeeper {

/// Until when the ensemble is sure to keep a session with the timeout T.
///
/// Only the leader expires sessions. A server that is cut off goes on answering pings and reads, so
/// only a write proves that it still reaches the leader. And a follower reports its clients'
/// activity only every half tick, so a write doesn't prove that the leader has heard of *it*. It
/// does for a request on the same connection that was answered T/3 before the write left, since T
/// is at least two ticks; and for the connect request, which the leader handles itself.
class SessionBound {
 public:
  /// The session lasts at least until then, by the server's clock.
  [[nodiscard]] Time expiry() const { return expiry_; }
  /// `expiry`, less what that clock may gain on ours.
  [[nodiscard]] Time end() const { return expiry_ - drift(timeout_); }
  [[nodiscard]] Duration timeout() const { return timeout_; }
  /// With a heartbeat every T/6, `end` stays a little more than this ahead.
  [[nodiscard]] Duration max_margin() const { return timeout_ / 5 * 2; }

  void on_connected(Time sent, Duration timeout) {
    // Servers may differ in what they grant, and a new leader goes by the first.
    if (timeout < timeout_) expiry_ = std::min(expiry_, sent + timeout);
    timeout_ = std::min(timeout_, timeout);
    reported_ = sent;
    recent_.clear();
  }

  void on_answer(Time sent, Time now, bool from_quorum) {
    for (; !recent_.empty() && is_reported(recent_.front(), sent); recent_.pop_front()) {
      reported_ = recent_.front().sent;
    }
    if (from_quorum) expiry_ = std::max(expiry_, reported_ + timeout_);
    if (recent_.empty() || sent >= recent_.back().sent + timeout_ / 24) {
      recent_.push_back({sent, now});
    }
  }

  /// Whether a write that left now would prove too little, as after a pause of this process. A new
  /// connection proves more.
  [[nodiscard]] bool stale(Time now) const {
    Time reported = reported_;
    for (const Exchange& each : recent_) {
      if (is_reported(each, now)) reported = each.sent;
    }
    return reported + timeout_ < now + timeout_ / 3;
  }

 private:
  struct Exchange {
    Time sent;
    Time answered;
  };

  [[nodiscard]] bool is_reported(const Exchange& exchange, Time by) const {
    return exchange.answered + timeout_ / 3 <= by;
  }

  Duration timeout_ = forever;
  Time expiry_{};
  Time reported_{};              // When the newest request left that a write would vouch for.
  std::deque<Exchange> recent_;  // A sample of those since.
};

}  // namespace latchkey::detail::zookeeper
