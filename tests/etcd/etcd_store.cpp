#include <iterator>
#include <sstream>

#include <latchkey/etcd.hpp>

#include "contract/suite.hpp"
#include "support/etcd_cluster.hpp"

namespace {

class EtcdStore final : public contract::Store {
 public:
  contract::Features features() const override {
    return {.fencing = true,
            .all = true,
            .queue = true,
            .shortest_lease = std::chrono::seconds{1},
            .lease_step = std::chrono::seconds{1},
            .keeps_tokens = false};
  }
  latchkey::Client client(latchkey::ClientOptions options) const override {
    return latchkey::etcd::connect(cluster_.url(), std::move(options));
  }
  void freeze() override { cluster_.freeze(0); }
  void thaw() override {
    cluster_.thaw(0);
    cluster_.wait_until_healthy();
  }
  void lose(const std::string& key) override { cluster_.etcdctl({"del", "--prefix", key + '/'}); }
  std::vector<std::string> contents(const std::string& prefix) override {
    std::istringstream keys{cluster_.etcdctl({"get", "--prefix", "--keys-only", prefix})};
    return {std::istream_iterator<std::string>{keys}, {}};
  }

 private:
  support::EtcdCluster cluster_;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(Etcd, Contract, testing::Values(&contract::start<EtcdStore>));

}  // namespace
