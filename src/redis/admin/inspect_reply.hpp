#pragma once

#include <latchkey/lock_info.hpp>

#include "redis/wire/reply.hpp"

namespace latchkey::detail::redis {

/// The reply of the inspect script, with one page of holders. It takes any reply at all.
Result<LockInfo> inspected_in(Reply reply);

}  // namespace latchkey::detail::redis
