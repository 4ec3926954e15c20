#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <string_view>

#include <latchkey/detail/base/text.hpp>

namespace latchkey::detail {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto byte = [text](std::size_t at) -> unsigned {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U;
  };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7F ? 1 : 0;
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;

  const std::size_t length = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  unsigned code = byte(0) & (0x7FU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte(at) & 0x3FU);
  }
  constexpr std::array<unsigned, 5> lowest{0, 0, 0xA0, 0x800, 0x10000};  // 0x80-0x9F are controls.
  const bool invalid =
      code < lowest[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000);
  const bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return invalid || moves_text ? 0 : length;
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

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n\v\f";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

bool is_uuid(std::string_view text) {
  constexpr std::string_view form = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
  return std::equal(form.begin(), form.end(), text.begin(), text.end(), [](char want, char got) {
    if (want != 'x' && want != 'y') return got == want;
    return std::string_view{want == 'x' ? "0123456789abcdef" : "89ab"}.find(got) !=
           std::string_view::npos;
  });
}

std::string without_password(std::string text) {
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
  const std::size_t scheme = text.find("://");
  const std::size_t from = scheme != nowhere ? scheme + 3 : text.starts_with(':') ? 0 : nowhere;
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
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    if (at >= limit) return out + "...";
    if (const std::size_t length = printable_length(text.substr(at)); length > 0) {
      if (text[at] == '\\') out += '\\';
      out += text.substr(at, length);
      at += length;
    } else {
      const unsigned byte = static_cast<unsigned char>(text[at++]);
      out += {'\\', 'x', hex[byte >> 4U], hex[byte & 0x0FU]};
    }
  }
  return out;
}

}  // namespace latchkey::detail
