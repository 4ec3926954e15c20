#pragma once

#include <array>
#include <deque>
#include <utility>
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

/// What becomes of a primary in a failover.
enum class OldPrimary { lives, is_frozen, is_killed };
inline constexpr std::array<std::pair<const char*, OldPrimary>, 3> kFailovers{
    {{"fail over from a live primary", OldPrimary::lives},
     {"fail over from a frozen primary", OldPrimary::is_frozen},
     {"fail over from a dead primary", OldPrimary::is_killed}}};
void strike(support::RedisServer& primary, OldPrimary fate);
void revive(support::RedisServer& primary, OldPrimary fate);
/// After a restart or a promotion: until the server has answered a rival of each long lease.
void outlast_grace(FaultContext& context);

void drop_clients(const support::RedisServer& server);
/// Stops the replicas from following, unnoticed by the primary's clients.
void stall_replication(const support::RedisServer& primary);
void resume_replication(const support::RedisServer& primary);
/// Freezes or kills the replica for longer than a lease, with no failover. Its primary, which has
/// `names`, must keep its locks and grant new ones. The replica may be out of step afterwards.
void harm_replica(FaultContext& context, support::RedisServer& replica,
                  const std::vector<std::size_t>& names = {0, 1, 2, 3});

}  // namespace torture
