#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <optional>
#include <string_view>

// Hexadecimal and UTF-8.
namespace latchkey::detail {

enum class LetterCase { lower, upper };

/// A byte's two hexadecimal digits.
constexpr std::array<char, 2> hex_digits(unsigned char byte,
                                         LetterCase letters = LetterCase::lower) {
  const std::string_view digits =
      letters == LetterCase::lower ? "0123456789abcdef" : "0123456789ABCDEF";
  return {digits[byte / 16U], digits[byte % 16U]};
}

/// The byte for the two hexadecimal digits, of either case, that start `text`.
inline std::optional<char> hex_byte(std::string_view text) {
  if (text.size() < 2) return std::nullopt;
  unsigned char byte = 0;
  const char* const end = text.data() + 2;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it.
  if (std::from_chars(text.data(), end, byte, 16).ptr != end) return std::nullopt;
  return static_cast<char>(byte);
}

struct CodePoint {
  char32_t value = 0;
  std::size_t size = 0;  ///< In bytes of UTF-8.

  [[nodiscard]] bool is_control() const { return value < 0x20 || (value >= 0x7F && value < 0xA0); }
};

/// The one that starts `text`. None if `text` is empty, or doesn't start with valid UTF-8.
inline std::optional<CodePoint> first_code_point(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto byte = [text](std::size_t at) -> unsigned {
    return static_cast<unsigned char>(text[at]);
  };
  if (byte(0) < 0x80) return CodePoint{byte(0), 1};
  const std::size_t size = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < size) return std::nullopt;

  char32_t value = byte(0) & (0x7FU >> size);
  for (std::size_t at = 1; at < size; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) return std::nullopt;
    value = value << 6U | (byte(at) & 0x3FU);
  }
  const bool overlong = (size == 3 && value < 0x800) || (size == 4 && value < 0x10000);
  const bool surrogate = value >= 0xD800 && value < 0xE000;
  if (overlong || surrogate || value > 0x10FFFF) return std::nullopt;
  return CodePoint{value, size};
}

}  // namespace latchkey::detail
