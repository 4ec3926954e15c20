#pragma once

#include <string>

#include <latchkey/lock_info.hpp>
#include "etcd/gateway.hpp"

// A lock as others see it.
namespace latchkey::detail::etcd {

void inspect_lock(Gateway& gateway, const std::string& name, Done<LockInfo> done);

}  // namespace latchkey::detail::etcd
