#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/options.hpp>

#include "loop/blocking_call.hpp"

namespace latchkey::detail {

/// The client's side of one TLS connection. It touches no socket, so it can't block or raise
/// SIGPIPE.
class TlsSession {
 public:
  virtual ~TlsSession() = default;

  /// Takes bytes from the network and appends what they say to `plain`.
  virtual std::optional<Fault> decrypt(std::string_view wire, std::string& plain) = 0;
  /// Appends to `wire` whatever is due: the handshake first, and once that is over all of `plain`,
  /// which it then clears.
  virtual std::optional<Fault> encrypt(std::string& plain, std::string& wire) = 0;
};

/// Settings and certificates for new connections. Immutable, so any thread may use it.
class TlsContext {
 public:
  virtual ~TlsContext() = default;

  /// Reads the files. Throws `invalid_argument`, or `unsupported` without the right OpenSSL.
  ///
  /// A server that is reached by its IP address may also show a certificate for one of `url_hosts`:
  /// Cluster nodes and sentinels announce addresses, but are certified for the name that users
  /// know.
  static std::shared_ptr<const TlsContext> create(const TlsOptions& options,
                                                  std::vector<std::string> url_hosts = {});

  [[nodiscard]] virtual std::unique_ptr<TlsSession> connect(const std::string& host) const = 0;
  /// A new context if the files have changed and can be used; otherwise null. It may block.
  [[nodiscard]] virtual std::shared_ptr<const TlsContext> reload() const = 0;
};

/// Gives the context for each new connection, so that certificates can be replaced on disk. Files
/// that are missing or half written leave the last good ones in use.
using TlsSource = BlockingCall<std::shared_ptr<const TlsContext>>;

/// Null for a null context.
inline std::shared_ptr<TlsSource> tls_source(Loop& loop,
                                             std::shared_ptr<const TlsContext> context) {
  if (!context) return nullptr;
  return std::make_shared<TlsSource>(loop, [context]() mutable {
    if (auto newer = context->reload()) context = std::move(newer);
    return Result<std::shared_ptr<const TlsContext>>{context};
  });
}

}  // namespace latchkey::detail
