#pragma once

#include <string>

#include <latchkey/client.hpp>
#include <latchkey/etcd.hpp>
#include <latchkey/zookeeper.hpp>

namespace net_test {

/// A client of the store that the scheme names. It doesn't connect.
inline latchkey::Client client_for(const std::string& url,
                                   const latchkey::ClientOptions& options = {}) {
  if (url.starts_with("etcd")) return latchkey::etcd::connect(url, options);
  if (url.starts_with("zk")) return latchkey::zookeeper::connect(url, options);
  return latchkey::Client{url, options};
}

}  // namespace net_test
