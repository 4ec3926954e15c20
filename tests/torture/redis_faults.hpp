#pragma once

#include <deque>
#include <vector>

#include "support/redis_server.hpp"
#include "torture/faults.hpp"

// What the stores on Redis share.
namespace torture {

using Servers = std::deque<support::RedisServer>;

/// Every key on the running primaries that has to expire.
std::vector<Key> keys_of(const Servers& servers, Millis ttl);

/// Faults that need no proxy, which clients that discover their servers would go around. All the
/// servers must be running, and outlive the faults.
Faults server_faults(Servers& servers);

void drop_clients(const support::RedisServer& server);
/// Stops the replicas from following, unnoticed by the primary's clients.
void stall_replication(const support::RedisServer& primary);
/// Unparks the victim, and waits until its LongLease has left the servers.
void end_long_lease(FaultContext& context, const Servers& servers);

}  // namespace torture
