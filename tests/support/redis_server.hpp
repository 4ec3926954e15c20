#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/certificates.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/redis_connection.hpp"
#include "support/socket.hpp"

namespace support {

struct RedisOptions {
  /// Further arguments, which override everything else: {"--appendonly", "yes"}.
  std::vector<std::string> args = {};
  /// The default user's password. It goes into url() as it is, so keep to letters and digits.
  std::string password = {};
  /// Speak only TLS on port(), with tls->server(). It must outlive the server. To demand client
  /// certificates, add {"--tls-auth-clients", "yes"}.
  const Certificates* tls = nullptr;
  /// Listen on ::1 as well as on 127.0.0.1.
  bool ipv6 = false;
  /// Further lines for the configuration file, which the server may rewrite, unlike `args`.
  std::string config = {};
  /// Allow RedisServer::set_clock().
  bool own_clock = false;
};

/// A private Redis on loopback, ready when the constructor returns. The program is $REDIS_SERVER,
/// or else redis-server; if it is missing or does not start, the constructor throws. It persists
/// nothing unless asked to.
///
/// The const members may be used from any thread and from forked children. They reach the server
/// by a new connection to its Unix socket, whatever passwords and ACLs a test has set.
class RedisServer {
 public:
  explicit RedisServer(RedisOptions options = {}, Port port = {});

  int port() const { return port_.number(); }
  /// "127.0.0.1:<port>"
  std::string address() const { return port_.address(); }
  /// A URL that works as it is: it includes the password and, with TLS, the authority.
  std::string url() const;
  std::string unix_socket() const { return dir_.file("redis.sock"); }
  /// The directory in which the server persists data.
  const std::string& dir() const { return dir_.path(); }

  /// Runs one command with every permission. Throws on an error reply, or if there is no answer.
  Reply call(const Command& command) const;
  /// The same, but errors are returned.
  Reply try_call(const Command& command) const;
  /// A connection of your own with every permission.
  RedisConnection connect() const;

  /// One field of INFO, such as "role"; empty if there is no such field or no answer.
  std::string info(const std::string& field) const;
  /// How often a command ("evalsha", "client|list") has run since the start or CONFIG RESETSTAT.
  /// It counts what scripts and call() ran too; RequestLog lists only what clients sent.
  std::int64_t calls(std::string command) const;
  /// All keys of database 0 that match, sorted, but for the records of the restart grace.
  std::vector<std::string> keys(const std::string& pattern = "*") const;
  std::string log() const { return read_file(dir_.file("log")); }

  /// Records that the restart grace is long over for clients with this prefix, which saves each
  /// test a second. The constructor does so for "" and "app:", but `restart` doesn't.
  void end_grace(const std::string& prefix = {}) const;

  /// Stops the process: connections are still accepted, but nothing is answered.
  void freeze() { process_->pause(); }
  void thaw() { process_->resume(); }
  /// SIGKILL. The port stays reserved, and refuses connections.
  void kill() { process_->kill(); }
  /// Kills the server if it runs, and starts it on the same port with whatever it had persisted.
  void restart();
  /// The same, but without its data.
  void restart_empty();
  /// Steps the server's wall clock to this far ahead of the real one. It needs `own_clock`, and
  /// lasts over restarts.
  void set_clock(std::chrono::microseconds ahead) const;
  pid_t pid() const { return process_->pid(); }

 private:
  RedisOptions options_;
  Port port_;
  TempDir dir_;
  std::optional<Process> process_;
};

/// The user, and its password, as which RedisServer::call() logs in when it has to.
inline constexpr const char* kAdmin = "test-admin";

}  // namespace support
