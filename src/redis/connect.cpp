// Makes a Client of a Redis URL.

#include <latchkey/client.hpp>
#include <latchkey/detail/client/access.hpp>

#include "redis/store.hpp"

namespace latchkey::detail::redis {
namespace {

Client connect(std::string_view url, ClientOptions options) {
  Config config = Config::parse(url, options);
  prepare(config);
  options = config.added_to(std::move(options));
  auto factory = [config = std::move(config)](Loop& loop, Listener& listener,
                                              const ClientOptions& checked) {
    const auto redis = std::make_shared<RedisStore>(
        loop, listener, checked, config,
        connect_options(loop, config, checked, credentials_source(loop, checked)));
    return Store{.backend = {redis, &redis->backend},
                 .admin = {redis, &redis->admin},
                 .side_keys = {redis, &redis->side_keys},
                 .values = {redis, &redis->values},
                 .transfers = {redis, &redis->backend},
                 .shortcuts = {redis, &redis->shortcuts}};
  };
  return Access::make_client(std::move(options), std::move(factory));
}

}  // namespace
}  // namespace latchkey::detail::redis

latchkey::Client::Client(StringView url, ClientOptions options)
    : Client{detail::redis::connect(url, std::move(options))} {}
