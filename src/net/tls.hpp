#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/fault.hpp>
#include <latchkey/options.hpp>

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

class TlsContext {
 public:
  virtual ~TlsContext() = default;

  /// Reads the files. Throws `invalid_argument`, or `unsupported` in a build without TLS.
  static std::shared_ptr<const TlsContext> create(const TlsOptions& options);

  [[nodiscard]] virtual std::unique_ptr<TlsSession> connect(const std::string& host) const = 0;
};

}  // namespace latchkey::detail
