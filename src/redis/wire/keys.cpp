#include "redis/wire/keys.hpp"

#include <array>
#include <atomic>

#include <latchkey/detail/base/limits.hpp>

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
  // Each is one more than the number, or 0 until known. Any thread may fill them in: a child forked
  // during a static's initialisation would wait for it for ever.
  static constinit std::array<std::atomic<std::uint32_t>, slot_count> numbers{};
  if (numbers[slot] == 0) {
    constexpr std::uint32_t last_needed = 109757;
    for (std::uint32_t number = 0; number <= last_needed; ++number) {
      auto& entry = numbers[slot_of(std::to_string(number))];
      if (entry == 0) entry = number + 1;
    }
  }
  return numbers[slot] - 1;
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

void set_side_key(std::string& out, std::string_view prefix, Slot slot, std::string_view kind,
                  std::string_view key) {
  out.assign(prefix).append(side_key_mark).append(std::to_string(smallest_number_in(slot)));
  out.append("}:").append(kind);
  if (!key.empty()) out.append(":").append(key);
}

std::string side_key(std::string_view prefix, Slot slot, std::string_view kind,
                     std::string_view key) {
  std::string out;
  set_side_key(out, prefix, slot, kind, key);
  return out;
}

std::vector<std::string_view> possible_prefixes(std::string_view key, std::size_t own) {
  constexpr std::size_t max_prefixes = 7;
  std::vector<std::string_view> prefixes{key.substr(0, own)};
  const Slot slot = slot_of(key);
  for (std::size_t at = key.find_first_of(":/.-_|}", own);
       at < key.size() - 1 && at < own + 200 && prefixes.size() < max_prefixes;
       at = key.find_first_of(":/.-_|}", at + 1)) {
    const std::string_view prefix = key.substr(0, at + 1);
    if (slot_of(side_key(prefix, slot, {})) == slot) prefixes.push_back(prefix);
  }
  return prefixes;
}

}  // namespace latchkey::detail::redis
