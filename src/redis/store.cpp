#include "redis/store.hpp"

#include "redis/cluster/cluster.hpp"
#include "redis/sentinel/sentinel.hpp"

namespace latchkey::detail::redis {

std::unique_ptr<Topology> make_topology(const Topology::Context& context, bool cluster) {
  if (cluster) return make_cluster(context);
  return context.config.service.empty() ? make_standalone(context) : make_sentinels(context);
}

void prepare(Config& config) {
  if (config.tls) {
    std::vector<std::string> names;
    for (const Endpoint& endpoint : config.endpoints) {
      if (!is_numeric(endpoint)) names.push_back(endpoint.host);
    }
    config.tls_context = TlsContext::create(*config.tls, std::move(names));
  }
  // It builds a table on first use, which is better done here than in the loop.
  side_key({}, 0, {});
}

ConnectOptions connect_options(Loop& loop, const Config& config, const ClientOptions& options,
                               std::shared_ptr<CredentialsSource> credentials) {
  return {.timeout = timeout_of(options),
          .tls = tls_source(loop, config.tls_context),
          .credentials = config.credentials,
          .credentials_source = std::move(credentials),
          .database = config.database,
          .probe_key = side_key(options.prefix, 0, "ping"),
          .restart_grace = restart_grace_of(options),
          .needs_status = options.restart_grace > Millis::zero()};
}

RedisStore::RedisStore(Loop& loop, Listener& listener, const ClientOptions& options, Config config,
                       ConnectOptions connect)
    : router{loop, listener, options, std::move(config), std::move(connect), make_topology},
      backend{loop, listener, options, router},
      side_keys{options.prefix},
      shortcuts{{loop, options, side_keys, router, backend}},
      admin{loop, options, router, backend, side_keys} {}

}  // namespace latchkey::detail::redis
