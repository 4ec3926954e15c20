#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/options.hpp>

#include "net/tls.hpp"
#include "net/url.hpp"

namespace latchkey::detail::redis {

/// Where a Redis is and how to log in: a URL, joined with the client's options.
struct Config {
  std::vector<Endpoint> endpoints;  ///< Sentinels if there is a `service`; several: Cluster nodes.
  std::optional<Credentials> credentials;
  int database = 0;
  std::optional<TlsOptions> tls;
  bool declines_tls = false;  ///< It says `ssl=false`, or is a Unix socket.
  std::string service;
  std::optional<Credentials> sentinel_credentials;
  // These four are the options', or where those are unset, the URL's.
  std::optional<Millis> timeout;
  std::optional<Millis> restart_grace;
  bool allow_eviction = false;
  bool queue = true;
  std::shared_ptr<const TlsContext> tls_context;  ///< Set by `prepare`.

  /// Throws `invalid_argument` or `unsupported`. Opens no file and no socket.
  static Config parse(std::string_view text, const ClientOptions& options);

  /// `options`, with what the URL adds to them.
  [[nodiscard]] ClientOptions added_to(ClientOptions options) const;

  /// For messages: no credentials.
  [[nodiscard]] std::string address() const;
};

}  // namespace latchkey::detail::redis
