#include "redis/decode.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "redis/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

enum AcquireStatus : std::int64_t {
  busy = 0,
  granted = 1,
  other_type = 2,
  other_permits = 3,
  undecided = 4
};

/// A value from a flat list of names and values; empty if it is not there.
std::string_view field_in(Reply pairs, std::string_view name) {
  for (std::size_t index = 0; index < pairs.size(); index += 2) {
    if (pairs[index].text() == name) return pairs[index + 1].text().value_or("");
  }
  return {};
}

// {host, port, ID, further fields}. A node that is to announce a host name and has none says "?".
std::optional<Endpoint> node_in(Reply node, const Endpoint& announcer) {
  std::string_view host = node[0].text().value_or("");
  if (host == "?") host = field_in(node[3], "ip");
  return announced(host, node[1].integer(), announcer);
}

}  // namespace

Result<Answer> answer_in(Reply reply, RedisClaim& claim, Attempt attempt) {
  // A batch makes first attempts with SET NX.
  if (reply.is_nil() && !attempt.contended) return Answer{.probe_after = {}};
  const auto status = reply.integer() ? granted : reply[0].integer();
  const auto number = reply.integer() ? reply.integer() : reply[1].integer();
  if (!status || !number || *status < busy || *status > undecided) return unexpected_reply();
  if (status == granted && claim.mode.fencing && *number <= 0) return unexpected_reply();
  if (const std::int64_t ticket = reply[2].integer().value_or(0); ticket > 0) claim.ticket = ticket;

  if (status == other_permits) {
    return Fault{Errc::invalid_argument,
                 "it was asked for with " + std::to_string(claim.mode.permits) +
                     " permits, but its holders use " + std::to_string(*number) +
                     "; every caller must give the same count"};
  }
  if (status == other_type && attempt.wait) {
    return Fault{Errc::refused,
                 "the key holds another type of data and has no TTL, so the wait "
                 "would never end; use another name, or delete the key"};
  }
  Answer answer{.granted = status == granted, .undecided = status == undecided};
  if (answer.granted) {
    answer.fence = *number;
  } else if (*number >= 0 && *number < probe_interval.count()) {
    answer.probe_after = std::max(Millis{*number + 1}, Millis{10});  // Just after it expires.
  }
  return answer;
}

Result<bool> yes_or_no(Reply reply) {
  const auto number = reply.integer();
  if (!number || *number < 0 || *number > 1) return unexpected_reply();
  return number == 1;
}

std::optional<std::int64_t> config_epoch_in(Reply reply) {
  return parse_number(field_in(reply, "config-epoch"));
}

std::optional<std::int64_t> replica_count_in(Reply reply) {
  return parse_number(field_in(reply, "num-slaves"));
}

std::optional<Endpoint> announced(std::string_view host, std::optional<std::int64_t> port,
                                  const Endpoint& announcer) {
  if (!port || *port < 1 || *port > 65535 || host.size() > 255) return std::nullopt;
  if (host.find('\0') != std::string_view::npos) return std::nullopt;
  return Endpoint{host.empty() || host == "?" ? announcer.host : std::string{host},
                  static_cast<std::uint16_t>(*port)};
}

// "MOVED 3999 host:port"
std::optional<Endpoint> redirection_in(std::string_view error, const Endpoint& announcer) {
  const std::string_view address = error.substr(error.rfind(' ') + 1);
  const std::size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = address.substr(0, colon);
  auto target = announced(host, parse_number(address.substr(colon + 1)), announcer);
  // An unknown host with the announcer's port is some other machine. Only the map can say which.
  return host == "?" && target == announcer ? std::nullopt : target;
}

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
