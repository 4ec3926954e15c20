#pragma once

#include <list>
#include <memory>
#include <string>

#include "etcd/leases.hpp"

namespace latchkey::detail::etcd {

/// A claim, and what it has in etcd.
struct Stake : Claim {
  explicit Stake(Claim claim) : Claim{std::move(claim)} {}

  std::string contender_key;
  Term term;
  Revision created = 0;   ///< Of the key; 0: it has none that we know of.
  Revision modified = 0;  ///< The key's last change that we know of.
  bool granted = false;
  /// A put went unanswered, and may land at any time. Only revoking the lease makes it harmless.
  bool put_in_doubt = false;
  /// The key may be, or may yet become, tied to another lease than `term`.
  bool move_in_doubt = false;

  struct Pending {
    Renewal renewal;
    Done<bool> done;
  };
  std::list<Pending> renewals;  ///< The first is under way.
};

inline Stake& stake_of(Claim& claim) {
  return static_cast<Stake&>(claim);
}

}  // namespace latchkey::detail::etcd
