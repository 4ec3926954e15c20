#include "contract/suite.hpp"
#include "support/redis_server.hpp"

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

 private:
  support::RedisServer server_;
  bool frozen_ = false;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(Redis, Contract, testing::Values(&contract::start<RedisStore>));

}  // namespace
