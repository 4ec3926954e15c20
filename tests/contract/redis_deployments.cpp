// Redis where waiters must poll, and a Cluster. CMakeLists.txt runs only the liveness cases here.
#include <stdexcept>

#include "contract/redis_contents.hpp"
#include "contract/suite.hpp"
#include "support/redis_cluster.hpp"

namespace {

class LivenessStore : public contract::Store {
 public:
  void freeze() override { not_needed(); }
  void thaw() override { not_needed(); }
  void lose(const std::string& /*key*/) override { not_needed(); }

 private:
  static void not_needed() { throw std::logic_error{"this store is only for the liveness cases"}; }
};

/// One Redis, and a user that lacks something.
class AclStore : public LivenessStore {
 public:
  latchkey::Client client(latchkey::ClientOptions options) const override {
    server_.end_grace(options.prefix);
    return latchkey::Client{"redis://app:secret@" + server_.address(), std::move(options)};
  }
  std::vector<std::string> contents(const std::string& prefix) override {
    return contract::contents_of(server_, prefix);
  }

 protected:
  explicit AclStore(const char* rule) {
    server_.call({"ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", "resetchannels", rule});
  }

 private:
  support::RedisServer server_;
};

/// What Redis 7 gives a user by default.
class NoChannels final : public AclStore {
 public:
  NoChannels() : AclStore{"resetchannels"} {}
  contract::Features features() const override {
    return {.fencing = true, .groups = true, .all = true};
  }
};

class NoQueue final : public AclStore {
 public:
  NoQueue() : AclStore{"-time"} {}
  contract::Features features() const override { return {.all = true}; }
};

class ClusterStore final : public LivenessStore {
 public:
  contract::Features features() const override {
    return {.fencing = true, .groups = true, .all = true, .queue = true};
  }
  latchkey::Client client(latchkey::ClientOptions options) const override {
    options.restart_grace = std::chrono::milliseconds{20};  // Each test's prefix has its own.
    return latchkey::Client{cluster_.url(), std::move(options)};
  }
  std::vector<std::string> contents(const std::string& prefix) override {
    return contract::contents_of_all(cluster_.nodes(), prefix);
  }

 private:
  support::RedisCluster cluster_;
};

using contract::Contract;
INSTANTIATE_TEST_SUITE_P(NoChannels, Contract, testing::Values(&contract::start<NoChannels>));
INSTANTIATE_TEST_SUITE_P(NoQueue, Contract, testing::Values(&contract::start<NoQueue>));
INSTANTIATE_TEST_SUITE_P(Cluster, Contract, testing::Values(&contract::start<ClusterStore>));

}  // namespace
