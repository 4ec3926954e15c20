// What listing does to the keys of a server that is also a cache.

#include <latchkey/list.hpp>

#include "common.hpp"

namespace redis_test {
namespace {

TEST(Listing, LeavesTheIdleTimeOfOtherKeysAlone) {
  const RedisServer server;
  const Client client{server.url(), patient()};
  const Lock lock{client, "job", kLong};
  std::vector<support::Command> data{{"SET", "text", "x"},
                                     {"SET", "token", std::string{lock.token()}},
                                     {"HSET", "hash", "a", "b"},
                                     {"RPUSH", "list", "a"},
                                     {"ZADD", "expiring set", "1", "a"}};
  // Before Redis 7.2, nothing tells such a key from a lock without touching it.
  const bool has_no_touch = server.try_call({"CLIENT", "NO-TOUCH", "OFF"}).text == "OK";
  if (has_no_touch) data.push_back({"SET", "expiring text", "x"});
  const auto age = [&server](const std::string& key) {
    server.call({"RESTORE", key, key.starts_with("expiring") ? "3600000" : "0",
                 server.call({"DUMP", key}).text, "REPLACE", "IDLETIME", "1000"});
  };
  for (const support::Command& command : data) {
    server.call(command);
    age(command[1]);
  }

  EXPECT_THAT(latchkey::list(client),
              testing::ElementsAre(testing::Field(&latchkey::ListedLock::name, "job")));
  for (const support::Command& command : data) {
    EXPECT_GE(server.call({"OBJECT", "IDLETIME", command[1]}).integer, 999) << command[1];
  }

  // The client's own requests count as uses again.
  age("text");
  latchkey::inspect(client, "text");
  EXPECT_LT(server.call({"OBJECT", "IDLETIME", "text"}).integer, 999);
}

}  // namespace
}  // namespace redis_test
