// Fences, and values that they guard.
#include "contract/suite.hpp"

namespace contract {

TEST_P(Contract, FencesRiseWithEachHolder) {
  const LockOptions fenced{.ttl = kLong, .fencing = true};
  if (!features.fencing) {
    EXPECT_ERROR(unsupported, Lock(client, "job", fenced));
    return;
  }
  std::int64_t last = 0;
  for (const Client& own : {client, rival, client}) {
    Lock lock{own, "job", fenced};
    EXPECT_GT(lock.fence(), last);
    last = lock.fence();
    EXPECT_TRUE(lock.extend(2 * kLong));
    lock.release();
    EXPECT_EQ(lock.fence(), last);
  }

  Lock holder{client, "job", fenced};
  auto waiter = std::async(std::launch::async, [&] { return Lock{rival, "job", fenced}; });
  EXPECT_EVENTUALLY(!features.queue || latchkey::inspect(client, "job").waiters == 1);
  holder.release();
  const Lock handed = waiter.get();
  EXPECT_GT(handed.fence(), holder.fence());

  lose("job");
  EXPECT_GT(support::fence_of(Lock(client, "job", fenced)), handed.fence());
}

TEST_P(Contract, AFenceMustBeAskedFor) {
  const Lock lock{client, "job"};
  EXPECT_ERROR_SAYING(invalid_argument, "fencing", lock.fence());
}

TEST_P(Contract, AFencedValueRefusesLowerFences) {
  using latchkey::fenced_get;
  using latchkey::fenced_set;
  if (!features.values) {
    EXPECT_ERROR(unsupported, fenced_get(client, "value", 1));
    EXPECT_ERROR(unsupported, fenced_set(client, "value", "x", 1));
    return;
  }
  EXPECT_EQ(fenced_get(client, "value", 5), std::nullopt);
  EXPECT_ERROR(stale_fence, fenced_set(rival, "value", "late", 4)) << "a read stamps, even of nil";

  const std::string bytes{"\0\xff\r\n", 4};
  fenced_set(client, "value", "", 5);
  EXPECT_EQ(fenced_get(client, "value", 5), "");
  fenced_set(client, "value", bytes, 5);
  EXPECT_EQ(fenced_get(rival, "value", 6), bytes);
  EXPECT_ERROR(stale_fence, fenced_set(client, "value", "late", 5));
  EXPECT_ERROR(stale_fence, fenced_get(client, "value", 5));

  constexpr std::int64_t highest = (std::int64_t{1} << 53) - 1;
  EXPECT_EQ(fenced_get(rival, "value", highest), bytes);
  EXPECT_ERROR_SAYING(stale_fence, std::to_string(highest),
                      fenced_get(client, "value", highest - 1));
  EXPECT_ERROR(invalid_argument, fenced_get(client, "value", highest + 1));
  EXPECT_ERROR(invalid_argument, fenced_set(client, "value", "x", 0));
  EXPECT_ERROR(invalid_argument,
               fenced_set(client, "value", std::string(16 * 1024 * 1024 + 1, 'x'), highest));
}

}  // namespace contract
