#include "contract/redis_contents.hpp"
#include "contract/suite.hpp"

namespace {

class RedisStore final : public contract::Store {
 public:
  contract::Features features() const override {
    return {.fencing = true,
            .groups = true,
            .all = true,
            .values = true,
            .replicas = true,
            .queue = true,
            .transfers = true,
            .ages = true};
  }
  latchkey::Client client(latchkey::ClientOptions options) const override {
    if (!frozen_) server_.end_grace(options.prefix);
    return latchkey::Client{server_.url(), std::move(options)};
  }
  void freeze() override {
    frozen_ = true;
    server_.freeze();
  }
  void thaw() override {
    server_.thaw();
    frozen_ = false;
  }
  void lose(const std::string& key) override { server_.call({"DEL", key}); }
  std::vector<std::string> contents(const std::string& prefix) override {
    return contract::contents_of(server_, prefix);
  }

 private:
  support::RedisServer server_;
  bool frozen_ = false;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(Redis, Contract, testing::Values(&contract::start<RedisStore>));

}  // namespace
