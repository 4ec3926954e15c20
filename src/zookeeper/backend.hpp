#pragma once

#include <latchkey/detail/store/store.hpp>

#include "zookeeper/config.hpp"

namespace latchkey::detail::zookeeper {

StoreFactory store_factory(Config config);

}  // namespace latchkey::detail::zookeeper
