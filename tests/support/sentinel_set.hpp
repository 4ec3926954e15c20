#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "support/replica_set.hpp"

namespace support {

struct SentinelOptions {
  std::size_t sentinels = 3;
  std::size_t replicas = 1;
  /// For the primary and the replicas. Its `tls` covers the sentinels too.
  RedisOptions redis = {};
  /// The password of the sentinels' default user, in letters and digits.
  std::string sentinel_password = {};
};

/// A primary and replicas, watched by sentinels that take a second of silence for a failure.
class SentinelSet {
 public:
  static constexpr const char* kService = "locks";

  explicit SentinelSet(SentinelOptions options = {});

  /// A redis+sentinel:// or rediss+sentinel:// URL that works as it is.
  std::string url() const;
  /// The sentinels' addresses, separated by commas.
  std::string addresses() const;

  RedisServer& sentinel(std::size_t index) { return sentinels_.at(index); }
  /// The first primary, then the first replicas.
  std::deque<RedisServer>& nodes() { return data_.nodes(); }

  /// Cuts a sentinel off from its peers' news, and keeps it from reconfiguring the nodes, as a
  /// partition would. Clients still reach it. All nodes must be running.
  void isolate(std::size_t index);
  /// Has that sentinel replace the primary that it knows, and asks no other. Returns the new
  /// primary as soon as the sentinel names it.
  RedisServer& fail_over_by(std::size_t index);

  // The members below ask every sentinel: dead ones are passed over, but none may be frozen.

  /// The node that the sentinels name. Waits until they agree.
  RedisServer& primary();
  /// Waits until the sentinels agree on a node other than `old`, as they do after it is killed.
  RedisServer& wait_for_new_primary(const RedisServer& old);
  /// Orders a failover and returns the new primary. For some seconds, the old one goes on claiming
  /// to be a primary too.
  RedisServer& fail_over();
  /// Ends every isolate(), and waits until the sentinels agree. All of them must be running.
  void rejoin();
  /// Waits until every other node is a replica, in step, that the sentinels would promote. All
  /// nodes must be running.
  void wait_until_settled();

 private:
  RedisServer* agreed_primary();

  SentinelOptions options_;
  ReplicaSet data_;
  std::deque<RedisServer> sentinels_;
};

}  // namespace support
