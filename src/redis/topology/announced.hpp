#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "net/url.hpp"

// The addresses that one server gives for another.
namespace latchkey::detail::redis {

/// Four times what Redis recommends as a Cluster's limit.
inline constexpr std::size_t max_cluster_size = 4096;

/// An address as a server announces it. An empty host means the announcing server's.
std::optional<Endpoint> announced(std::string_view host, std::optional<std::int64_t> port,
                                  const Endpoint& announcer);

/// Where a MOVED or ASK error points.
std::optional<Endpoint> redirection_in(std::string_view error, const Endpoint& announcer);

}  // namespace latchkey::detail::redis
