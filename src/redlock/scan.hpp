#pragma once

#include <deque>
#include <memory>

#include "store/scan.hpp"

#include "redlock/quorum_node.hpp"

namespace latchkey::detail::redlock {

/// Walks the nodes in turn, and passes over one that fails or is silent for `timeout`. It ends once
/// it has walked so many that every majority includes one of them.
std::shared_ptr<Scan> make_scan(Loop& loop, std::deque<QuorumNode>& nodes, Duration timeout,
                                KeyFilter filter);

}  // namespace latchkey::detail::redlock
