#pragma once

#include <optional>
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

/// The reply of the inspect script.
Result<LockInfo> lock_info_in(Reply reply);

/// An address as a server announces it. An empty host means the announcing server's.
std::optional<Endpoint> announced(std::string_view host, std::optional<std::int64_t> port,
                                  const Endpoint& announcer);

/// Where a MOVED or ASK error points.
std::optional<Endpoint> redirection_in(std::string_view error, const Endpoint& announcer);

struct SlotMap {
  struct Range {
    Slot first = 0;
    Slot last = 0;
    Endpoint primary;
  };

  std::vector<Range> ranges;      ///< Together they have no more slots than there are.
  std::vector<Endpoint> members;  ///< Primaries and replicas, each once.
};

/// Four times what Redis recommends as a Cluster's limit.
inline constexpr std::size_t max_cluster_size = 4096;

/// The reply of CLUSTER SLOTS, less any range that makes no sense.
SlotMap slot_map_in(Reply reply, const Endpoint& announcer);

}  // namespace latchkey::detail::redis
