#include <algorithm>

#include "admin/admin.hpp"
#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/findings.hpp"
#include "cli/supervisor.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;
using admin::NodeReport;
using admin::NodeReports;
using Level = Finding::Level;
using Role = NodeReport::Role;

Finding untold(const std::string& topic, const std::string& name) {
  return {Level::warn, topic,
          "unknown: the server doesn't report " + name + "; ask whoever runs it"};
}

Finding judge_eviction(const NodeReport& node, const Settings& settings) {
  const std::string policy = fact(node, "maxmemory_policy");
  if (policy.empty()) return untold("eviction", "maxmemory_policy");
  if (policy == "noeviction") {
    return {Level::ok, "eviction",
            "off: a full server refuses new locks, and never drops a held one"};
  }
  if (fact(node, "maxmemory") == "0") {
    return {Level::ok, "eviction",
            "no memory limit, so no lock is dropped; with one, " + policy + " could drop locks"};
  }
  if (fact(node, "maxmemory").empty()) return untold("eviction", "maxmemory");
  const bool full = node.evicting;
  const std::string state =
      "maxmemory-policy is " + policy +
      (full ? ", and it is at least 90% full" : ", and it has room") +
      (numeric_fact(node, "evicted_keys") > 0 ? "; it has evicted keys before" : "");
  const char* effect =
      settings.allow_eviction
          ? "with allow_eviction a full server grants locks, and can drop one and let a second "
            "holder in"
      : full ? "new locks are refused, and a held one can be dropped"
             : "locks work, but are refused once it is 90% full or evicts";
  return {full ? Level::fail : Level::warn, "eviction",
          state + ": " + effect + "; use noeviction, or a server of their own for locks"};
}

Finding judge_persistence(const NodeReport& node, const Settings& settings) {
  const std::string aof = fact(node, "aof_enabled");
  if (aof.empty()) return untold("persistence", "aof_enabled");
  if (fact(node, "aof_last_write_status") == "err" ||
      fact(node, "rdb_last_bgsave_status") == "err") {
    return {
        Level::fail, "persistence",
        "the last write to disk failed: the server may refuse to take, renew and release locks"};
  }
  if (aof == "0" && settings.restart_grace > 0ms) {
    return {Level::warn, "persistence",
            "no append-only file: after a restart, holders take their locks back within " +
                format_duration(settings.restart_grace) +
                ", but handoffs and the periods of jobs that have exited are forgotten; set "
                "appendonly yes to keep those"};
  }
  if (aof == "0") {
    return {Level::warn, "persistence",
            "no append-only file and no restart grace: a restart forgets held locks, and a second "
            "holder can start "
            "before the first is told; set appendonly yes, or leave the grace on"};
  }
  return {Level::ok, "persistence",
          "append-only file: locks survive a restart; unless appendfsync is always, a power cut "
          "can lose the newest"};
}

/// `replicas` is how many are attached to this primary.
Finding judge_confirmation(const NodeReport& node, std::int64_t replicas,
                           const Settings& settings) {
  const std::string count = counted(replicas, "replica");
  if (settings.wait_denied) {
    return {Level::warn, "replication",
            count + ", but WAIT is denied, so none confirms a lock, and a failover can lose one"};
  }
  const int online = node.online_replicas;
  const std::string advice = "; if you set a number, make it --replicas " +
                             std::to_string(replicas) +
                             ", since any replica counts, even one that is never promoted";
  if (online < replicas) {
    return {Level::warn, "replication",
            std::to_string(online) + " of " + count +
                " online: the rest confirm no lock until they are in step" + advice};
  }
  return {Level::ok, "replication",
          count + ": by default each confirms every lock, so a failover loses none" + advice};
}

Finding judge_replication(const NodeReport& node, const Settings& settings) {
  const std::string role = fact(node, "role");
  if (role.empty()) return untold("replication", "its role");
  if (node.role == Role::replica) {
    if (role == "master") {
      return {Level::warn, "replication",
              "it should be a replica, but acts as a primary; is a failover under way?"};
    }
    if (fact(node, "master_link_status") == "up") {
      return {Level::ok, "replication", "a replica that follows its primary"};
    }
    return {Level::warn, "replication",
            "this replica has lost its primary, so a failover to it would lose locks"};
  }
  if (role != "master") {
    return {Level::fail, "replication",
            "this is a replica, which grants no locks; name the primary"};
  }
  const std::int64_t replicas = numeric_fact(node, "connected_slaves");
  if (replicas == 0) {
    return {
        node.role == Role::primary ? Level::warn : Level::ok, "replication",
        "no replicas: no failover can lose a lock, and none is granted while the server is down"};
  }
  return judge_confirmation(node, replicas, settings);
}

/// For a node with a fault.
Finding judge_fault(const NodeReport& node) {
  const std::string& cause = node.fault->cause;
  switch (node.role) {
    case Role::shard:
      return {Level::fail, "node", "locks on this shard can't be taken or renewed: " + cause};
    case Role::primary:
      return {Level::fail, "node", "the primary that the sentinels name can't be used: " + cause};
    case Role::replica:
      return {Level::warn, "node", "this replica could not take over in a failover: " + cause};
    case Role::sentinel:
      return {Level::warn, "node", "this sentinel can't be relied on: " + cause};
    case Role::seed:
      return {Level::warn, "node", "this address in the URL is of no use: " + cause};
    default:
      return {Level::warn, "node", cause};
  }
}

Finding judge_withheld(const NodeReport& node) {
  const char* what = node.role == Role::seed ? "the Cluster's other nodes are unknown: "
                     : node.role == Role::sentinel
                         ? "the replicas, the other sentinels or the failover time are unknown: "
                         : without_info;
  return {Level::warn, "settings", what + node.withheld};
}

/// `refusal` is the level for a node that takes no writes.
void judge_access(const NodeReports& nodes, Level refusal, Findings& findings) {
  for (const NodeReport& node : nodes) {
    if (node.fault) {
      findings.add(node, judge_fault(node));
      continue;
    }
    if (node.refusal) {
      findings.add(node, {refusal, "node", "it grants no locks: " + node.refusal->cause});
    }
    if (!node.withheld.empty()) findings.add(node, judge_withheld(node));
  }
}

void judge_servers(const NodeReports& nodes, const Settings& settings,
                   Finding (*judge_one)(const NodeReport&, const Settings&), Findings& findings) {
  for (const NodeReport& node : nodes) {
    if (node.role == Role::seed || node.role == Role::sentinel) continue;
    if (node.fault || !node.withheld.empty()) continue;
    Finding finding = judge_one(node, settings);
    if (node.role == Role::replica && finding.level == Level::fail) {
      finding.level = Level::warn;
      finding.text.insert(0, "once this replica is promoted, ");
    }
    findings.add(node, std::move(finding));
  }
}

std::int64_t highest(const NodeReports& nodes, std::string_view name) {
  std::int64_t value = 0;
  for (const NodeReport& node : nodes) value = std::max(value, numeric_fact(node, name));
  return value;
}

/// `needs` reads like "nodes work and a lock needs", `outcome` like "all locks", and `impossible`
/// like "none can be taken".
Finding judge_quorum(std::int64_t usable, std::int64_t count, std::int64_t needed,
                     const std::string& needs, const char* outcome, const char* impossible) {
  const std::int64_t spare = usable - needed;
  const Level level = spare < 0                      ? Level::fail
                      : usable < count || spare == 0 ? Level::warn
                                                     : Level::ok;
  return {level, "quorum",
          std::to_string(usable) + " of " + std::to_string(count) + ' ' + needs + ' ' +
              std::to_string(needed) + ", so " +
              (spare < 0    ? impossible
               : spare == 0 ? std::string{"one more failure stops "} + outcome
                            : std::to_string(spare) + " more can fail")};
}

void judge_sentinels(const NodeReports& nodes, Findings& findings) {
  std::int64_t listed = 0;
  std::int64_t usable = 0;
  for (const NodeReport& node : nodes) {
    if (node.role != Role::sentinel) continue;
    listed += node.listed ? 1 : 0;
    usable += node.fault ? 0 : 1;
    if (node.listed || node.fault) continue;
    findings.add(node, {Level::warn, "node",
                        "this sentinel is not in the URL; list all, or a client may believe one "
                        "that is out of date"});
  }
  const std::int64_t count = std::max(listed, highest(nodes, "num-other-sentinels") + 1);
  findings.add(judge_quorum(
      std::min(usable, count), count, std::max(count / 2 + 1, highest(nodes, "quorum")),
      "sentinels work and a failover needs", "failovers", "a dead primary is not replaced"));
}

/// The longest outage that `latchkey run` is sure to outlast: it may begin just before a renewal.
Millis outage_outlasted(Millis ttl) {
  return ttl - ttl / 3 - stopping_margin({.ttl = ttl}) - std::chrono::ceil<Millis>(drift(ttl));
}

Finding judge_failover(const NodeReports& nodes, bool by_sentinels, Millis ttl) {
  const std::string setting = by_sentinels ? "down-after-milliseconds" : "cluster-node-timeout";
  const Millis told{highest(nodes, setting)};
  const Millis detection = told > 0ms ? told : by_sentinels ? 30s : 15s;
  // A Cluster pings a node only every half of its timeout. The rest is for the election.
  const Millis failover = (by_sentinels ? detection : detection * 3 / 2) + 3s;

  const std::string basis = "a failover takes up to about " + format_duration(failover) + " (" +
                            setting + (told > 0ms ? " is " : " is hidden, and by default ") +
                            format_duration(detection) + "); a TTL of " + format_duration(ttl);
  if (outage_outlasted(ttl) >= failover) return {Level::ok, "failover", basis + " outlasts that"};
  Millis enough = std::chrono::ceil<std::chrono::seconds>(failover / 10) * 10;
  while (outage_outlasted(enough) < failover) enough += 10s;
  return {Level::warn, "failover",
          basis + " outlasts only " + format_duration(std::max(outage_outlasted(ttl), 0ms)) +
              ", so a job can lose its lock and be stopped; use --ttl " + format_duration(enough) +
              ", or lower " + setting};
}

}  // namespace

Findings judge_redis(const NodeReports& nodes, const Settings& settings) {
  const auto any = [&nodes](Role role) {
    return std::any_of(nodes.begin(), nodes.end(),
                       [role](const NodeReport& node) { return node.role == role; });
  };
  Findings findings;
  judge_access(nodes, Level::fail, findings);
  if (any(Role::sentinel)) judge_sentinels(nodes, findings);
  judge_servers(nodes, settings, judge_eviction, findings);
  judge_servers(nodes, settings, judge_persistence, findings);
  judge_servers(nodes, settings, judge_replication, findings);
  if (any(Role::sentinel) || any(Role::replica)) {
    findings.add(judge_failover(nodes, any(Role::sentinel), settings.ttl));
  } else if (highest(nodes, "connected_slaves") > 0) {
    findings.add({Level::ok, "failover",
                  "a TTL of " + format_duration(settings.ttl) + " outlasts a failover of " +
                      format_duration(std::max(outage_outlasted(settings.ttl), 0ms)) +
                      "; the server doesn't say how long one takes"});
  }
  return findings;
}

Findings judge_redlock(const NodeReports& nodes, const Settings& settings) {
  Findings findings;
  judge_access(nodes, Level::warn, findings);
  const auto usable = std::count_if(nodes.begin(), nodes.end(), [](const NodeReport& node) {
    return !node.fault && !node.refusal;
  });
  findings.add(judge_quorum(usable, std::ssize(nodes), std::ssize(nodes) / 2 + 1,
                            "nodes work and a lock needs", "all locks", "none can be taken"));
  judge_servers(nodes, settings, judge_eviction, findings);
  judge_servers(nodes, settings, judge_persistence, findings);
  return findings;
}

}  // namespace latchkey::cli
