#pragma once

#include <memory>

#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {

/// The primary that the sentinels name.
std::unique_ptr<Topology> make_sentinels(const Topology::Context& context);

}  // namespace latchkey::detail::redis
