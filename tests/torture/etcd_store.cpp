#include <sstream>

#include "support/etcd_cluster.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

class Etcd final : public Store {
 public:
  Etcd() {
    for (std::size_t node = 0; node < etcd_.size(); ++node) proxies_.emplace_back(etcd_.port(node));
  }

  Routes routes() const override {
    Routes routes = same_route(etcd_.url());
    std::string url;
    for (const auto& proxy : proxies_) url += (url.empty() ? "etcd://" : ",") + proxy.address();
    routes.at(kProxied) = {url};
    return routes;
  }

  Faults faults() override {
    Faults faults = network_faults(proxies_);
    faults.push_back(on_holder("kill the leader",
                               [this](FaultContext& context, std::size_t) { kill(context, 1); }));
    faults.push_back(on_holder("lose the quorum",
                               [this](FaultContext& context, std::size_t) { kill(context, 2); }));
    faults.push_back(on_holder("pause the leader", [this](FaultContext& context, std::size_t) {
      const std::size_t leader = etcd_.leader();
      etcd_.freeze(leader);
      context.let_fault_last();
      // On waking, a deposed leader may revoke leases that its successor has renewed.
      const Span woke = timed([&] { etcd_.thaw(leader); });
      etcd_.wait_until_healthy();
      context.history.hazards.push_back({Hazard::Cause::stalled_etcd_leader_wakes, woke, now()});
    }));
    return faults;
  }

  /// Tells only whether a key has a lease: etcd lengthens every lease when its leader changes.
  std::vector<Key> keys(Millis ttl) override {
    std::vector<Key> found;
    std::istringstream lines{etcd_.etcdctl({"get", "", "--prefix", "--write-out=fields"})};
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(R"("Key")")) found.push_back({line, ttl, ttl});
      if (line == R"("Lease" : 0)") found.back().left.reset();
    }
    return found;
  }

 private:
  void kill(FaultContext& context, std::size_t count) {
    const std::size_t leader = etcd_.leader();
    for (std::size_t i = 0; i < count; ++i) etcd_.kill((leader + i) % etcd_.size());
    context.let_fault_last();
    for (std::size_t i = 0; i < count; ++i) etcd_.restart((leader + i) % etcd_.size());
    etcd_.wait_until_healthy();
  }

  support::EtcdCluster etcd_{{.nodes = 3}};
  std::deque<support::FaultProxy> proxies_;
};

}  // namespace

std::unique_ptr<Store> etcd() {
  return std::make_unique<Etcd>();
}

}  // namespace torture
