#pragma once

#include <memory>

#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {

/// A Redis Cluster.
std::unique_ptr<Topology> make_cluster(const Topology::Context& context);

}  // namespace latchkey::detail::redis
