#include "contract/redis_contents.hpp"
#include "contract/suite.hpp"
#include "redlock/nodes.hpp"

namespace {

class RedlockStore final : public contract::Store {
 public:
  contract::Features features() const override { return {.ages = true}; }
  latchkey::Client client(latchkey::ClientOptions options) const override {
    for (const support::RedisServer& node : nodes_) {
      if (!frozen_) node.end_grace(options.prefix);
    }
    return nodes_.client(std::move(options));
  }
  void freeze() override {
    for (support::RedisServer& node : nodes_) node.freeze();
    frozen_ = true;
  }
  void thaw() override {
    for (support::RedisServer& node : nodes_) node.thaw();
    frozen_ = false;
  }
  void lose(const std::string& key) override {
    for (support::RedisServer& node : nodes_) node.call({"DEL", key});
  }
  std::vector<std::string> contents(const std::string& prefix) override {
    return contract::contents_of_all(nodes_, prefix);
  }

 private:
  redlock_test::Nodes nodes_{3};
  bool frozen_ = false;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(Redlock, Contract, testing::Values(&contract::start<RedlockStore>));

}  // namespace
