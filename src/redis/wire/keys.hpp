#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace latchkey::detail::redis {

using Slot = std::uint16_t;
inline constexpr Slot slot_count = 16384;

/// The key's Cluster hash slot.
Slot slot_of(std::string_view key);

/// `<prefix>latchkey:{N}:<kind>[:<key>]`, where N is the smallest number that hashes to `slot`.
std::string side_key(std::string_view prefix, Slot slot, std::string_view kind,
                     std::string_view key = {});
/// The same, into a string whose memory can be reused.
void set_side_key(std::string& out, std::string_view prefix, Slot slot, std::string_view kind,
                  std::string_view key = {});

/// The client's prefix, which is the key's first `own` bytes, and the longer ones that the key's
/// holders may be using. Whoever copies a key from `redis-cli` gives all of it as the name, but
/// side keys start with the holders' prefix.
std::vector<std::string_view> possible_prefixes(std::string_view key, std::size_t own);

}  // namespace latchkey::detail::redis
