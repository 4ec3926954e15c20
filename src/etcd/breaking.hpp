#pragma once

#include <string>
#include <string_view>

#include "etcd/gateway.hpp"

// Both take the holder that `inspect_lock` showed under `token`, and give false if it is no longer
// there.
namespace latchkey::detail::etcd {

/// Deletes its key.
void remove_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                   Done<bool> done);

/// Marks its key, which makes its checks and renewals fail. Then moves the key to a lease that
/// nobody keeps alive and that ends just after the holder's would have.
void mark_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                 Done<bool> done);

}  // namespace latchkey::detail::etcd
