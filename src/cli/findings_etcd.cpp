#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "admin/admin.hpp"
#include "cli/findings.hpp"

namespace latchkey::cli {
namespace {

using admin::NodeReport;
using Level = Finding::Level;

bool is_learner(const NodeReport& member) {
  return fact(member, "isLearner") == "true";
}

bool lacks_leader(const NodeReport& member) {
  return member.withheld.empty() && fact(member, "leader").empty();
}

void judge_member(const NodeReport& member, Findings& findings) {
  if (member.fault) {
    const char* what =
        member.listed ? "can't be used: " : "is not in the URL, and can't be asked: ";
    return findings.add(member,
                        {Level::warn, "node", "this member " + (what + member.fault->cause)});
  }
  if (is_learner(member)) {
    findings.add(member,
                 {Level::warn, "node",
                  std::string{"a learner, which has no vote and grants no locks; promote it"} +
                      (member.listed ? ", or leave it out of the URL" : "")});
  } else if (lacks_leader(member)) {
    findings.add(member, {Level::warn, "node", "it has no leader, so it grants no locks"});
  }
}

Finding judge_alarms(const NodeReport& member) {
  if (!member.withheld.empty()) {
    return {Level::warn, "settings",
            "its alarms and its leader are unknown: " + member.withheld +
                "; locks don't need that role, so run doctor as root, or etcdctl alarm list"};
  }
  const std::string errors = fact(member, "errors");
  if (errors.empty() || errors == "etcdserver: no leader") {
    return {Level::ok, "persistence", "etcd writes a grant to disk before it answers"};
  }
  return {Level::fail, "persistence",
          "etcd reports " + errors + ": it may refuse locks until that is cleared"};
}

Finding judge_version(const NodeReport& member) {
  const std::string text = fact(member, "version");
  std::array<int, 3> version{};
  char dot = 0;
  if (!(std::istringstream{text} >> version[0] >> dot >> version[1] >> dot >> version[2])) {
    return {Level::warn, "version", "unknown; check that it is 3.5.13 or later"};
  }
  if (version < std::array{3, 4, 31} ||
      (version >= std::array{3, 5, 0} && version < std::array{3, 5, 13})) {
    return {Level::fail, "version",
            "in etcd " + text +
                " a leader that wakes from a pause can revoke a held lock's lease, and let a "
                "second holder in; use 3.5.13 or later, or 3.4.38"};
  }
  return {Level::ok, "version", "etcd " + text + " has no known bug that loses a lock"};
}

Finding judge_majority(const admin::NodeReports& members) {
  std::int64_t voters = 0;
  std::set<std::string> working;
  for (const NodeReport& member : members) {
    if (member.fault) continue;
    voters = std::max(voters, numeric_fact(member, "voters"));
    if (!is_learner(member) && !lacks_leader(member)) working.insert(fact(member, "member_id"));
  }
  if (working.empty()) {
    return {Level::fail, "replication",
            "no voting member that answers has a leader, so no lock is granted or renewed"};
  }
  if (voters == 0) {
    return {Level::warn, "replication", "unknown: etcd doesn't list its members for this user"};
  }
  const std::string count = counted(voters, "voting member");
  const std::int64_t spare = std::ssize(working) - (voters / 2 + 1);
  if (std::ssize(working) < voters) {
    // With a leader, a majority is up, even if this machine can't reach it.
    return {Level::warn, "replication",
            std::to_string(working.size()) + " of " + count + " can be used from here, so " +
                (spare > 0 ? std::to_string(spare) + " more can fail"
                           : "one more failure may stop all locks")};
  }
  if (voters < 3) {
    return {Level::warn, "replication",
            count + ": while any is down, no lock is granted or renewed; run three"};
  }
  return {Level::ok, "replication",
          count + ": a majority has every grant, so locks outlive the failure of " +
              std::to_string(spare)};
}

}  // namespace

Findings judge_etcd(const admin::NodeReports& nodes) {
  Findings findings;
  for (const NodeReport& member : nodes) judge_member(member, findings);
  for (const NodeReport& member : nodes) {
    if (!member.fault) findings.add(member, judge_version(member));
  }
  findings.add({Level::ok, "eviction", "etcd never drops a lock to make room"});
  for (const NodeReport& member : nodes) {
    if (!member.fault) findings.add(member, judge_alarms(member));
  }
  findings.add(judge_majority(nodes));
  return findings;
}

}  // namespace latchkey::cli
