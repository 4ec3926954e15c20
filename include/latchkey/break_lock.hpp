#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <latchkey/client.hpp>
#include <latchkey/lock_info.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey {

/// Options for `break_lock`.
struct BreakOptions {
  /// Keep others out until the old holder lets go or its lease runs out, so that nobody overlaps a
  /// holder that is still running. False frees the lock at once, for a holder that is known to be
  /// dead.
  bool keep_out = true;
  /// Go on even if the key doesn't look like a lock: see `LockInfo::looks_like_lock`.
  bool force = false;
};

/// Takes a lock from the holder that `inspect` shows under `token`. Other readers and permit
/// holders stay. False: no holder has that token, and nothing was changed.
///
/// The old holder hears of it within a second. Throws `refused` if the key doesn't look like a
/// lock.
bool break_lock(const Client& client, StringView name, StringView token, BreakOptions options = {});

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
