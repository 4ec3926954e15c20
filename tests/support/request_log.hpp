#pragma once

#include <string>
#include <vector>

#include "support/redis_server.hpp"

namespace support {

/// Lists the requests that TCP clients send to a server from now on, through MONITOR. It leaves out
/// what scripts run and what comes over the Unix socket, as RedisServer::call() does. The server
/// leaves out administrative commands and those it rejects unrun. Not thread-safe.
class RequestLog {
 public:
  explicit RequestLog(const RedisServer& server);

  /// The requests that have run since the last take, in order, with command names in upper case.
  std::vector<Command> take();
  /// The same, but only the names: {"SET", "EVALSHA"}.
  std::vector<std::string> take_names();

 private:
  const RedisServer& server_;
  RedisConnection monitor_;
};

}  // namespace support
