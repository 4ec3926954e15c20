#include "torture/redis_faults.hpp"

#include <algorithm>
#include <thread>

namespace torture {
namespace {

/// The longest expiry that docs/protocol.md allows the key.
Millis limit_of(const std::string& key, Millis ttl) {
  if (key.find("}:queue:") != std::string::npos) return Millis{5000};
  if (key.find("}:age:") != std::string::npos) return 10 * std::max(ttl, kLongestTtl);
  return ttl;
}

/// Connections that are open go on working.
void while_refusing_connections(const Servers& servers, const std::function<void()>& action) {
  std::vector<support::RedisConnection> admins;
  for (const support::RedisServer& server : servers) admins.push_back(server.connect());
  const std::string usual = admins.front().call({"CONFIG", "GET", "maxclients"})[1].text;
  for (auto& admin : admins) admin.call({"CONFIG", "SET", "maxclients", "1"});
  action();
  for (auto& admin : admins) admin.call({"CONFIG", "SET", "maxclients", usual});
}

void refuse_connections(FaultContext& context, const Servers& servers) {
  // A new worker has yet to connect for renewals.
  context.workers.replace(context.victim);
  context.must_keep({{context.victim, kRenewedTtl}}, [&] {
    while_refusing_connections(servers, [&] { std::this_thread::sleep_for(kRenewedTtl); });
  });
}

}  // namespace

std::vector<Key> keys_of(const Servers& servers, Millis ttl) {
  std::vector<Key> found;
  for (const support::RedisServer& server : servers) {
    if (server.info("role") != "master") continue;
    for (const std::string& name : server.keys()) {
      if (name.ends_with("}:fence")) continue;
      const std::int64_t left = server.call({"PTTL", name}).integer;
      if (left == -2) continue;
      found.push_back(
          {name, left < 0 ? std::nullopt : std::optional{Millis{left}}, limit_of(name, ttl)});
    }
  }
  return found;
}

Faults server_faults(Servers& servers) {
  return {on_holder("freeze a server",
                    [&servers](FaultContext& context, std::size_t) {
                      support::RedisServer& server = servers[context.random.below(servers.size())];
                      server.freeze();
                      context.let_fault_last();
                      server.thaw();
                    }),
          on_holder("drop clients and scripts",
                    [&servers](FaultContext&, std::size_t) {
                      for (const support::RedisServer& server : servers) {
                        server.call({"SCRIPT", "FLUSH"});
                        drop_clients(server);
                      }
                    }),
          {"refuse new connections",
           [&servers](FaultContext& context) { refuse_connections(context, servers); }}};
}

void strike(support::RedisServer& primary, OldPrimary fate) {
  if (fate == OldPrimary::is_frozen) primary.freeze();
  if (fate == OldPrimary::is_killed) primary.kill();
}

void revive(support::RedisServer& primary, OldPrimary fate) {
  if (fate == OldPrimary::is_frozen) primary.thaw();
  if (fate == OldPrimary::is_killed) primary.restart();
}

// Earlier answers may come from an old primary, or from a Redlock's other nodes.
void outlast_grace(FaultContext& context) {
  constexpr Millis default_grace{1000};
  std::this_thread::sleep_for(default_grace);
  context.workers.wait_for_rivals();
}

void drop_clients(const support::RedisServer& server) {
  for (const char* type : {"normal", "pubsub"}) server.call({"CLIENT", "KILL", "TYPE", type});
}

void stall_replication(const support::RedisServer& primary) {
  primary.call({"ACL", "SETUSER", "default", "-psync", "-sync"});
  primary.call({"CLIENT", "KILL", "TYPE", "replica"});
}

void resume_replication(const support::RedisServer& primary) {
  primary.call({"ACL", "SETUSER", "default", "+@all"});
}

void harm_replica(FaultContext& context, support::RedisServer& replica,
                  const std::vector<std::size_t>& names) {
  const bool dies = context.random.one_in(2);
  context.must_keep(context.every_kind(kRenewedTtl, names), [&] {
    dies ? replica.kill() : replica.freeze();
    std::this_thread::sleep_for(kRenewedTtl);
    context.workers.wait_for_rivals();
  });
  context.workers.wait_for_write(names.front());
  dies ? replica.restart() : replica.thaw();
}

}  // namespace torture
