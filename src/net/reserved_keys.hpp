#pragma once

#include <string_view>

#include <latchkey/detail/request.hpp>

// Stores keep keys of their own beside the users' keys. A mark that users can't write tells them
// apart.
namespace latchkey::detail {

inline constexpr std::string_view side_key_mark = "latchkey:{";

/// `what` is "key" or "prefix".
inline void reject_if_reserved(std::string_view what, std::string_view text) {
  if (text.find(side_key_mark) == std::string_view::npos) return;
  reject("the " + std::string{what} + ' ' + quote(text) +
         " contains \"latchkey:{\", which marks the library's own keys");
}

}  // namespace latchkey::detail
