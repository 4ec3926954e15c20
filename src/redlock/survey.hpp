#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "redlock/member.hpp"

// What the nodes say, put together for people.
namespace latchkey::detail::redlock {

/// Free if a majority of the nodes say so; otherwise the holder that most of them name, until it
/// has a majority no longer. A node that has not answered is empty, and at least one has.
LockInfo prevailing(const std::vector<std::optional<LockInfo>>& views);

/// Gives `nodes`, `quorum`, and for each node from 1 up `node.<n>.address` and either
/// `node.<n>.error` or its own facts as `node.<n>.<name>`. Fails only if no node answers. Waits for
/// a silent one for `patience`.
void describe_all(Loop& loop, std::deque<Member>& members, Duration patience, Done<Facts> done);

}  // namespace latchkey::detail::redlock
