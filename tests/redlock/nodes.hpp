#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include <latchkey/redlock.hpp>

#include "support/fault_proxy.hpp"
#include "support/redis_server.hpp"

namespace redlock_test {

/// Independent servers.
class Nodes {
 public:
  explicit Nodes(std::size_t count, const support::RedisOptions& options = {}) {
    while (servers_.size() < count) urls_.push_back(servers_.emplace_back(options).url());
  }

  support::RedisServer& operator[](std::size_t node) { return servers_.at(node); }
  auto begin() { return servers_.begin(); }
  auto end() { return servers_.end(); }
  const std::vector<std::string>& urls() const { return urls_; }

  /// Clients made from now on reach the node through this proxy.
  support::FaultProxy& proxy(std::size_t node) {
    support::FaultProxy& made = proxies_.emplace_back(servers_.at(node).port());
    urls_[node] = made.url();
    return made;
  }

  latchkey::Client client(latchkey::ClientOptions options = {}) const {
    return latchkey::redlock::connect(urls_, std::move(options));
  }

  /// How many nodes have the key. All must be running.
  std::ptrdiff_t having(const std::string& key) const {
    return std::count_if(servers_.begin(), servers_.end(), [&](const support::RedisServer& server) {
      return server.call({"EXISTS", key}) == 1;
    });
  }

 private:
  std::deque<support::RedisServer> servers_;
  std::deque<support::FaultProxy> proxies_;
  std::vector<std::string> urls_;
};

}  // namespace redlock_test
