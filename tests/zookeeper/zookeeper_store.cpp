#include <latchkey/zookeeper.hpp>

#include "contract/suite.hpp"
#include "support/zookeeper_ensemble.hpp"

namespace {

class ZooKeeperStore final : public contract::Store {
 public:
  contract::Features features() const override {
    return {.fencing = true,
            .all = true,
            .queue = true,
            .periods = false,
            .longest_validity = std::chrono::hours{1}};
  }
  // The session outlasts every test, so that no expiry can stand in for a release.
  latchkey::Client client(latchkey::ClientOptions options) const override {
    return latchkey::zookeeper::connect(server_.url() + "/app/locks?session_timeout=1h",
                                        std::move(options));
  }
  void freeze() override { server_.freeze(0); }
  void thaw() override {
    server_.thaw(0);
    server_.leader();
  }
  void lose(const std::string& key) override {
    const latchkey::Client admin = client({.timeout = support::kPatience});
    latchkey::break_lock(admin, key, latchkey::inspect(admin, key).holders.at(0).token,
                         {.keep_out = false});
  }
  std::vector<std::string> contents(const std::string& prefix) override {
    return server_.ephemerals("/app/locks/" + prefix.substr(0, prefix.find(':')));
  }

 private:
  support::ZooKeeperEnsemble server_;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(ZooKeeper, Contract, testing::Values(&contract::start<ZooKeeperStore>));

}  // namespace
