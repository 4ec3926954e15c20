#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "redis/topology/announced.hpp"
#include "redis/wire/keys.hpp"
#include "redis/wire/reply.hpp"

// The reply of CLUSTER SLOTS. These take any reply at all, in time that is linear in its size.
namespace latchkey::detail::redis {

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

/// An outage, if CLUSTER SLOTS has failed for any reason but being forbidden. Only then may a
/// client go on without knowing which Cluster a node is in.
std::optional<Fault> map_failure(Reply reply);

/// The reply of CLUSTER SLOTS, less any range that makes no sense.
SlotMap slot_map_in(Reply reply, const Endpoint& announcer);

}  // namespace latchkey::detail::redis
