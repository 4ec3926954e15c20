#include <latchkey/detail/client/access.hpp>
#include <latchkey/etcd.hpp>

#include "etcd/backend.hpp"

latchkey::Client latchkey::etcd::connect(StringView url, ClientOptions options) {
  auto factory = detail::etcd::store_factory(detail::etcd::Config::parse(url, options));
  return detail::Access::make_client(std::move(options), std::move(factory));
}
