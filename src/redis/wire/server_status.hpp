#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "redis/wire/reply.hpp"

namespace latchkey::detail::redis {

/// One run of a server as a primary. A restart or a promotion starts another, which may lack locks
/// that the last one granted. Zero: unknown.
using Incarnation = std::uint64_t;

/// What INFO says about the dangers to a lock: restarts, replicas and eviction.
struct ServerStatus {
  /// Why the server doesn't say. Empty if it does.
  std::string withheld;
  std::string incarnation_name;  ///< The same for every client.
  Incarnation incarnation = 0;
  bool started_empty = false;  ///< So it has no key from an earlier incarnation.
  int online_replicas = 0;
  int responsive_replicas = 0;  ///< Online, and heard from in the last two seconds.
  std::string eviction_policy;  ///< Empty unless it can evict.
  bool evicting = false;        ///< It is nearly full, or has just evicted a key.
  std::int64_t evicted_keys = 0;
  Time read_at = Time::min();

  void read(const Facts& info, Time now);
};

/// The server's record of its restart grace, as grace.lua gives it.
struct GraceRecord {
  std::string incarnation_name;
  Millis passed{};

  static std::optional<GraceRecord> in(Reply reply);
};

}  // namespace latchkey::detail::redis
