// Beside the real Curator and kazoo.
#include <deque>
#include <filesystem>

#include <latchkey/list.hpp>

#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

/// The command that runs one of the Java programs in peers/.
std::vector<std::string> java(const std::string& program) {
  static const support::TempDir classes;
  std::string path = support::ZooKeeperEnsemble::class_path() + ':' + classes.path();
  for (const char* jar : {"curator-client", "curator-framework", "curator-recipes", "guava"}) {
    path.append(":/usr/share/java/").append(jar).append(".jar");
  }
  if (!std::filesystem::exists(classes.file(program + ".class"))) {
    EXPECT_TRUE(
        support::succeeds(support::Process{{"javac", "-J-XX:TieredStopAtLevel=1", "-cp", path, "-d",
                                            classes.path(), PEERS "/" + program + ".java"}}));
  }
  return {"java", "-Xmx64m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path, program};
}

struct Recipe {
  std::string library;
  std::string kind;
};

class Peer {
 public:
  Peer(const Recipe& recipe, const std::string& address, const std::string& path)
      : process_{command(recipe, address, path)} {}

  bool holds() const { return process_.out().find("holding") != std::string::npos; }
  void wait_for_lock() { process_.wait_for_output("holding"); }
  void wait_for_request() { process_.wait_for_output("asked to let go"); }
  void release() {
    support::write_file(dir_.file("release"), "");
    EXPECT_TRUE(support::succeeds(process_));
  }

 private:
  std::vector<std::string> command(const Recipe& recipe, const std::string& address,
                                   const std::string& path) const {
    std::vector<std::string> words{"/usr/bin/python3", PEERS "/kazoo_peer.py"};
    if (recipe.library == "curator") words = java("CuratorPeer");
    words.insert(words.end(), {address, path, recipe.kind, dir_.file("release")});
    return words;
  }

  support::TempDir dir_;
  support::Process process_;
};

class Neighbour : public ZooKeeper, public testing::WithParamInterface<Recipe> {
 protected:
  Peer& start_peer() {
    return peers_.emplace_back(GetParam(), server().address(), chroot + "/job");
  }

  std::size_t watches() const { return server().watches(chroot + '/').size(); }

  /// Returns once it has decided to wait, which shows as one more watch.
  Peer& queue_peer() {
    const auto before = watches();
    Peer& peer = start_peer();
    support::wait_until("the peer to wait", [&] { return peer.holds() || watches() > before; });
    EXPECT_FALSE(peer.holds());
    return peer;
  }

 private:
  std::deque<Peer> peers_;
};

TEST_P(Neighbour, WaitsForLatchkeyAndLatchkeyForIt) {
  Lock first{client, "job", {.ttl = kLong}};
  Peer& peer = queue_peer();
  EXPECT_TRUE(first.extend(kLong));
  EXPECT_FALSE(support::eventually([&] { return peer.holds(); }, 200ms));
  first.release();
  peer.wait_for_lock();

  EXPECT_FALSE(is_free());
  const latchkey::LockInfo info = latchkey::list(rival).at(0).info;
  using Kind = latchkey::LockInfo::Kind;
  EXPECT_EQ(info.kind, GetParam().kind == "read" ? Kind::shared : Kind::exclusive);
  EXPECT_EQ(info.holders.at(0).owner == "kazoo", GetParam().library == "kazoo");
  auto waiter = queue_up(client, rival);
  EXPECT_EQ(waiter.wait_for(200ms), std::future_status::timeout);
  peer.release();
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_P(Neighbour, SharesOneQueueInOrderOfArrival) {
  Peer& first = start_peer();
  first.wait_for_lock();
  auto second = queue_up(client, rival);
  EXPECT_EVENTUALLY(watches() == 1);
  Peer& third = queue_peer();
  // kazoo's readers before 2.9 also wait for writers that come after them.
  const bool writer_may_follow = GetParam().library != "kazoo" || GetParam().kind != "read";
  auto fourth = writer_may_follow ? queue_up(rival, rival) : std::future<Lock>{};

  first.release();
  Lock lock = second.get();
  EXPECT_TRUE(lock);
  EXPECT_FALSE(support::eventually([&] { return third.holds(); }, 200ms));
  lock.release();
  third.wait_for_lock();
  EXPECT_TRUE(!fourth.valid() || !is_ready(fourth));
  third.release();
  EXPECT_TRUE(!fourth.valid() || support::granted(fourth.get()));
}

TEST_P(Neighbour, CanHaveItsLockBroken) {
  start_peer().wait_for_lock();
  EXPECT_TRUE(latchkey::break_lock(rival, "job", holder().token));
  EXPECT_FALSE(is_free());
  EXPECT_TRUE(latchkey::break_lock(rival, "job", holder().token, {.keep_out = false}));
  EXPECT_TRUE(is_free());
}

TEST_P(Neighbour, CanLetGoOfALockThatWasBroken) {
  Peer& peer = start_peer();
  peer.wait_for_lock();
  EXPECT_TRUE(latchkey::break_lock(rival, "job", holder().token));
  peer.release();
  EXPECT_TRUE(is_free());
}

INSTANTIATE_TEST_SUITE_P(Real, Neighbour,
                         testing::Values(Recipe{"curator", "lock"}, Recipe{"curator", "write"},
                                         Recipe{"curator", "read"}, Recipe{"kazoo", "lock"},
                                         Recipe{"kazoo", "write"}, Recipe{"kazoo", "read"}),
                         [](const auto& each) {
                           return each.param.library + '_' + each.param.kind;
                         });

using Curator = ZooKeeper;

TEST_F(Curator, ARevocableMutexHearsOfABreak) {
  Peer peer{{"curator", "revocable"}, server().address(), chroot + "/job"};
  peer.wait_for_lock();
  EXPECT_TRUE(latchkey::break_lock(rival, "job", holder().token));
  peer.wait_for_request();
  peer.release();
}

TEST(SequenceNumbers, StartAgainBeforeTheyRunOut) {
  support::ZooKeeperEnsemble server;
  const Client client = client_at(server.url() + kLongSession);
  Lock holder{client, "job", {.ttl = kLong, .fencing = true}};
  server.kill(0);
  std::vector<std::string> command = java("SetCounter");
  command.insert(command.end(), {server.data_directory(), "/job", "2147483646"});
  ASSERT_TRUE(support::succeeds(support::Process{command}));
  server.restart(0);
  ASSERT_TRUE(holder.extend(kLong));

  EXPECT_ERROR_SAYING(unavailable, "sequence numbers",
                      Lock::try_acquire(client_at(server.url(), {.timeout = 2s}), "job"));
  holder.release();
  const Lock next{client, "job", {.fencing = true}};
  EXPECT_GT(next.fence(), holder.fence());
  EXPECT_THAT(server.ephemerals(), testing::Contains(testing::EndsWith("-lock-0000000000")));
}

}  // namespace
}  // namespace zookeeper_test
