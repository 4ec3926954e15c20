#pragma once

#include <string>
#include <string_view>

#include <latchkey/detail/base/text.hpp>
#include <latchkey/lock_info.hpp>

// A placeholder stands in for a holder whose lock was broken, until that holder lets go.
namespace latchkey::detail {

/// How a placeholder's token begins.
inline constexpr std::string_view placeholder_mark = "00000000-0000-4000-8000-";

/// The placeholder for the holder with this token. It depends on nothing else, so that the holder's
/// release can remove it.
inline LockInfo::Holder placeholder_for(std::string_view token) {
  // Another library's token may have any form. Its holder knows nothing of placeholders.
  const std::string uuid = is_uuid(token) ? std::string{token} : random_uuid();
  return {std::string{placeholder_mark} + uuid.substr(placeholder_mark.size()),
          "broken: " + printable(token)};
}

/// In etcd and ZooKeeper nothing can take a holder's place in the queue. A holder that is broken
/// keeps it, with a mark, and `inspect` shows this for it.
inline LockInfo::Holder marked_holder(std::string_view token) {
  return {std::string{placeholder_mark}.append(token), "broken: " + printable(token)};
}

/// The token that a holder had before it was marked.
inline std::string_view unmarked_token(std::string_view token) {
  return token.substr(token.starts_with(placeholder_mark) ? placeholder_mark.size() : 0);
}

}  // namespace latchkey::detail
