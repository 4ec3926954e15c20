#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "net/url.hpp"
#include "redis/claim.hpp"
#include "redis/keys.hpp"
#include "redis/reply.hpp"

// What replies mean. These take any reply at all, in time that is linear in its size.
namespace latchkey::detail::redis {

/// The reply of an acquire script. Notes the claim's ticket.
Result<Answer> answer_in(Reply reply, RedisClaim& claim, Attempt attempt);

/// Further fields of that reply: whether the waiter was still in the queue, and whether the test of
/// PUBLISH failed.
inline bool was_queued(Reply reply) {
  return reply[3].integer() == 1;
}
inline bool publish_failed(Reply reply) {
  return reply[4].integer() == 1;
}

/// For a waiter that polls: how many are ahead of it in the queue, up to 50.
inline std::uint8_t waiters_ahead(Reply reply) {
  return static_cast<std::uint8_t>(std::clamp<std::int64_t>(reply[5].integer().value_or(0), 0, 50));
}

/// For scripts that answer 1 or 0.
Result<bool> yes_or_no(Reply reply);

/// The epoch in the reply of SENTINEL MASTER.
std::optional<std::int64_t> config_epoch_in(Reply reply);

/// The number of replicas in the same reply.
std::optional<std::int64_t> replica_count_in(Reply reply);

/// An address as a server announces it. An empty host means the announcing server's.
std::optional<Endpoint> announced(std::string_view host, std::optional<std::int64_t> port,
                                  const Endpoint& announcer);

/// Where a MOVED or ASK error points.
std::optional<Endpoint> redirection_in(std::string_view error, const Endpoint& announcer);

using NodeIds = std::set<std::string>;

bool share_a_node(const NodeIds& one, const NodeIds& other);
/// Also true if either has no IDs to tell by.
bool may_be_one_cluster(const NodeIds& one, const NodeIds& other);

struct SlotMap {
  struct Range {
    Slot first = 0;
    Slot last = 0;
    Endpoint primary;
    int replicas = 0;

    bool operator==(const Range&) const = default;
  };

  std::vector<Range> ranges;      ///< Together they have no more slots than there are.
  std::vector<Endpoint> members;  ///< Primaries and replicas, each once.
  NodeIds ids;                    ///< Theirs.
};

/// Four times what Redis recommends as a Cluster's limit.
inline constexpr std::size_t max_cluster_size = 4096;

/// An outage, if CLUSTER SLOTS has failed for any reason but being forbidden. Only then may a
/// client go on without knowing which Cluster a node is in.
std::optional<Fault> map_failure(Reply reply);

/// The reply of CLUSTER SLOTS, less any range that makes no sense.
SlotMap slot_map_in(Reply reply, const Endpoint& announcer);

}  // namespace latchkey::detail::redis
