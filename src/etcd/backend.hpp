#pragma once

#include <latchkey/detail/store/store.hpp>

#include "etcd/config.hpp"

namespace latchkey::detail::etcd {

StoreFactory store_factory(Config config);

}  // namespace latchkey::detail::etcd
