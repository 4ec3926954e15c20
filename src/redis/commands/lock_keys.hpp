#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "redis/commands/claim.hpp"
#include "redis/wire/command.hpp"

namespace latchkey::detail::redis {

/// Lists a script's keys, in the order that all of them take: lock, holders, queue, fence counter.
class LockKeys {
 public:
  /// `prefix` must outlive it.
  explicit LockKeys(std::string_view prefix) : prefix_{prefix} {}

  /// Valid until the next call, which reuses the memory.
  Command::Words of(const RedisClaim& claim, bool queue, bool counter) {
    std::size_t count = 0;
    const auto add = [&](std::string_view kind, std::string_view key) {
      set_side_key(side_keys_[count], prefix_, claim.slot, kind, key);
      views_[count + 1] = side_keys_[count];
      ++count;
    };
    views_[0] = claim.key;
    if (claim.grouped()) add("holders", claim.key);
    if (queue) add("queue", claim.key);
    if (counter) add("fence", {});
    return {views_.data(), count + 1};
  }

 private:
  std::string_view prefix_;
  std::array<std::string, 3> side_keys_;
  std::array<std::string_view, 4> views_;
};

}  // namespace latchkey::detail::redis
