#include "transfers/handoff.hpp"

#include <algorithm>
#include <cstdint>

#include <latchkey/detail/base/limits.hpp>

#include "base/encoding.hpp"

namespace latchkey::detail {
namespace {

constexpr std::string_view handoff_format = "lk1.";

std::string hex_of(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) {
    for (const char digit : hex_digits(static_cast<unsigned char>(byte))) hex += digit;
  }
  return hex;
}

/// Doesn't report bad digits: `Handoff::parse` finds them when it encodes the result again.
std::string bytes_of(std::string_view hex) {
  std::string bytes;
  for (; const auto byte = hex_byte(hex); hex.remove_prefix(2)) bytes += *byte;
  return bytes;
}

/// FNV-1a, with 32 bits. It is against accidents: anyone can compute it.
std::string checksum_of(std::string_view text) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  std::string bytes;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(hash >> shift);
  return hex_of(bytes);
}

/// Removes a field and its dot from the front.
std::string_view take_field(std::string_view& rest) {
  const std::string_view field = rest.substr(0, rest.find('.'));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

}  // namespace

std::string Handoff::text() const {
  const std::string body =
      std::string{handoff_format} + hex_of(prefix) + '.' + hex_of(name) + '.' + token;
  return body + '.' + checksum_of(body);
}

// No message repeats the text, which may be a secret that was pasted in the wrong place.
Handoff Handoff::parse(std::string_view text) {
  if (text.size() > 5 * max_name_size) reject("this is not a handoff: it is longer than any");
  const std::string clean = lower_case(trimmed(text, " \t\r\n"));
  if (clean.empty()) reject("the handoff is empty");
  if (!clean.starts_with(handoff_format)) {
    reject("this is not a handoff that this version can read: one begins with \"lk1.\"");
  }
  std::string_view rest = std::string_view{clean}.substr(handoff_format.size());
  Handoff handoff{bytes_of(take_field(rest)), bytes_of(take_field(rest)),
                  std::string{take_field(rest)}};
  if (handoff.token.size() != token_size || handoff.text() != clean) {
    reject("the handoff is damaged: it was cut short or changed on its way");
  }
  return handoff;
}

}  // namespace latchkey::detail
