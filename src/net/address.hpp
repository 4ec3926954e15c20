#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <string>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

#include "net/url.hpp"

namespace latchkey::detail {

/// Somewhere to connect to, and the host name that led there.
struct Address {
  Endpoint name;     ///< As a URL or a server gave it.
  Endpoint numeric;  ///< The IP address, or the Unix socket's path.
  sockaddr_storage storage{};
  socklen_t size = 0;

  /// For messages: "db:6379 (10.0.0.7)", or just "10.0.0.7:6379".
  [[nodiscard]] std::string text() const;
  bool operator==(const Address& other) const { return numeric == other.numeric; }
};

/// Addresses of one name beyond this many are ignored.
inline constexpr std::size_t max_addresses_per_name = 16;

/// The endpoint's addresses, in an order that is the same for every client: IPv4 first, and then
/// ascending. Without `may_block`, a host name is a fault.
Result<std::vector<Address>> resolve(const Endpoint& endpoint, bool may_block);

/// Whether `resolve` needs no lookup for it.
bool is_numeric(const Endpoint& endpoint);

}  // namespace latchkey::detail
