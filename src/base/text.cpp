#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include <latchkey/detail/base/text.hpp>

#include "base/encoding.hpp"

namespace latchkey::detail {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto point = first_code_point(text);
  if (!point || point->is_control()) return 0;
  const char32_t code = point->value;
  const bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return moves_text ? 0 : point->size;
}

/// Where `[user]:password@` would begin.
std::size_t start_of_login(std::string_view text, Begins begins) {
  constexpr auto none = std::string_view::npos;
  if (const std::size_t scheme = text.find("://"); scheme != none) return scheme + 3;
  if (text.starts_with(':')) return 0;
  if (begins == Begins::at_start) return none;
  // Prose has ": " and " @", as in Redis' "Error running script: @user_script:1".
  std::size_t colon = text.find(':');
  while (colon != none && text.substr(colon).starts_with(": ")) colon = text.find(':', colon + 1);
  for (std::size_t at = text.find('@', colon); at != none; at = text.find('@', at + 1)) {
    if (text[at - 1] != ' ') return colon;
  }
  return none;
}

}  // namespace

std::optional<std::int64_t> parse_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || text.starts_with('-')) return {};
  return number;
}

std::string lower_case(std::string_view text) {
  std::string out{text};
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool is_uuid(std::string_view text) {
  constexpr std::string_view form = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
  return std::equal(form.begin(), form.end(), text.begin(), text.end(), [](char want, char got) {
    if (want != 'x' && want != 'y') return got == want;
    return std::string_view{want == 'x' ? "0123456789abcdef" : "89ab"}.find(got) !=
           std::string_view::npos;
  });
}

std::string without_password(std::string text, Begins begins) {
  constexpr auto nowhere = std::string::npos;
  const std::string lower = lower_case(text);
  // Everything from here on goes, because a password may hold any separator.
  std::size_t rest = lower.find('=', lower.find("password"));
  for (const std::string_view mark :
       {"pass=", "passwd=", "pwd=", "secret=", "token=", "auth=", "private key-"}) {
    if (const std::size_t at = lower.find(mark); at != nowhere) {
      rest = std::min(rest, at + mark.size() - 1);
    }
  }
  const std::size_t from = start_of_login(text, begins);
  const std::size_t at = text.rfind('@');
  const bool has_login = at != nowhere && from < at;
  if (rest != nowhere && has_login && rest < at) {
    return text.substr(0, std::min(from, rest + 1)) + "***";
  }
  if (rest != nowhere) text.replace(rest + 1, nowhere, "***");
  if (has_login) text.replace(from, at - from, "***");
  return text;
}

std::string printable(std::string_view text, std::size_t limit) {
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    if (at >= limit) return out + "...";
    if (const std::size_t length = printable_length(text.substr(at)); length > 0) {
      if (text[at] == '\\') out += '\\';
      out += text.substr(at, length);
      at += length;
    } else {
      const auto [high, low] = hex_digits(static_cast<unsigned char>(text[at++]));
      out += {'\\', 'x', high, low};
    }
  }
  return out;
}

}  // namespace latchkey::detail
