#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <latchkey/client.hpp>
#include <latchkey/lock_info.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey {

/// Who holds `name`, for how much longer, and how many wait. Changes nothing.
LockInfo inspect(const Client& client, StringView name);

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
