#include "redis/cluster/slot_map.hpp"

#include <algorithm>
#include <utility>

#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

// {host, port, ID, further fields}. A node that is to announce a host name and has none says "?".
std::optional<Endpoint> node_in(Reply node, const Endpoint& announcer) {
  std::string_view host = node[0].text().value_or("");
  if (host == "?") host = field_in(node[3], "ip");
  return announced(host, node[1].integer(), announcer);
}

}  // namespace

bool share_a_node(const NodeIds& one, const NodeIds& other) {
  return std::any_of(one.begin(), one.end(), [&](const auto& id) { return other.contains(id); });
}

bool may_be_one_cluster(const NodeIds& one, const NodeIds& other) {
  return one.empty() || other.empty() || share_a_node(one, other);
}

std::optional<Fault> map_failure(Reply reply) {
  const auto text = reply.error();
  if (!text) return std::nullopt;
  const ServerError error = ServerError::parse(*text);
  return error.forbidden() ? std::nullopt : std::optional{outage(error.fault.cause)};
}

// Each range is {first, last, primary, replicas...}.
SlotMap slot_map_in(Reply reply, const Endpoint& announcer) {
  SlotMap map;
  std::set<std::pair<std::string, std::uint16_t>> seen;
  std::int64_t unassigned = slot_count;
  for (std::size_t index = 0; index < reply.size(); ++index) {
    const Reply range = reply[index];
    const std::int64_t first = range[0].integer().value_or(-1);
    const std::int64_t last = range[1].integer().value_or(-1);
    if (first < 0 || first > last || last >= slot_count || last - first >= unassigned) continue;
    unassigned -= last - first + 1;
    for (std::size_t at = 2; at < range.size() && seen.size() < max_cluster_size; ++at) {
      const auto node = node_in(range[at], announcer);
      if (!node) continue;
      const std::string_view id = range[at][2].text().value_or("");
      if (!id.empty() && map.ids.size() < max_cluster_size) map.ids.emplace(id.substr(0, 40));
      if (seen.emplace(node->host, node->port).second) map.members.push_back(*node);
      if (at > 2) continue;
      const auto replicas = static_cast<int>(range.size() - 3);
      map.ranges.push_back({static_cast<Slot>(first), static_cast<Slot>(last), *node, replicas});
    }
  }
  return map;
}

}  // namespace latchkey::detail::redis
