#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

// These tests pin docs/protocol.md. Other versions and other languages contend for the same keys,
// so a change that breaks one of them is a break in compatibility, not a reason to edit the test.
namespace compat {

using namespace std::chrono_literals;
using latchkey::Lock;
using latchkey::ReleaseResult;
using latchkey::Resource;
using testing::ElementsAre;

/// The keys of the lock "job" under the prefix "app:". 239 is the smallest number in slot 7289.
inline const std::string kKey = "app:job";
inline const std::string kQueue = "app:latchkey:{239}:queue:app:job";
inline const std::string kHolders = "app:latchkey:{239}:holders:app:job";
inline const std::string kCounter = "app:latchkey:{239}:fence";

inline auto between(std::int64_t low, std::int64_t high) {
  return testing::AllOf(testing::Ge(low), testing::Le(high));
}

class Stored : public testing::Test {
 protected:
  std::int64_t pttl(const std::string& key) const { return server.call({"PTTL", key}).integer; }
  std::vector<std::string> members(const std::string& key) const {
    return server.call({"ZRANGE", key, "0", "-1"}).texts();
  }
  std::int64_t score(const std::string& key, const std::string& member) const {
    return static_cast<std::int64_t>(std::stod(server.call({"ZSCORE", key, member}).text));
  }
  std::int64_t microseconds() const {
    const support::Reply time = server.call({"TIME"});
    return std::stoll(time[0].text) * 1'000'000 + std::stoll(time[1].text);
  }

  /// Returns once the waiter is in the queue.
  std::future<Lock> enqueue(const Resource& resource, const latchkey::LockOptions& options = {}) {
    const std::size_t before = members(kQueue).size();
    auto lock = std::async(std::launch::async, [this, resource, options] {
      return Lock::try_acquire_for(client, resource, support::kPatience, options);
    });
    support::wait_until("the waiter to queue", [&] { return members(kQueue).size() > before; });
    return lock;
  }

  support::RedisServer server;
  const latchkey::Client client{server.url(), {.prefix = "app:", .timeout = support::kPatience}};
};

}  // namespace compat
