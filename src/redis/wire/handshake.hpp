#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/credentials.hpp"
#include "net/tls.hpp"
#include "redis/wire/command.hpp"
#include "redis/wire/reply.hpp"
#include "redis/wire/server_status.hpp"

// What a new connection says and asks before it carries any request.
namespace latchkey::detail::redis {

/// What the server said of itself.
struct ServerInfo {
  enum class Mode { unknown, standalone, cluster, sentinel };  ///< A proxy's is unknown.

  Mode mode = Mode::unknown;
  bool replica = false;
  /// A proxy that closes the connection on any command it doesn't know, as twemproxy does.
  bool strict_proxy = false;
  /// Before Redis 6.2.7, a script may write although `min-replicas-to-write` forbids it.
  bool scripts_ignore_min_replicas = false;
  bool other_cluster = false;        ///< If asked: it is not in the Cluster that this client knows.
  ServerStatus status;               ///< If asked.
  std::optional<GraceRecord> grace;  ///< If asked: as it was during the handshake.
};

struct HandshakeStep {
  Command command;
  /// Notes what the reply says. A fault closes the connection.
  std::function<std::optional<Fault>(Reply, ServerInfo&)> read;
};

struct ConnectOptions {
  Duration timeout{};
  std::shared_ptr<TlsSource> tls = {};
  std::optional<Credentials> credentials = {};
  std::shared_ptr<CredentialsSource> credentials_source = {};  ///< Replaces `credentials`.
  int database = 0;
  std::string probe_key = {};  ///< A key that requests may name, and that is never written.
  bool to_sentinel = false;
  Millis restart_grace{};
  bool needs_status = false;  ///< The user has set the grace, so a server without INFO is refused.
  /// If set, the handshake asks for the GraceRecord with it, which saves a round trip.
  std::optional<Command> read_grace = {};
  /// Hold a request back for a moment so that it can share a write with others.
  bool batch_writes = true;
  /// Further steps, right after HELLO.
  std::vector<HandshakeStep> extra_steps = {};
  /// Runs last. A fault says that this is the wrong server.
  std::function<std::optional<Fault>(const ServerInfo&)> verify_server = {};
};

/// AUTH, or nothing if there are no credentials.
std::vector<HandshakeStep> login_steps(const std::optional<Credentials>& credentials);
HandshakeStep hello_step(const ConnectOptions& options);
/// In place of HELLO, for a server that may not know it.
HandshakeStep ping_step(const ConnectOptions& options);
/// INFO, for `ServerInfo::status`. It also notes the role.
HandshakeStep status_step(const ConnectOptions& options);
HandshakeStep grace_step(const Command& read_grace);
/// What every connection sends after HELLO.
std::vector<HandshakeStep> setup_steps(const ConnectOptions& options);

/// The fault in an error reply; nothing for any other reply.
std::optional<Fault> fault_in(Reply reply);

}  // namespace latchkey::detail::redis
