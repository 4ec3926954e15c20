#pragma once

#include <string>
#include <string_view>

#include "etcd/gateway.hpp"

// A lock as others see it. etcd stores no latchkey token, so a holder is known by
// `<the end of its key>@<its create revision>`, which no other grant shares.
namespace latchkey::detail::etcd {

void inspect_lock(Gateway& gateway, const std::string& name, Done<LockInfo> done);

/// The request that deletes the holder which `inspect_lock` showed under `token`; none if that is
/// not such a token.
std::optional<Request> removal_of(const std::string& name, std::string_view token);

}  // namespace latchkey::detail::etcd
