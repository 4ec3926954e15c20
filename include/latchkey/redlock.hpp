#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string>
#include <vector>

#include <latchkey/client.hpp>
#include <latchkey/options.hpp>

namespace latchkey::redlock {

/// A Client whose locks are held on a majority of independent Redis servers, one for each URL.
/// Link `latchkey::redlock`. Does no network I/O.
///
/// - It has exclusive locks on one name, and their waiters poll in no order. Fencing, `replicas`,
///   shared locks, permits and several names throw `unsupported`.
/// - A minority of the nodes may be dead or frozen. Without a majority, calls throw `unavailable`.
/// - A make-believe quorum is `invalid_argument`. Fewer than three URLs, one address given twice,
///   and a URL with several hosts or Sentinel are refused here. One server under two addresses, a
///   replica and a Cluster's node are refused by `ping`, `inspect` and every acquisition.
/// - A node counts only if it answers INFO, which says who it is.
[[nodiscard]] Client connect(std::vector<std::string> urls, ClientOptions options = {});

}  // namespace latchkey::redlock

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
