#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <latchkey/detail/base/text.hpp>

// A name, a prefix or an owner may hold a password, as when two arguments are swapped. Messages of
// the C API and the program show `***` for it.
namespace latchkey::detail {

/// `message` with `without_password(given)` wherever it shows `given`, whole or cut short.
inline std::string hide_password(std::string message, std::string_view given) {
  const std::string shown = printable(given, given.size());
  const std::string safe = printable(without_password(std::string{given}), given.size() + 3);
  if (safe == shown) return message;
  const auto shared_with = [&shown](std::string_view other) {
    const auto end = std::mismatch(shown.begin(), shown.end(), other.begin(), other.end()).first;
    return static_cast<std::size_t>(end - shown.begin());
  };
  const std::size_t harmless = shared_with(safe);
  for (std::size_t at = 0; at < message.size(); ++at) {
    const std::size_t size = shared_with(std::string_view{message}.substr(at));
    const bool whole = size == shown.size();
    // The dots that mark a cut may also match the text.
    const bool cut = size > harmless &&
                     message.find("...", at + std::max<std::size_t>(size, 3) - 3) <= at + size;
    if (!whole && !cut) continue;
    const std::string stand_in = whole ? safe : safe.substr(0, harmless) + "***";
    message.replace(at, size, stand_in);
    at += stand_in.size() - 1;
  }
  return message;
}

}  // namespace latchkey::detail
