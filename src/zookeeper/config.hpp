#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/tls.hpp"
#include "net/url.hpp"
#include "zookeeper/requests.hpp"

namespace latchkey::detail::zookeeper {

/// Where an ensemble is and how to log in: a URL, joined with the client's options.
struct Config {
  std::vector<Endpoint> endpoints;
  std::string chroot;  ///< Such as "/app/locks"; empty for the root.
  std::optional<Credentials> credentials;
  std::shared_ptr<const TlsContext> tls;              ///< Null for zk://.
  Millis session_timeout = std::chrono::seconds{30};  ///< The server may grant another.
  std::int64_t fence_base = 0;
  Acl acl = Acl::open;  ///< For a lock's path and its nodes.

  /// Throws `invalid_argument`, or `unsupported` in a build without TLS. Opens no socket.
  static Config parse(std::string_view text, const ClientOptions& options);

  /// For messages: no credentials.
  [[nodiscard]] std::string address() const;
};

}  // namespace latchkey::detail::zookeeper
