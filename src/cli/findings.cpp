#include "cli/findings.hpp"

#include <map>

#include "net/url.hpp"

namespace latchkey::cli {
namespace {

using detail::Facts;
using Level = Finding::Level;

/// Empty if the server didn't give it.
std::string field(const Facts& facts, std::string_view name) {
  const auto found = facts.find(name);
  return found == facts.end() ? "" : detail::printable(found->second);
}

std::int64_t number(const Facts& facts, std::string_view name) {
  return detail::parse_number(field(facts, name)).value_or(0);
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
  if (number(info, "connected_slaves") == 0) {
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

/// Gives each finding once, after the addresses of the nodes that it is true of.
void judge_nodes(const std::vector<Facts>& nodes, Finding (*judge_one)(const Facts&),
                 std::vector<Finding>& findings) {
  std::map<std::string, Finding> by_text;
  for (const Facts& node : nodes) {
    const Finding finding = judge_one(node);
    std::string& addresses =
        by_text.try_emplace(finding.text, Finding{finding.level, finding.topic, {}})
            .first->second.text;
    addresses += (addresses.empty() ? "" : ", ") + field(node, "address");
  }
  for (auto& [text, finding] : by_text) {
    finding.text += ": " + text;
    findings.push_back(std::move(finding));
  }
}

std::vector<Finding> judge_redlock(const detail::NodeReports& nodes) {
  std::vector<Finding> findings;
  std::vector<Facts> usable;
  const std::int64_t count = std::ssize(nodes);
  for (const detail::NodeReport& node : nodes) {
    if (node.fault) {
      findings.push_back({Level::warn, "node", node.address + ": " + node.fault->cause});
    } else {
      usable.emplace_back(node.facts)["address"] = node.address;
    }
  }

  const std::int64_t quorum = count / 2 + 1;
  const std::int64_t spare = std::ssize(usable) - quorum;
  const Level level = spare < 0                    ? Level::fail
                      : std::ssize(usable) < count ? Level::warn
                                                   : Level::ok;
  findings.push_back({level, "quorum",
                      std::to_string(usable.size()) + " of " + std::to_string(count) +
                          " nodes answer and a lock needs " + std::to_string(quorum) + ", so " +
                          (spare < 0    ? "none can be taken"
                           : spare == 0 ? "one more failure stops all locks"
                                        : std::to_string(spare) + " more can fail")});
  judge_nodes(usable, judge_eviction, findings);
  judge_nodes(usable, judge_persistence, findings);
  return findings;
}

Finding judge_members(const Facts& status) {
  const std::int64_t members = number(status, "members");
  if (members == 0) return untold("replication", "its members");
  const std::string count = std::to_string(members) + (members == 1 ? " member" : " members");
  if (members < 3) {
    return {Level::warn, "replication",
            count + ": while any is down, no lock is granted or renewed; run three"};
  }
  return {Level::ok, "replication",
          count + ": a majority has every grant, so locks outlive the failure of " +
              std::to_string((members - 1) / 2)};
}

std::vector<Finding> judge_etcd(const Facts& status) {
  const std::string errors = field(status, "errors");
  return {{Level::ok, "eviction", "etcd never drops a lock to make room"},
          errors.empty()
              ? Finding{Level::ok, "persistence", "etcd writes a grant to disk before it answers"}
              : Finding{Level::fail, "persistence",
                        "etcd reports " + errors + ": it may refuse locks until that is cleared"},
          judge_members(status)};
}

}  // namespace

std::vector<Finding> judge(Store::Kind kind, const detail::NodeReports& nodes) {
  const Facts& facts = nodes.front().facts;
  if (kind == Store::Kind::etcd) return judge_etcd(facts);
  if (kind == Store::Kind::redlock) return judge_redlock(nodes);
  return {judge_eviction(facts), judge_persistence(facts), judge_replication(facts)};
}

}  // namespace latchkey::cli
