#pragma once

#include <vector>

#include <latchkey/detail/runtime.hpp>

#include "redis/config.hpp"

namespace latchkey::detail::redlock {

/// Makes back ends that hold each key on a majority of `nodes`.
BackendFactory backend_factory(std::vector<redis::Config> nodes);

}  // namespace latchkey::detail::redlock
