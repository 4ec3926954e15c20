#include "redis/topology/announced.hpp"

namespace latchkey::detail::redis {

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

}  // namespace latchkey::detail::redis
