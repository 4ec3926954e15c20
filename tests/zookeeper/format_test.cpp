// What is stored, and what is made of other nodes.
#include <latchkey/list.hpp>

#include "zookeeper/fixture.hpp"
#include "zookeeper/paths.hpp"

namespace zookeeper_test {
namespace {

using zk::NodeKind;
using Format = ZooKeeper;

TEST_F(Format, ALockIsThreeNodesAndItsFenceIsTheirZxid) {
  const Client lifted = client_at(url(server().address(), "?fence_base=5000000"));
  const Lock lock{lifted, "job", {.ttl = kLong, .fencing = true, .owner = "web 1"}};
  const std::string stem = chroot + "/job/_c_" + std::string{lock.token()};
  EXPECT_THAT(nodes(),
              testing::UnorderedElementsAre(stem + "-lock-0000000000", stem + "-__lock__0000000001",
                                            stem + "-__WRIT__0000000002"));
  BareSession bare{server().port()};
  EXPECT_EQ(bare.call(zk::requests::get_data(stem + "-lock-0000000000")).data, "300000");
  EXPECT_EQ(bare.call(zk::requests::get_data(stem + "-__lock__0000000001")).data, "web 1");
  EXPECT_GT(lock.fence(), 5'000'000);
  EXPECT_LT(lock.fence(), 5'000'000 + bare.call(zk::requests::empty_write()).zxid);
}

TEST_F(Format, ANameIsEscapedOnlyWhereZooKeeperNeedsIt) {
  const std::vector<std::pair<std::string, std::string>> cases{{"order:1 b", "order:1 b"},
                                                               {"café-锁", "café-锁"},
                                                               {"a/b", "a%2Fb"},
                                                               {"50%", "50%25"},
                                                               {"a\n\x7f", "a%0A%7F"},
                                                               {".", "%2E"},
                                                               {"..", "%2E."},
                                                               {"zookeeper", "zookeeper"},
                                                               {"\xff\xc3", "%FF%C3"},
                                                               {"\xc2\x85", "%C2%85"},
                                                               {"\xee\x80\x80", "%EE%80%80"},
                                                               {"🔒", "%F0%9F%94%92"}};
  for (const auto& [name, child] : cases) {
    const Lock lock{client, name};
    EXPECT_THAT(BareSession{server().port()}.call(zk::requests::get_children(chroot)).names,
                testing::Contains(child));
    EXPECT_EQ(latchkey::list(client).at(0).name, name);
  }
  EXPECT_EQ(zk::lock_path("", "zookeeper"), "/%7Aookeeper");
  EXPECT_EQ(zk::key_of_child("", "%6Aob"), std::nullopt);
  EXPECT_ERROR_SAYING(invalid_argument, "looks like a path", Lock(client, "/app/job"));
}

TEST_F(Format, ALockWorksWithoutAChroot) {
  const Client root = client_at(server().url());
  const Lock lock{root, "zookeeper"};
  EXPECT_THAT(server().ephemerals("/%7Aookeeper/"), SizeIs(3));
  EXPECT_THAT(latchkey::list(root, "zoo*"), SizeIs(1));
}

TEST_F(Format, FencesRiseAlthoughThePathIsRemovedAndNumbersStartAgain) {
  const auto fence = [&] { return support::fence_of(Lock{client, "job", {.fencing = true}}); };
  const std::int64_t first = fence();
  ASSERT_TRUE(BareSession{server().port()}.call(zk::requests::remove(chroot + "/job")).ok());
  EXPECT_GT(fence(), first);
}

TEST_F(Format, ALockThatLosesOneNodeIsLostAndTheRestAreRemoved) {
  Lock lock{client, "job", {.ttl = kLong}};
  ASSERT_TRUE(BareSession{server().port()}.call(zk::requests::remove(nodes().at(1))).ok());
  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(nodes().empty());
}

TEST_F(Format, AWaiterWhoseNodesAreDeletedQueuesAgain) {
  Lock holder{rival, "job", {.ttl = kLong}};
  auto first = queue_up(client, rival);
  const std::string token = latchkey::inspect(rival, "job").first_waiters.at(0).token;
  auto second = queue_up(rival, rival);
  std::vector<zk::Request> removals;
  for (const std::string& path : nodes()) {
    if (path.find(token) != std::string::npos) removals.push_back(zk::requests::remove(path));
  }
  ASSERT_TRUE(BareSession{server().port()}.call(zk::requests::multi(removals)).ok());
  holder.release();
  holder = second.get();
  EXPECT_EVENTUALLY(latchkey::inspect(rival, "job").waiters == 1);
  EXPECT_FALSE(is_ready(first));
  holder.release();
  EXPECT_TRUE(support::granted(first.get()));
}

TEST_F(Format, OtherDataIsNoHolderUnlessItIsNumbered) {
  ASSERT_TRUE(is_free());
  BareSession bare{server().port()};
  const auto create = [&](const std::string& path) {
    EXPECT_TRUE(bare.call(zk::requests::create(chroot + path, {}, NodeKind::persistent)).ok());
  };
  create("/job/config");
  EXPECT_TRUE(is_free());

  create("/job/item-0000000000");
  EXPECT_FALSE(is_free());
  EXPECT_ERROR_SAYING(refused, "never end", Lock(client, "job"));
  EXPECT_THAT(latchkey::list(client), IsEmpty());
  EXPECT_ERROR(refused, latchkey::break_lock(client, "job", "item-0000000000"));
  EXPECT_EVENTUALLY(nodes().empty());
}

}  // namespace
}  // namespace zookeeper_test
