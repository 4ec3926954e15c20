#pragma once

#include <optional>

#include <latchkey/detail/base/system.hpp>

#include "net/url.hpp"

// The parameters with which other Redis clients tune their connections.
namespace latchkey::detail::redis {

/// Takes every timeout, and gives the one that `ClientOptions::timeout` is to be, if any. That also
/// covers connecting, so a limit on connecting alone can raise it but not lower it.
std::optional<Millis> take_timeout(Url& url);

/// It needs a unit, unless it is zero.
std::optional<Millis> take_restart_grace(Url& url);

/// Takes the settings of pools, retries, buffers and protocols, which mean nothing here. Throws for
/// one that latchkey can't honour and that matters.
void drop_tuning(Url& url);

}  // namespace latchkey::detail::redis
