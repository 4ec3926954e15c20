#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include <latchkey/latchkey.hpp>
#include <latchkey/redlock.hpp>
#include "admin/admin.hpp"

#include "support/fault_proxy.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace redlock_test {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;
using latchkey::ReleaseResult;

/// A client timeout that no test should ever have to wait out.
inline constexpr std::chrono::seconds kLongTimeout{20};
/// A TTL that outlasts every wait, so that a key which goes was released.
inline constexpr std::chrono::minutes kLongTtl{10};

inline latchkey::detail::NodeReports describe(const Client& client) {
  return std::get<latchkey::detail::NodeReports>(latchkey::admin::describe_nodes(client));
}

/// Independent servers.
class Nodes {
 public:
  explicit Nodes(std::size_t count, const support::RedisOptions& options = {}) {
    while (servers_.size() < count) urls_.push_back(servers_.emplace_back(options).url());
  }

  support::RedisServer& operator[](std::size_t node) { return servers_.at(node); }
  auto begin() { return servers_.begin(); }
  auto end() { return servers_.end(); }
  auto begin() const { return servers_.begin(); }
  auto end() const { return servers_.end(); }
  const std::vector<std::string>& urls() const { return urls_; }

  /// Clients made from now on reach the node through this proxy.
  support::FaultProxy& proxy(std::size_t node) {
    support::FaultProxy& made = proxies_.emplace_back(servers_.at(node).port());
    urls_[node] = made.url();
    return made;
  }

  Client client(latchkey::ClientOptions options = {}) const {
    return latchkey::redlock::connect(urls_, std::move(options));
  }

  /// A client that has had an answer from every node.
  Client warm_client(latchkey::ClientOptions options = {.timeout = kLongTimeout}) const {
    Client made = client(std::move(options));
    support::wait_until("every node to answer", [&] {
      const auto reports = describe(made);
      return std::none_of(reports.begin(), reports.end(),
                          [](const auto& report) { return report.fault.has_value(); });
    });
    return made;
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
