#include "support/zookeeper_ensemble.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

/// Shorter than the TTL, and than the 3 s for which a server that is cut off goes on answering. So
/// it is the session that ends leases.
constexpr const char* kSessionQuery = "?session_timeout=1500ms";

class ZooKeeper final : public Store {
 public:
  ZooKeeper() {
    for (std::size_t node = 0; node < servers_.size(); ++node) {
      proxies_.emplace_back(servers_.port(node));
    }
  }

  Routes routes() const override {
    Routes routes = same_route(servers_.url() + kSessionQuery);
    std::string url;
    for (const auto& proxy : proxies_) url += (url.empty() ? "zk://" : ",") + proxy.address();
    routes.at(kProxied) = {url + kSessionQuery};
    return routes;
  }

  Faults faults() override {
    using Servers = support::ZooKeeperEnsemble;
    Faults faults = network_faults(proxies_, "__WRIT__");
    for (const bool leader : {true, false}) {
      faults.push_back(on_server("kill", leader, &Servers::kill, &Servers::restart));
      faults.push_back(on_server("pause", leader, &Servers::freeze, &Servers::thaw));
      faults.push_back(on_server("cut off", leader, &Servers::cut_off, &Servers::reconnect));
    }
    return faults;
  }

  /// Tells only which nodes there are, since none has an expiry of its own.
  std::vector<Key> keys(Millis ttl) override {
    std::vector<Key> found;
    for (const std::string& path : servers_.ephemerals()) found.push_back({path, ttl, ttl});
    return found;
  }

 private:
  using Action = void (support::ZooKeeperEnsemble::*)(std::size_t);

  /// Harms the server that a holder is connected to. Half the time, that can reach no other.
  Fault on_server(const std::string& verb, bool leader, Action harm, Action repair) {
    return {verb + (leader ? " the leader" : " a follower"), [=, this](FaultContext& context) {
              const std::size_t node = (servers_.leader() + (leader ? 0 : 1)) % servers_.size();
              for (std::size_t other = 0; other < proxies_.size(); ++other) {
                if (other == node) continue;
                proxies_[other].refuse();
                proxies_[other].cut();
              }
              context.victim = kProxied;
              context.workers.wait_for_grant(kProxied);
              context.workers.park(kProxied);
              if (context.random.one_in(2)) restore_proxies();
              (servers_.*harm)(node);
              sleep_until(now() + context.workload.ttl);
              context.let_fault_last();
              (servers_.*repair)(node);
              restore_proxies();
              context.workers.unpark(kProxied);
              servers_.leader();
            }};
  }

  void restore_proxies() {
    for (support::FaultProxy& proxy : proxies_) proxy.restore();
  }

  support::ZooKeeperEnsemble servers_{{.nodes = 3, .proxied = true}};
  std::deque<support::FaultProxy> proxies_;
};

}  // namespace

std::unique_ptr<Store> zookeeper() {
  return std::make_unique<ZooKeeper>();
}

}  // namespace torture
