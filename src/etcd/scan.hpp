#pragma once

#include <memory>

#include "store/scan.hpp"

#include "etcd/gateway.hpp"

namespace latchkey::detail::etcd {

/// Walks the keys under the filter's prefix in order, and gives the names that have contenders.
std::shared_ptr<Scan> make_scan(Gateway& gateway, KeyFilter filter);

}  // namespace latchkey::detail::etcd
