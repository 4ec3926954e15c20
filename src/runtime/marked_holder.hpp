#pragma once

#include <string>
#include <string_view>

#include <latchkey/break_lock.hpp>

// In etcd and ZooKeeper nothing can take a holder's place in the queue. A holder that is broken
// keeps it, with a mark, and `inspect` shows it as its own placeholder.
namespace latchkey::detail {

inline LockInfo::Holder marked_holder(std::string_view token) {
  return {std::string{placeholder_mark}.append(token), "broken: " + printable(token)};
}

/// The token that a holder had before it was marked.
inline std::string_view unmarked_token(std::string_view token) {
  return token.substr(token.starts_with(placeholder_mark) ? placeholder_mark.size() : 0);
}

}  // namespace latchkey::detail
