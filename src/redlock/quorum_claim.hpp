#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "redlock/quorum_node.hpp"

namespace latchkey::detail::redlock {

/// A claim, and its part on each node, in the order of the nodes.
struct QuorumClaim : Claim {
  enum class Stage { acquiring, busy, won };

  std::vector<NodeClaim> parts;
  Stage stage = Stage::acquiring;
  Time insist_until = never;  ///< The end of its retries after a split vote.
};
using QuorumClaimPtr = std::shared_ptr<QuorumClaim>;

inline NodeClaimPtr part_of(const QuorumClaimPtr& whole, std::size_t index) {
  return {whole, &whole->parts[index]};
}

inline QuorumClaimPtr quorum_claim(const ClaimPtr& claim) {
  return std::static_pointer_cast<QuorumClaim>(claim);
}

}  // namespace latchkey::detail::redlock
