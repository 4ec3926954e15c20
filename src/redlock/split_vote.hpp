#pragma once

#include "redlock/quorum.hpp"
#include "redlock/quorum_claim.hpp"

// Callers that try at once may split the vote, and a free lock must not be busy for them all. So
// the one that has the first working node keeps it and asks again, while the rest undo their
// grants.
namespace latchkey::detail::redlock {

/// Whether the first node that has not failed in `votes` has granted the claim, or still may.
bool may_have_first_node(const QuorumClaim& whole, const QuorumVote& votes);

/// Reads who has each node. The Answer is `undecided` if the claim is to ask again, and busy if
/// another has a majority or the first node.
void settle_split(Quorum& quorum, const QuorumClaimPtr& whole, Duration grace,
                  const Done<Answer>& done);

}  // namespace latchkey::detail::redlock
