// Holders that outlast their lease, and counters that are lost.
#include <csignal>
#include <cstdlib>
#include <latchkey/detail/client/lock_access.hpp>
#include <vector>

#include "redis/faults/fixtures.hpp"

namespace faults {
namespace {

using FenceFault = Direct;

TEST_F(FenceFault, TheHolderIsPausedBetweenItsReadAndItsWrite) {
  latchkey::fenced_set(client, "stock", "10", 1);
  auto paused = support::fork_test([&] {
    const Lock lock{client, "job", {.ttl = 1s, .watchdog = true, .fencing = true}};
    EXPECT_EQ(latchkey::fenced_get(client, "stock", lock.fence()), "10");
    std::raise(SIGSTOP);
    EXPECT_FALSE(lock);
    EXPECT_ERROR(stale_fence, latchkey::fenced_set(client, "stock", "9", lock.fence()));
  });
  const std::string status = "/proc/" + std::to_string(paused.pid()) + "/status";
  ASSERT_EVENTUALLY(support::read_file(status).find("(stopped)") != std::string::npos);

  // The new holder has only read so far, and that must be enough.
  const Lock lock{rival, "job", {.fencing = true}};
  EXPECT_EQ(latchkey::fenced_get(rival, "stock", lock.fence()), "10");
  paused.resume();
  EXPECT_TRUE(support::succeeds(paused));
  EXPECT_EQ(latchkey::fenced_get(rival, "stock", lock.fence()), "10");
}

// CMakeLists.txt runs it once more with a million names. The default is still more than the bound.
TEST_F(FenceFault, ManyDistinctFencedNames) {
  constexpr int usual = 17'000;
  const char* setting = std::getenv("LATCHKEY_TEST_NAMES");
  const int count = setting != nullptr ? std::stoi(setting) : usual;
  const LockOptions fenced{.ttl = kLong, .fencing = true};

  constexpr int batch = 1000;
  std::int64_t highest = 0;
  for (int first = 0; first < count; first += batch) {
    std::vector<std::string> names(batch);
    int number = first;
    for (std::string& name : names) name = std::to_string(number++);
    Lock lock{rival, Resource::all(names), fenced};
    highest = std::max(highest, lock.fence(names.front()));
    if (first < usual) {
      ASSERT_EQ(lock.release(), ReleaseResult::released);
    } else {
      // As if the holder had died and its keys expired, which takes half as long as releasing.
      latchkey::detail::LockAccess::leave_to_expire(std::move(lock));
      names.insert(names.begin(), "DEL");
      ASSERT_EQ(server.call(names), batch);
    }
  }
  EXPECT_GE(server.calls("time"), count) << "each name was given a fence";
  EXPECT_LE(server.keys().size(), 16384U);

  server.call({"FLUSHALL"});
  const std::int64_t after_flush = support::fence_of(Lock{rival, "0", fenced});
  EXPECT_GT(after_flush, highest);
  server.restart_empty();
  EXPECT_GT(support::fence_of(Lock(rival, "0", fenced)), after_flush);
}

TEST_F(FenceFault, TheServersClockIsBehindTheCounter) {
  Lock(client, "job", {.fencing = true}).release();
  const std::string counter = server.keys("*:fence").at(0);
  constexpr std::int64_t ahead = (std::int64_t{1} << 53) - 10;
  server.call({"SET", counter, std::to_string(ahead)});
  EXPECT_EQ(support::fence_of(Lock(client, "job", {.fencing = true})), ahead + 1);
  EXPECT_EQ(support::fence_of(Lock(client, Resource::shared("job"), {.fencing = true})), ahead + 2);
}

TEST_F(FenceFault, AFenceThatCannotBeMintedLeavesNoLock) {
  Lock(client, "job", {.fencing = true}).release();
  const std::string counter = server.keys("*:fence").at(0);
  server.call({"DEL", counter});
  server.call({"HSET", counter, "field", "data"});
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    EXPECT_ERROR(refused, Lock(client, resource, {.fencing = true}));
    EXPECT_FALSE(exists("job"));
  }
}

}  // namespace
}  // namespace faults
