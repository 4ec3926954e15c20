#pragma once

#include <cstddef>
#include <vector>

#include "etcd/claim_state.hpp"

namespace latchkey::detail::etcd {

/// Renews granted claims, in up to three steps: keep the lease alive, read the key, move the key.
///
/// A keep-alive can only restart a lease at its full length. To last longer, or to stop at
/// `max_hold`, the key moves to another lease; that keeps its create revision, and so its place and
/// its fence. Every renewal reads the key through the quorum, because a lease can outlive its key,
/// and a deposed leader still answers keep-alives.
///
/// Renewals of one claim may overlap, so that a silent one holds up no other. The danger is a move
/// that lands late and shortens what another renewal has promised. Two rules prevent it: a move is
/// sent only for more time than has been promised, and a keep-alive or a move promises nothing if
/// another move was sent while it was under way.
///
/// Routine checks that are due together share one request, which only compares revisions.
class Renewer {
 public:
  Renewer(Loop& loop, Gateway& gateway, LeasePool& leases)
      : loop_{loop}, gateway_{gateway}, leases_{leases} {}

  /// As `Backend::renew`.
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);

 private:
  /// One call of `renew`.
  struct RenewCall {
    ClaimPtr claim;
    Millis ttl;  ///< Zero: only check.
    Time began;
    SendOptions options;

    [[nodiscard]] ClaimState& state() const { return state_of(claim); }
    [[nodiscard]] bool covered() const {
      return ttl == Millis::zero() || state().lease.covers(ttl, began);
    }
  };

  struct Check {
    RenewCall call;
    Done<Renewed> done;
  };
  /// Both are well within what etcd takes in one transaction by default.
  static constexpr std::size_t max_checks_in_batch = 64;
  static constexpr std::size_t max_key_bytes_in_batch = std::size_t{256} * 1024;

  void check_soon(const RenewCall& call, Done<Renewed> done);
  void send_checks();
  void keep_alive(const RenewCall& call, Done<Renewed> done);
  void read_key(const RenewCall& call, Done<Renewed> done);
  void move_key(const RenewCall& call, const LeaseInfo& lease, Done<Renewed> done);

  Loop& loop_;
  Gateway& gateway_;
  LeasePool& leases_;
  std::vector<Check> checks_;  // For the next batch.
  std::size_t check_bytes_ = 0;
};

}  // namespace latchkey::detail::etcd
