#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <latchkey/client.hpp>
#include <latchkey/lock_info.hpp>
#include <latchkey/string_view.hpp>

// <latchkey/latchkey.hpp> leaves this header out, because `list` would be ambiguous in a program
// that has `using namespace` for both `std` and `latchkey`.
namespace latchkey {

/// A lock that `list` found.
struct ListedLock {
  std::string name = {};  ///< Without the client's prefix.
  LockInfo info = {};     ///< What `inspect` would say.
};

/// What one step of a listing found.
struct ListPage {
  std::vector<ListedLock> locks = {};  ///< Often none.
  std::uint64_t keys_examined = 0;     ///< Roughly, since the listing began. For showing progress.
};

/// The held locks under the client's prefix whose names match `pattern`, sorted by name. The
/// pattern is a glob, with `*`, `?`, `[a-z]` and `\`; an empty one matches every name.
///
/// It walks the store's keys in short steps, each of which has the client's timeout. So it is no
/// snapshot: a lock that is taken or released meanwhile may be missing. It leaves out data, and
/// locks that are not in latchkey's format.
[[nodiscard]] std::vector<ListedLock> list(const Client& client, StringView pattern = "*");

/// The same in bounded memory, and in no order; on rare occasions a lock comes twice. Calls
/// `on_page` on this thread after each step, until the end or until it returns false.
void list(const Client& client, StringView pattern, const std::function<bool(ListPage)>& on_page);

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
