#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "redlock/quorum_node.hpp"

// What the nodes say, put together for people.
namespace latchkey::detail::redlock {

/// Free if a majority of the nodes say so; otherwise the holder that most of them name, with the
/// time until its majority expires. The view of a node that has not answered is empty.
LockInfo majority_view(const std::vector<std::optional<LockInfo>>& views);

/// One report for each node, in their order. Waits for a silent one for `timeout`.
void describe_all(Loop& loop, std::deque<QuorumNode>& nodes, Duration timeout,
                  Done<NodeReports> done);

}  // namespace latchkey::detail::redlock
