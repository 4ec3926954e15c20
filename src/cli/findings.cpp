#include "cli/findings.hpp"

#include "url.hpp"

namespace latchkey::cli {
namespace {

using detail::Facts;
using Level = Finding::Level;

/// Empty if the server didn't give it.
std::string field(const Facts& facts, std::string_view name) {
  const auto found = facts.find(name);
  return found == facts.end() ? "" : detail::printable(found->second);
}

Finding untold(const std::string& topic, const std::string& name) {
  return {Level::warn, topic,
          "unknown: the server doesn't report " + name + "; ask whoever runs it"};
}

Finding judge_eviction(const Facts& info) {
  const std::string policy = field(info, "maxmemory_policy");
  if (policy.empty()) return untold("eviction", "maxmemory_policy");
  if (policy == "noeviction") {
    return {Level::ok, "eviction",
            "off: a full server refuses new locks, and never drops a held one"};
  }
  if (field(info, "maxmemory") == "0") {
    return {Level::ok, "eviction",
            "no memory limit, so no lock is dropped; with one, " + policy + " could drop locks"};
  }
  return {Level::fail, "eviction",
          "maxmemory-policy is " + policy +
              ": a full server can drop a held lock and let a second holder in; use noeviction"};
}

Finding judge_persistence(const Facts& info) {
  const std::string aof = field(info, "aof_enabled");
  if (aof.empty()) return untold("persistence", "aof_enabled");
  if (field(info, "aof_last_write_status") == "err" ||
      field(info, "rdb_last_bgsave_status") == "err") {
    return {
        Level::fail, "persistence",
        "the last write to disk failed: the server may refuse to take, renew and release locks"};
  }
  if (aof == "0") {
    return {Level::warn, "persistence",
            "no append-only file: a restart forgets held locks, and a second holder can start "
            "before the first is told; set appendonly yes, or keep the server down for one TTL"};
  }
  return {Level::ok, "persistence",
          "append-only file: locks survive a restart; unless appendfsync is always, a power cut "
          "can lose the newest"};
}

Finding judge_replication(const Facts& info) {
  const std::string role = field(info, "role");
  if (role.empty()) return untold("replication", "its role");
  if (role != "master") {
    return {Level::fail, "replication",
            "this is a replica, which grants no locks; name the primary"};
  }
  const std::string replicas = field(info, "connected_slaves");
  if (detail::parse_number(replicas).value_or(0) == 0) {
    return {
        Level::ok, "replication",
        "no replicas: no failover can lose a lock, and none is granted while the server is down"};
  }
  return {Level::warn, "replication",
          replicas + (replicas == "1" ? " replica" : " replicas") +
              ": a failover can lose a lock that was not copied yet, and let a second holder in; "
              "--replicas " +
              replicas + " waits for the copy"};
}

}  // namespace

std::vector<Finding> judge(Store::Kind /*kind*/, const Facts& facts) {
  return {judge_eviction(facts), judge_persistence(facts), judge_replication(facts)};
}

}  // namespace latchkey::cli
