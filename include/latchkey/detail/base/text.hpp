#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// `text` made safe for a log or a terminal: control characters and bytes that are not UTF-8 become
/// \xNN, a backslash is doubled, and anything past `limit` bytes becomes "...".
std::string printable(std::string_view text, std::size_t limit = 200);

/// A whole string of decimal digits.
std::optional<std::int64_t> parse_number(std::string_view text);

/// Only ASCII letters change.
std::string lower_case(std::string_view text);

/// Without the `blanks` at either end.
std::string_view trimmed(std::string_view text, std::string_view blanks = " \t\r\n\v\f");

/// Whether it is a version 4 UUID in lower case, as every token is.
bool is_uuid(std::string_view text);

/// Where a URL or a connection string could begin within a text.
enum class Begins {
  at_start,  ///< The text is something that a user gave.
  anywhere,  ///< It has a key inside, as a path or a server's error may. Any `:...@` is a login.
};

/// `text` with `***` for the secret, if it is a URL, a connection string or a PEM block with one.
std::string without_password(std::string text, Begins begins = Begins::at_start);

/// The way for any text to get into a message. Any may hold a password, as when two arguments are
/// swapped.
inline std::string quote(std::string_view text, Begins begins = Begins::at_start) {
  return std::string{'"'}
      .append(printable(without_password(std::string{text}, begins)))
      .append(1, '"');
}

inline std::string in_millis(Duration duration) {
  return std::to_string(std::chrono::ceil<Millis>(duration).count()) + " ms";
}

}  // namespace latchkey::detail
