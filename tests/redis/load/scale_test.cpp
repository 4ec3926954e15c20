// Calls that concern very many locks or holders work in short steps, and in linear time.

#include <latchkey/list.hpp>
#include <latchkey/metrics.hpp>
#include <latchkey/testing.hpp>

#include "redis/load/fixture.hpp"

namespace waiting {
namespace {

using Scale = OnRedis;

std::vector<Lock> take_each(const Client& client, const std::vector<std::string>& names) {
  std::vector<Lock> locks;
  locks.reserve(names.size());
  for (const std::string& name : names) locks.emplace_back(client, name, lasting);
  return locks;
}

// `group` runs between the steps of a scrape, so it can change the locks in the middle of one.
TEST(Scrape, GoesInStepsAndCountsEachLastingLockOnceWhileOthersComeAndGo) {
  const Client client = latchkey::testing::Store{}.client();
  std::vector<Lock> lasting_locks;
  std::vector<Lock> passing;
  for (const std::string& name : numbers(2000)) {
    lasting_locks.emplace_back(client, 'l' + name, lasting);
    passing.emplace_back(client, 'p' + name, lasting);
  }
  std::shuffle(passing.begin(), passing.end(), std::mt19937{1});  // NOLINT(*-generator-seed)

  std::array<std::map<std::string, int>, 2> seen;
  std::function<void(std::size_t)> scrape = [&](std::size_t which) {
    const latchkey::Metrics metrics{{.group = [&](std::string_view name) {
      ++seen[which][std::string{name}];
      if (which == 0 && seen[0].size() == 1) scrape(1);
      if (which == 1 && !passing.empty()) {
        passing.pop_back();
        if (passing.size() % 10 == 0) {
          lasting_locks.emplace_back(client, "new" + std::to_string(passing.size()), lasting);
        }
      }
      return std::string{name.substr(0, 1)};
    }}};
    metrics.track(client);
    EXPECT_THAT(metrics.text(), testing::HasSubstr("latchkey_holds{group=\"l\"} 2000\n"));
  };
  scrape(0);

  for (const auto& names : seen) EXPECT_THAT(names, testing::Each(testing::Pair(testing::_, 1)));
  EXPECT_LE(seen[0].size(), 2000U + 512) << "all that were released after its first step";
}

TEST(TestStore, ListsInStepsAndLosesOneLockOfMany) {
  const latchkey::testing::Store store;
  const Client client = store.client();
  const std::vector<Lock> locks = take_each(client, numbers(2500));
  std::uint64_t examined = 0;
  std::size_t found = 0;
  latchkey::list(client, "*", [&](const latchkey::ListPage& page) {
    EXPECT_LE(page.keys_examined - std::exchange(examined, page.keys_examined), 1000U);
    found += page.locks.size();
    return true;
  });
  EXPECT_EQ(found, locks.size());

  EXPECT_TRUE(store.lose("1000"));
  EXPECT_FALSE(locks.front().held());
  EXPECT_EQ(std::ranges::count_if(locks, [](const Lock& lock) { return lock.held(); }), 2499);
}

TEST_F(Scale, ListTakesMoreLongKeysThanFitInOneReply) {
  const std::string stem(30'000, 'k');
  support::RedisConnection raw = server.connect();
  for (const std::string& number : numbers(1200)) raw.call({"SET", stem + number, "data"});
  const Lock lock{redis, stem + "lock", lasting};
  const auto locks = latchkey::list(redis, "*lock");
  ASSERT_EQ(locks.size(), 1U);
  EXPECT_TRUE(locks.front().name == stem + "lock");
}

TEST_F(Scale, BreakingEachReaderReadsTheHoldersOnce) {
  std::vector<Lock> readers;
  for (const std::string& owner : numbers(400, std::string(1000, 'o'))) {
    readers.emplace_back(redis, Resource::shared("job"), LockOptions{.ttl = 1h, .owner = owner});
  }
  const Client operators = connect();
  const auto bytes_read = [this] { return std::stod(server.info("total_net_output_bytes")); };
  const double before = bytes_read();
  for (const Lock& reader : readers) {
    EXPECT_TRUE(latchkey::break_lock(operators, "job", reader.token()));
  }
  // A stall of over a second has them read again.
  EXPECT_LT(bytes_read() - before, 10 * 400 * 1000);
}

TEST_F(Scale, ALockOnManyLongNamesLeavesNoneHeldIfTheLastIsBusy) {
  const auto names = numbers(48, std::string(65'000, 'n'));
  server.call({"SET", names.back(), "theirs", "PX", "3600000"});
  const Lock lock = Lock::try_acquire(redis, Resource::all(names), lasting);
  EXPECT_TRUE(lock.empty());
  EXPECT_EQ(server.keys().size(), 1U);
}

TEST_F(Scale, ALockOnManyLongNamesIsRenewedInFullOrLost) {
  const auto names = numbers(48, std::string(65'000, 'n'));
  Lock lock{redis, Resource::all(names), lasting};
  EXPECT_TRUE(lock.extend(5h));
  for (const std::string& name : names) EXPECT_GT(server.call({"TTL", name}).integer, 4 * 3600);
  server.call({"DEL", names.front()});
  EXPECT_FALSE(lock.extend(6h));
  EXPECT_EQ(lock.release(), latchkey::ReleaseResult::lost);
  EXPECT_EQ(server.keys().size(), 0U);
}

}  // namespace
}  // namespace waiting
