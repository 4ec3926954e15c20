#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "etcd/lease_pool.hpp"

namespace latchkey::detail::etcd {

/// A claim, and what it has in etcd.
struct ClaimState : Claim {
  explicit ClaimState(Claim claim) : Claim{std::move(claim)} {}

  ClusterId cluster = 0;  ///< Where its key is.
  std::string contender_key;
  LeaseInfo lease;
  Revision created = 0;   ///< Of the key; 0: it has none that we know of.
  Revision modified = 0;  ///< The key's last change that we know of.
  bool granted = false;
  /// A put went unanswered, and may land at any time. Only revoking the lease makes it harmless.
  bool put_in_doubt = false;
  /// The create revision of a key ahead in the queue that a full read has shown to have a lease.
  Revision leased_predecessor = 0;

  /// A move is a request that attaches the key to another lease: see Renewer.
  std::uint64_t moves_sent = 0;
  /// The key may be, or may yet become, attached to another lease than `lease`.
  bool move_in_doubt = false;
  std::size_t renewals_in_flight = 0;
};

inline ClaimState& state_of(const ClaimPtr& claim) {
  return static_cast<ClaimState&>(*claim);
}

}  // namespace latchkey::detail::etcd
