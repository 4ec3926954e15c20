#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace latchkey {

/// A lock as the store saw it at one moment. For people and dashboards: it proves nothing about
/// now.
struct LockInfo {
  enum class Kind {
    free,
    exclusive,  ///< Also another library's `SET NX` lock, whose value shows as the token.
    shared,
    permits,
    foreign,  ///< The key is in use, but not as a lock that latchkey can read.
  };

  struct Holder {
    std::string token = {};
    std::string owner = {};
    std::optional<std::chrono::milliseconds> remaining = {};  ///< Empty: it never expires.
  };

  Kind kind = Kind::free;
  std::vector<Holder> holders = {};  ///< At most 50,000, those that expire first.
  std::optional<std::chrono::milliseconds> remaining = {};  ///< Empty: free, or it never expires.
  std::size_t waiters = 0;  ///< The queue's length. Clients that poll are not in it.
  int permits = 0;          ///< For `Kind::permits`: how many may hold at once.
};

}  // namespace latchkey
