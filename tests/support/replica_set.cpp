#include "support/replica_set.hpp"

#include <cstdlib>
#include <string>

namespace support {

ReplicaSet::ReplicaSet(std::size_t replicas, const RedisOptions& options) {
  nodes_.emplace_back(options);
  RedisOptions following = options;
  following.config += "\nreplicaof 127.0.0.1 " + std::to_string(primary().port());
  for (std::size_t i = 0; i < replicas; ++i) nodes_.emplace_back(following);
  for (std::size_t i = 0; i < replicas; ++i) wait_for_sync(primary(), replica(i));
}

void wait_for_sync(const RedisServer& primary, const RedisServer& replica) {
  const auto offset = [](const RedisServer& server) {
    return std::strtoll(server.info("master_repl_offset").c_str(), nullptr, 10);
  };
  wait_until("a replica to connect", [&] {
    return replica.info("master_link_status") == "up" &&
           primary.try_call({"INFO", "replication"})
               .contains("port=" + std::to_string(replica.port()) + ",state=online");
  });
  const auto written = offset(primary);
  wait_until("a replica to catch up", [&] { return offset(replica) >= written; });
}

}  // namespace support
