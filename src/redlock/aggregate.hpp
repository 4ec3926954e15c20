#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "redlock/node.hpp"

// What the nodes say, put together for people.
namespace latchkey::detail::redlock {

/// Free if a majority of the nodes say so; otherwise the holder that most of them name, with the
/// time until its majority expires. The view of a node that has not answered is empty.
LockInfo majority_view(const std::vector<std::optional<LockInfo>>& views);

/// Gives `nodes`, `quorum`, and for each node from 1 up `node.<n>.address` and either
/// `node.<n>.error` or its own facts as `node.<n>.<name>`. Fails only if no node answers. Waits for
/// a silent one for `timeout`.
void describe_all(Loop& loop, std::deque<Node>& nodes, Duration timeout, Done<Facts> done);

}  // namespace latchkey::detail::redlock
