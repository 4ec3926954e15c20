#include "redlock/nodes.hpp"

namespace redlock_test {
namespace {

TEST(RedlockAge, GoesFromEveryNodeWhenTheLockIsBroken) {
  Nodes nodes{3};
  const Client client = nodes.warm_client();
  const auto with_age = [&nodes] {
    return std::count_if(nodes.begin(), nodes.end(),
                         [](const auto& node) { return !node.keys("*:age:*").empty(); });
  };
  for (const bool keep_out : {false, true}) {
    Lock lock{client, "job", {.ttl = kLongTtl}};
    EXPECT_TRUE(lock.extend(2 * kLongTtl));
    EXPECT_EVENTUALLY(with_age() == 3);
    EXPECT_TRUE(
        latchkey::break_lock(nodes.warm_client(), "job", lock.token(), {.keep_out = keep_out}));
    EXPECT_EVENTUALLY(with_age() == 0);
  }
}

}  // namespace
}  // namespace redlock_test
