#pragma once

#include <memory>

#include "redis/admin/admin.hpp"
#include "redis/commands/backend.hpp"
#include "redis/recipes/shortcuts.hpp"
#include "redis/recipes/values.hpp"
#include "redis/side_keys.hpp"

namespace latchkey::detail::redis {

/// Reads the TLS files into `config`, and throws if it can't. Outside the loop.
void prepare(Config& config);

/// How a client connects to the servers of a prepared `config`.
ConnectOptions connect_options(Loop& loop, const Config& config, const ClientOptions& options,
                               std::shared_ptr<CredentialsSource> credentials);

/// The TopologyFactory that has them all.
std::unique_ptr<Topology> make_topology(const Topology::Context& context, bool cluster);

/// One Redis, however it is deployed, with all of a Store's parts on one Router.
struct RedisStore {
  RedisStore(Loop& loop, Listener& listener, const ClientOptions& options, Config config,
             ConnectOptions connect);

  Router router;
  RedisBackend backend;
  RedisSideKeys side_keys;
  RedisValues values{side_keys, router};
  RedisShortcuts shortcuts;
  RedisAdmin admin;
};

}  // namespace latchkey::detail::redis
