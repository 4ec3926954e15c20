#pragma once

#include <optional>
#include <string>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

#include "base/facts.hpp"

namespace latchkey::detail {

/// What one of a store's servers says about itself.
struct NodeReport {
  enum class Role {
    server,   ///< One Redis, or a node of a Redlock.
    shard,    ///< A Cluster's primary.
    primary,  ///< The one that the sentinels name.
    replica,  ///< Of a shard, or of that primary.
    sentinel,
    seed,    ///< An address in the URL that is not in the Cluster's map.
    member,  ///< Of a cluster that agrees by majority.
  };

  std::string address;  ///< Printable.
  Role role = Role::server;
  Facts facts = {};                   ///< In its own field names.
  std::optional<Fault> fault = {};    ///< Why this client can't use it.
  std::optional<Fault> refusal = {};  ///< Why it takes no writes, although it answers.
  std::string withheld = {};          ///< Why facts are missing, although it answers.
  bool listed = true;                 ///< The URL leads to it. If not, another node has named it.
  bool evicting = false;              ///< It is nearly full, and may evict keys.
  int online_replicas = 0;
};
using NodeReports = std::vector<NodeReport>;

/// The default protections whose commands or keys a server has denied to this client.
struct Denials {
  bool restart_grace = false;
  bool confirmation = false;  ///< By replicas.
};

}  // namespace latchkey::detail
