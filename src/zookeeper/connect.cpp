#include <latchkey/detail/client/access.hpp>
#include <latchkey/zookeeper.hpp>

#include "zookeeper/backend.hpp"

latchkey::Client latchkey::zookeeper::connect(StringView url, ClientOptions options) {
  auto factory = detail::zookeeper::store_factory(detail::zookeeper::Config::parse(url, options));
  return detail::Access::make_client(std::move(options), std::move(factory));
}
