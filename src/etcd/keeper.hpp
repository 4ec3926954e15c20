#pragma once

#include "etcd/stake.hpp"

namespace latchkey::detail::etcd {

/// Renews granted claims.
///
/// A keep-alive can only restart a lease at its full length. To last longer, or to stop at
/// `max_hold`, the key moves to another lease; that keeps its create revision, and so its place and
/// its fence. Every renewal reads or writes the key through the quorum, because a lease can outlive
/// its key, and a deposed leader still answers keep-alives.
class Keeper {
 public:
  Keeper(Loop& loop, Gateway& gateway, Leases& leases)
      : loop_{loop}, gateway_{gateway}, leases_{leases} {}

  /// As `Backend::renew`.
  void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done);

 private:
  struct Round {
    ClaimPtr claim;
    Millis ttl;
    Time began;
    Route route;

    [[nodiscard]] Stake& stake() const { return stake_of(*claim); }
    [[nodiscard]] bool covered() const {
      return ttl == Millis::zero() || stake().term.covers(ttl, began);
    }
  };

  void begin(const ClaimPtr& claim);
  void check(const Round& round, Done<bool> done);
  void move(const Round& round, Done<bool> done);
  void end(const ClaimPtr& claim, const Result<bool>& result);

  Loop& loop_;
  Gateway& gateway_;
  Leases& leases_;
};

}  // namespace latchkey::detail::etcd
