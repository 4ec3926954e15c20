#pragma once

#include <latchkey/detail/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string>
#include <string_view>

#include <latchkey/client.hpp>
#include <latchkey/detail/string_view.hpp>
#include <latchkey/lock_info.hpp>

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
bool break_lock(const Client& client, detail::StringView name, detail::StringView token,
                BreakOptions options = {});

namespace detail {

/// How the token of a placeholder begins. One stands in for a broken holder until that lets go.
inline constexpr std::string_view placeholder_mark = "00000000-0000-4000-8000-";

/// What stands in for the holder with this token. It depends on nothing else, so that the holder's
/// release can remove it.
LockInfo::Holder placeholder_for(std::string_view token);

/// As `break_lock`, for a whole key, which may be a recipe's side key.
bool break_key(ClientState& client, const std::string& key, std::string_view token,
               BreakOptions options);

}  // namespace detail
}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
