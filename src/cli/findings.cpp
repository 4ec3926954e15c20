#include "cli/findings.hpp"

#include <algorithm>

#include "admin/admin.hpp"
#include "cli/base.hpp"

namespace latchkey::cli {

void Findings::add(const admin::NodeReport& node, Finding finding) {
  const auto same = std::find_if(list_.begin(), list_.end(), [&](const Finding& earlier) {
    return earlier.level == finding.level && earlier.topic == finding.topic &&
           earlier.text == finding.text;
  });
  (same != list_.end() ? *same : list_.emplace_back(std::move(finding)))
      .nodes.push_back(node.address);
}

Findings judge(Store::Kind kind, const admin::NodeReports& nodes, const Settings& settings) {
  if (kind == Store::Kind::etcd) return judge_etcd(nodes);
  if (kind == Store::Kind::redlock) return judge_redlock(nodes, settings);
  return judge_redis(nodes, settings);
}

std::string fact(const admin::NodeReport& node, std::string_view name) {
  const auto found = node.facts.find(name);
  return found == node.facts.end() ? "" : printable(found->second);
}

std::int64_t numeric_fact(const admin::NodeReport& node, std::string_view name) {
  constexpr std::int64_t limit = 1'000'000'000;  // So that no server's number overflows a sum.
  return std::min(parse_number(fact(node, name)).value_or(0), limit);
}

std::string counted(std::int64_t count, const std::string& noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace latchkey::cli
