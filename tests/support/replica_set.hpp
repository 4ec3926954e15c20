#pragma once

#include <cstddef>
#include <deque>

#include "support/redis_server.hpp"

namespace support {

/// A primary and its replicas, all in step when the constructor returns. The names stay with the
/// servers when their roles change.
class ReplicaSet {
 public:
  explicit ReplicaSet(std::size_t replicas = 1, const RedisOptions& options = {});

  RedisServer& primary() { return nodes_.front(); }
  RedisServer& replica(std::size_t index = 0) { return nodes_.at(index + 1); }
  /// The primary, then the replicas.
  std::deque<RedisServer>& nodes() { return nodes_; }

 private:
  std::deque<RedisServer> nodes_;
};

/// Waits until `replica` follows `primary`, counts for WAIT, and has everything written so far.
void wait_for_sync(const RedisServer& primary, const RedisServer& replica);

}  // namespace support
