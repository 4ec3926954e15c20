#pragma once

#include <string>

#include <latchkey/lock_info.hpp>

#include "redis/topology/router.hpp"

namespace latchkey::detail::redis {

/// Reads a lock, with a request for each page of its holders. Where the server refuses its side
/// keys, it reads the lock's own key and says in `LockInfo::unknown` why that is all.
void inspect_lock(Loop& loop, Router& router, const ClientOptions& options, const std::string& key,
                  Done<LockInfo> done);

}  // namespace latchkey::detail::redis
