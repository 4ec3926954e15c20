#pragma once

#include <latchkey/detail/runtime.hpp>

#include "redis/config.hpp"

namespace latchkey::detail::redis {

/// Makes back ends for one Redis, however it is deployed. Reads the TLS files, and throws if it
/// can't.
BackendFactory backend_factory(Config config);

}  // namespace latchkey::detail::redis
