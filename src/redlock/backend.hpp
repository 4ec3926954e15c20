#pragma once

#include <vector>

#include <latchkey/detail/store/store.hpp>

#include "redis/url/config.hpp"

namespace latchkey::detail::redlock {

/// Makes back ends that hold each key on a majority of `nodes`.
StoreFactory store_factory(std::vector<redis::Config> nodes);

}  // namespace latchkey::detail::redlock
