#include "redis/keys.hpp"

#include <array>

#include <latchkey/detail/order.hpp>

namespace latchkey::detail::redis {
namespace {

constexpr auto crc_table = [] {  // CRC-16/XMODEM
  std::array<std::uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc & 0x8000U) != 0 ? crc << 1U ^ 0x1021U : crc << 1U;
    table[byte] = static_cast<std::uint16_t>(crc);
  }
  return table;
}();

std::uint32_t smallest_number_in(Slot slot) {
  static const auto numbers = [] {
    constexpr std::uint32_t last_needed = 109757;
    std::array<std::uint32_t, slot_count> table{};
    for (std::uint32_t number = last_needed + 1; number-- > 0;) {
      table[slot_of(std::to_string(number))] = number;
    }
    return table;
  }();
  return numbers[slot];
}

}  // namespace

Slot slot_of(std::string_view key) {
  if (const std::size_t open = key.find('{'); open != std::string_view::npos) {
    const std::size_t close = key.find('}', open);
    if (close != std::string_view::npos && close > open + 1)
      key = key.substr(open + 1, close - open - 1);
  }
  unsigned crc = 0;
  for (const char byte : key) {
    crc = crc << 8U ^ crc_table[(crc >> 8U ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return static_cast<Slot>(crc % slot_count);
}

std::string side_key(std::string_view prefix, Slot slot, std::string_view kind,
                     std::string_view key) {
  std::string out;
  out.reserve(prefix.size() + kind.size() + key.size() + 20);
  out.append(prefix).append(side_key_mark).append(std::to_string(smallest_number_in(slot)));
  out.append("}:").append(kind);
  if (!key.empty()) out.append(":").append(key);
  return out;
}

}  // namespace latchkey::detail::redis
