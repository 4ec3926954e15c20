// What latchkey stores and sends.
#include <latchkey/run_once.hpp>
#include <latchkey/single_flight.hpp>

#include "compat/fixture.hpp"
#include "support/request_log.hpp"

namespace compat {
namespace {

using testing::_;
using testing::MatchesRegex;

const std::string kUuid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";

TEST_F(Stored, ALockIsAStringWithItsTokenAndOwner) {
  {
    const Lock lock{client, "job"};
    EXPECT_THAT(server.keys(), ElementsAre(kKey));
    EXPECT_EQ(server.call({"GET", kKey}), lock.token());
    EXPECT_THAT(pttl(kKey), between(15'000, 30'000));
  }
  const std::string owner{"host 1\0\xff", 8};
  Lock lock{client, "job", {.owner = owner}};
  EXPECT_EQ(server.call({"GET", kKey}), std::string{lock.token()} + ' ' + owner);

  server.call({"SET", kKey, std::string{lock.token()}});
  EXPECT_EQ(lock.release(), ReleaseResult::lost) << "the whole value is compared";
}

TEST_F(Stored, AnUncontendedPlainLockIsTwoRequests) {
  Lock(client, "job").release();
  support::RequestLog log{server};
  Lock lock{client, "job", {.watchdog = true}};
  lock.release();

  const std::string token{lock.token()};
  EXPECT_THAT(log.take(), ElementsAre(ElementsAre("SET", kKey, token, "NX", "PX", "30000"),
                                      ElementsAre("EVALSHA", _, "2", kKey, kQueue, token)));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Stored, AFencedLockIsTwoRequests) {
  ASSERT_EQ(Lock(client, "job", {.fencing = true}).release(), ReleaseResult::released);
  support::RequestLog log{server};
  Lock lock{client, "job", {.fencing = true}};
  lock.release();

  const std::string token{lock.token()};
  EXPECT_THAT(log.take(),
              ElementsAre(ElementsAre("EVALSHA", _, "3", kKey, kQueue, kCounter, token, "30000"),
                          ElementsAre("EVALSHA", _, "2", kKey, kQueue, token)));
}

TEST_F(Stored, TheFirstRenewalWritesTheAgeAndLaterOnesNameOnlyTheLock) {
  const std::string age = "app:latchkey:{239}:age:app:job";
  Lock lock{client, "job"};
  const std::string token{lock.token()};
  ASSERT_TRUE(lock.extend(1min));
  EXPECT_THAT(server.call({"GET", age}).text, MatchesRegex(token + " 6[0-9]{5}"));
  EXPECT_THAT(pttl(age), between(500'000, 600'000));

  support::RequestLog log{server};
  ASSERT_TRUE(lock.extend(1min));
  EXPECT_THAT(log.take(), ElementsAre(ElementsAre("EVALSHA", _, "1", kKey, token, "60000")));
  lock.release();
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Stored, AHandoffIsThePrefixTheNameTheTokenAndAChecksum) {
  const std::string token = "6f1c22de-0000-4000-8000-0123456789ab";
  server.call({"SET", kKey, token + " web-3", "PX", "60000"});
  const Lock lock = Lock::adopt(client, "lk1.6170703a.6a6f62." + token + ".07beab4a");
  EXPECT_EQ(server.call({"GET", kKey}), lock.token());
}

TEST_F(Stored, TheUrlChoosesTheDatabase) {
  const Lock lock{latchkey::Client{server.url() + "/3"}, "job"};
  EXPECT_THAT(server.info("db3"), testing::StartsWith("keys=2,"));  // With the grace's record.
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Stored, AFenceIsTheServersTimeAndIsKeptInTheSlotsCounter) {
  const std::int64_t before = microseconds();
  const std::int64_t fence = support::fence_of(Lock{client, "job", {.fencing = true}});
  EXPECT_THAT(fence, between(before, microseconds()));
  EXPECT_THAT(server.keys(), ElementsAre(kCounter));
  EXPECT_EQ(server.call({"GET", kCounter}), std::to_string(fence));
  EXPECT_EQ(pttl(kCounter), -1);
}

TEST_F(Stored, AFencedValueIsAHash) {
  EXPECT_EQ(latchkey::fenced_get(client, "stock", 1'800'000'000'000'001), std::nullopt);
  EXPECT_THAT(server.call({"HGETALL", "app:stock"}).texts(),
              ElementsAre("fence", "1800000000000001"));

  latchkey::fenced_set(client, "stock", "9", 1'800'000'000'000'002);
  EXPECT_THAT(server.call({"HMGET", "app:stock", "fence", "value", "writer", "write"}).texts(),
              ElementsAre("1800000000000002", "9", MatchesRegex("1800000000000002 " + kUuid),
                          MatchesRegex("[1-9][0-9]*")));
  EXPECT_EQ(server.call({"HLEN", "app:stock"}), 4);
  EXPECT_EQ(pttl("app:stock"), -1);
}

TEST_F(Stored, WaitersAreEntriesInASortedSetThatExpires) {
  Lock holder{client, "job"};
  const std::int64_t before = microseconds();
  auto writer = enqueue("job", {.owner = "host 1"});
  auto reader = enqueue(Resource::shared("job"), {.ttl = 900ms});
  auto permit = enqueue(Resource::permit("job", 3));

  EXPECT_THAT(server.keys(), ElementsAre(kKey, kQueue));
  EXPECT_THAT(pttl(kQueue), between(1, 5000));
  const std::vector<std::string> entries = members(kQueue);
  for (const std::string& entry : entries) {
    EXPECT_THAT(score(kQueue, entry), between(before, microseconds()));
  }
  const std::string channel = server.call({"PUBSUB", "CHANNELS"})[0].text;
  EXPECT_THAT(channel, MatchesRegex("app:latchkey:wake:" + kUuid));

  holder.release();
  const auto tail = [id = channel.substr(channel.rfind(':') + 1)](const char* ms, Lock lock) {
    return id + ' ' + ms + ' ' + std::string{lock.token()};
  };
  const std::string first = "1 exclusive " + tail("1000", writer.get()) + " host 1";
  const std::string second = "1 shared " + tail("900", reader.get());
  const std::string third = "1 permits:3 " + tail("1000", permit.get());
  EXPECT_THAT(entries, ElementsAre(first, second, third));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Stored, AGroupIsAValueInTheLockKeyAndASetOfLeases) {
  const std::int64_t before = microseconds() / 1000;
  Lock first{client, Resource::shared("job"), {.ttl = 5min, .fencing = true}};
  Lock second{client, Resource::shared("job"), {.ttl = 1min, .owner = "host 2"}};
  const std::int64_t after = microseconds() / 1000;
  const std::string one{first.token()};
  const std::string two = std::string{second.token()} + " host 2";

  const std::string group = server.call({"GET", kKey}).text;
  EXPECT_THAT(group, MatchesRegex("latchkey:shared " + one + ":[0-9]{16}"));
  EXPECT_THAT(server.keys(), ElementsAre(kKey, kCounter, kHolders));
  ASSERT_THAT(members(kHolders), ElementsAre(group, two, one));
  EXPECT_EQ(score(kHolders, group), -first.fence());
  EXPECT_THAT(score(kHolders, one) - 300'000, between(before, after));
  EXPECT_THAT(score(kHolders, two) - 60'000, between(before, after));

  // Both keys last as long as the longest lease, and no longer.
  for (const std::string& key : {kKey, kHolders}) EXPECT_THAT(pttl(key), between(270'000, 300'000));
  first.release();
  for (const std::string& key : {kKey, kHolders}) EXPECT_THAT(pttl(key), between(30'000, 60'000));
  EXPECT_EQ(server.call({"GET", kKey}), group);
  second.release();
  EXPECT_THAT(server.keys(), ElementsAre(kCounter));
}

TEST_F(Stored, APermitWithAnotherCountChangesThatAndKeepsTheGroupsId) {
  const Lock first{client, Resource::permit("job", 1)};
  const std::string id = server.call({"GET", kKey}).text.substr(sizeof "latchkey:permits:1");
  const Lock second{client, Resource::permit("job", 12)};
  EXPECT_EQ(server.call({"GET", kKey}), "latchkey:permits:12 " + id);
  EXPECT_THAT(members(kHolders), ElementsAre("latchkey:permits:12 " + id, testing::_, testing::_));
  EXPECT_EQ(score(kHolders, "latchkey:permits:12 " + id), 0);
  EXPECT_THAT(pttl(kKey), between(1, 30'000));
}

TEST_F(Stored, PermitsCarryTheirCountAndNoFence) {
  const Lock lock{client, Resource::permit("job", 12)};
  const std::string group = server.call({"GET", kKey}).text;
  EXPECT_THAT(group, MatchesRegex("latchkey:permits:12 " + kUuid + ":[0-9]{16}"));
  EXPECT_THAT(members(kHolders), ElementsAre(group, lock.token()));
  EXPECT_EQ(score(kHolders, group), 0);
}

TEST_F(Stored, SeveralNamesAreOrdinaryLocksWithOneValue) {
  const Lock lock{client, Resource::all({"b", "a"})};
  EXPECT_THAT(server.keys(), ElementsAre("app:a", "app:b"));
  EXPECT_THAT(server.call({"MGET", "app:a", "app:b"}).texts(),
              ElementsAre(lock.token(), lock.token()));
}

TEST_F(Stored, APeriodsMarkerIsALockOnASideKey) {
  EXPECT_TRUE(latchkey::run_once(client, "job", 1000s, [] {}));
  const std::string marker = "app:latchkey:{239}:once:app:job";
  const std::string record = "app:job:latchkey:{239}:run";
  EXPECT_THAT(server.keys(), ElementsAre(record, marker));
  const std::string token = server.call({"GET", marker}).text;
  EXPECT_THAT(token, MatchesRegex(kUuid));
  EXPECT_THAT(server.call({"GET", record}).text,
              MatchesRegex(kUuid + (' ' + token) + " 4 1000000 100[0-9]{5} 900000 0 [0-9]{13} "));
  EXPECT_THAT(pttl(marker), between(870'000, 900'000));
  EXPECT_THAT(pttl(record), between(9'970'000, 10'000'000));
}

TEST_F(Stored, ARunThatFailedLeavesAKeyWithItsMarkersToken) {
  EXPECT_THROW(latchkey::run_once(client, "job", 1000s, [] { throw std::logic_error{"job"}; }),
               std::logic_error);
  const std::string token = server.call({"GET", "app:latchkey:{239}:once:app:job"}).text;
  const std::string key = "app:job:latchkey:{239}:unfinished";
  EXPECT_THAT(server.call({"GET", key}).text, MatchesRegex(kUuid + (' ' + token)));
  EXPECT_THAT(pttl(key), between(9'970'000, 10'000'000));
}

TEST_F(Stored, TheGraceIsRecordedUnderTheServersRunAndSecondReplicationIds) {
  server.restart_empty();
  const Lock lock{client, "job"};
  const std::string key = "app:latchkey:{3560}:grace";
  EXPECT_EQ(server.call({"GET", key}).text,
            server.info("run_id") + ':' + server.info("master_replid2"));
  EXPECT_LE(server.call({"PTTL", key}).integer, 63'072'000'000 - 1000);
  EXPECT_EQ(lock.token().substr(18, 6), "-b10c-");
}

TEST_F(Stored, ABrokenLockHoldsAPlaceholderThatIsMadeFromItsToken) {
  Lock lock{client, "job", {.owner = "web-3"}};
  const std::string token{lock.token()};
  EXPECT_TRUE(latchkey::break_lock(client, "job", token));
  EXPECT_EQ(server.call({"GET", kKey}).text,
            "00000000-0000-4000-8000-" + token.substr(24) + " broken: " + token);
  lock.release();
}

TEST_F(Stored, ACacheEntryIsAStringBuiltUnderALockOnASideKey) {
  const auto build = [&] {
    const std::string lock = "app:latchkey:{239}:flight:app:job";
    EXPECT_THAT(server.keys(), ElementsAre(lock));
    EXPECT_THAT(pttl(lock), between(1, 10'000));
    return "page";
  };
  EXPECT_EQ(latchkey::single_flight(client, "job", 1min, build), "page");
  EXPECT_EVENTUALLY(server.keys() == std::vector<std::string>{kKey});
  EXPECT_EQ(server.call({"GET", kKey}), "page");
  EXPECT_THAT(pttl(kKey), between(30'000, 60'000));
}

}  // namespace
}  // namespace compat
