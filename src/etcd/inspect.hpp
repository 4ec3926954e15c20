#pragma once

#include <string>
#include <string_view>

#include "etcd/gateway.hpp"

// A lock as others see it. etcd stores no latchkey token, so a holder is known by
// `<the end of its key>@<its create revision>`, which no other grant shares.
namespace latchkey::detail::etcd {

void inspect_lock(Gateway& gateway, const std::string& name, Done<LockInfo> done);

/// Deletes the holder that `inspect_lock` showed under `token`. False if it is no longer there.
void break_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                  Done<bool> done);

}  // namespace latchkey::detail::etcd
