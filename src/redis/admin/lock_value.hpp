#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <latchkey/detail/base/text.hpp>
#include <latchkey/lock_info.hpp>

// A lock is a plain string in Redis, so only its form tells it from data.
namespace latchkey::detail::redis {

inline LockInfo::Holder holder_in(std::string_view value) {
  const std::string_view token = value.substr(0, value.find(' '));
  return {std::string{token}, std::string{value.substr(std::min(token.size() + 1, value.size()))}};
}

inline std::string value_of(const LockInfo::Holder& holder) {
  return holder.owner.empty() ? holder.token : holder.token + ' ' + holder.owner;
}

/// A holder's or a group's value. Its first `token_size + 1` bytes are enough.
inline bool is_latchkey_value(std::string_view value) {
  if (value.starts_with("latchkey:shared ") || value.starts_with("latchkey:permits:")) return true;
  return is_uuid(value.substr(0, value.find(' ')));
}

/// What other libraries store: one random word, such as a UUID, hex or base64.
inline bool is_foreign_token(std::string_view value) {
  constexpr std::string_view alphabet =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/=_-:";
  return value.size() >= 16 && value.size() <= 128 &&
         value.find_first_not_of(alphabet) == std::string_view::npos;
}

}  // namespace latchkey::detail::redis
