#pragma once

#include <future>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <latchkey/etcd.hpp>
#include <latchkey/latchkey.hpp>

#include "support/etcd_cluster.hpp"
#include "support/hosts.hpp"
#include "support/outcomes.hpp"

namespace etcd_test {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::ClientOptions;
using latchkey::inspect;
using latchkey::Lock;
using latchkey::LockInfo;
using latchkey::LockOptions;
using latchkey::ReleaseResult;
using latchkey::Resource;
using support::kPatience;
using testing::HasSubstr;

/// A TTL that outlasts every test, so that no expiry can stand in for a release.
inline const LockOptions kLasting{.ttl = 5min, .fencing = true};

inline Client connect(const std::string& url, ClientOptions options = {.timeout = kPatience}) {
  return latchkey::etcd::connect(url, std::move(options));
}

inline const support::Hosts& test_hosts() {
  static const support::Hosts hosts;
  return hosts;
}

/// Waits for the lock on a thread of its own, and returns once `observer` sees it in the queue.
inline std::future<Lock> queue_up(const Client& client, const Client& observer,
                                  const std::string& name, const LockOptions& options = kLasting) {
  const std::size_t before = inspect(observer, name).waiters;
  auto waiter = std::async(std::launch::async,
                           [=] { return Lock::try_acquire_for(client, name, kPatience, options); });
  support::wait_until("a waiter", [&] { return inspect(observer, name).waiters > before; });
  return waiter;
}

/// One etcd node for all tests, and a prefix for each.
class Etcd : public testing::Test {
 public:
  static void SetUpTestSuite() { cluster.emplace(); }
  static void TearDownTestSuite() { cluster.reset(); }

 protected:
  [[nodiscard]] Client connect_to(const std::string& address,
                                  std::chrono::milliseconds timeout = kPatience) const {
    return connect("etcd://" + address, {.prefix = prefix, .timeout = timeout});
  }

  /// The keys under the lock's name, oldest first, as etcdctl lists them.
  [[nodiscard]] std::vector<std::string> keys_of(const std::string& name) const {
    std::istringstream lines{cluster->etcdctl(
        {"get", "--prefix", "--keys-only", "--sort-by=CREATE", prefix + name + '/'})};
    std::vector<std::string> keys;
    for (std::string key; lines >> key;) keys.push_back(key);
    return keys;
  }

  /// The lease that the holder began with, in hex.
  [[nodiscard]] std::string lease_of(const std::string& name) const {
    const std::string token = inspect(rival, name).holders.at(0).token;
    return token.substr(0, token.find('@'));
  }

  static inline std::optional<support::EtcdCluster> cluster;
  static inline int tests = 0;

  const std::string prefix = "test" + std::to_string(++tests) + '/';
  const Client client = connect_to(cluster->address());
  const Client rival = connect_to(cluster->address());
};

}  // namespace etcd_test
