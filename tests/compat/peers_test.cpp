// Other libraries, and other versions of this one, on the same keys.
#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "compat/fixture.hpp"

namespace compat {
namespace {

const std::vector<Resource> kEveryKind{"job", Resource::shared("job"), Resource::permit("job", 2),
                                       Resource::all({"job", "other"})};

class Peers : public Stored {
 protected:
  bool set_nx() const { return server.call({"SET", kKey, "theirs", "NX", "PX", "300000"}) == "OK"; }

  /// Listens as the client "peer" would.
  support::RedisConnection subscribe() const {
    support::RedisConnection channel = server.connect();
    channel.call({"SUBSCRIBE", "app:latchkey:wake:peer"});
    return channel;
  }

  /// Puts an entry ahead of every real waiter.
  void queue_first(const std::string& entry) {
    server.call({"ZADD", kQueue, std::to_string(++ticket_), entry});
  }

 private:
  int ticket_ = 0;
};

TEST_F(Peers, ASetNxClientAndEveryKindOfLockExcludeEachOther) {
  for (const Resource& resource : kEveryKind) {
    ASSERT_TRUE(set_nx());
    EXPECT_FALSE(support::granted(Lock::try_acquire(client, resource)));
    EXPECT_EQ(latchkey::inspect(client, "job").holders.at(0).token, "theirs");
    auto waiter = enqueue(resource);
    EXPECT_EQ(server.call({"GET", kKey}), "theirs");
    EXPECT_GT(pttl(kKey), 270'000);

    server.call({"DEL", kKey});  // It wakes nobody.
    Lock lock = waiter.get();
    EXPECT_FALSE(set_nx());
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
}

TEST_F(Peers, RedisPyAndLatchkeyExcludeEachOther) {
  Lock ours{client, "job", {.ttl = 5min}};
  support::Process python{{PYTHON, REDIS_PY_LOCK, server.url(), kKey}};
  python.wait_for_output("busy");
  EXPECT_EQ(ours.release(), ReleaseResult::released);

  python.wait_for_output("held");
  for (const Resource& resource : kEveryKind) {
    EXPECT_FALSE(support::granted(Lock::try_acquire(client, resource)));
  }
  auto waiter = enqueue("job");
  python.signal(SIGUSR1);
  EXPECT_TRUE(support::succeeds(python));
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Peers, RedisPyGetsTurnsBesideBusyThreadsThatDoNotQueue) {
  support::EventRecorder events;
  const latchkey::Client polling{server.url() + "?queue=false",
                                 {.timeout = support::kPatience, .on_event = events.sink()}};
  std::atomic<int> grants = 0;
  const auto work = [&](const std::stop_token& stop, bool fencing) {
    for (; !stop.stop_requested(); ++grants) {
      Lock lock{polling, kKey, {.fencing = fencing}};
      std::this_thread::sleep_for(5ms);
      EXPECT_EQ(lock.release(), ReleaseResult::released);
    }
  };
  const std::array threads{std::jthread{work, false}, std::jthread{work, false},
                           std::jthread{work, true}, std::jthread{work, true}};
  EXPECT_EVENTUALLY(grants > 10);
  support::Process python{{PYTHON, REDIS_PY_CONTENDER, server.url(), kKey, "30"}};
  EXPECT_TRUE(support::succeeds(python));
  EXPECT_TRUE(events.of(latchkey::Event::Kind::polling).empty());
  EXPECT_THAT(server.call({"PUBSUB", "CHANNELS"}).texts(), testing::IsEmpty());
}

TEST_F(Peers, AnotherSplitOfOneKeyIntoPrefixAndNameStillExcludes) {
  const latchkey::Client other{server.url(), {.timeout = support::kPatience}};
  for (const Resource& resource : kEveryKind) {
    Lock lock{client, resource};
    EXPECT_FALSE(support::granted(Lock::try_acquire(other, kKey)));
    EXPECT_FALSE(support::granted(Lock::try_acquire(other, Resource::shared(kKey))));
    EXPECT_FALSE(support::granted(Lock::try_acquire(other, Resource::permit(kKey, 2))));
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
}

TEST_F(Peers, AReleaseOffersTheKeyToAWaiterOfAnyVersionAndKind) {
  for (const Resource& resource : kEveryKind) {
    for (const std::string head : {"1 exclusive", "7 upgradable:3"}) {
      support::RedisConnection channel = subscribe();
      Lock lock{client, resource};
      const std::string entry = head + " peer 60000 token and more";
      queue_first(entry);
      const std::int64_t before = microseconds() / 1000;
      EXPECT_EQ(lock.release(), ReleaseResult::released);

      EXPECT_THAT(channel.receive().texts(),
                  ElementsAre("message", "app:latchkey:wake:peer", "token"));
      EXPECT_EQ(server.call({"GET", kKey}), "token and more");
      EXPECT_THAT(pttl(kKey), between(30'000, 60'000));
      EXPECT_THAT(-score(kQueue, entry) - 60'000, between(before, microseconds() / 1000));
      server.call({"FLUSHALL"});
    }
  }
}

TEST_F(Peers, ReadersDoNotPassAWaiterOfAnUnknownKind) {
  support::RedisConnection channel = subscribe();
  const Lock reader{client, Resource::shared("job")};
  queue_first("7 upgradable:3 peer 1000 token");
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, Resource::shared("job"))));
  EXPECT_THAT(members(kQueue), ElementsAre("1 check peer 0 -", "7 upgradable:3 peer 1000 token"));
  EXPECT_LT(score(kQueue, "1 check peer 0 -"), 0);
  EXPECT_THAT(channel.receive().texts(), ElementsAre("message", "app:latchkey:wake:peer", ""));
}

TEST_F(Peers, EntriesThatCannotBeServedAreDroppedAndBlockNobody) {
  const support::RedisConnection channel = subscribe();
  for (const Resource& resource : kEveryKind) {
    Lock holder{client, "job"};
    auto waiter = enqueue(resource);
    for (const char* entry : {"", "{\"version\": 9}", "2 exclusive peer soon token",
                              "1 exclusive peer 0 token", "1 exclusive gone 60000 token"}) {
      queue_first(entry);
    }
    EXPECT_EQ(holder.release(), ReleaseResult::released);
    EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
    EXPECT_THAT(server.keys(), testing::IsEmpty());
  }
}

TEST_F(Peers, AGroupOfAnUnknownKindIsBusy) {
  const std::string group = "latchkey:upgradable:3 id";
  server.call({"SET", kKey, group, "PX", "300000"});
  server.call({"ZADD", kHolders, "0", group, std::to_string(microseconds() / 1000 + 300'000), "a"});
  for (const Resource& resource : kEveryKind) {
    EXPECT_FALSE(support::granted(Lock::try_acquire(client, resource)));
  }
  EXPECT_EQ(latchkey::inspect(client, "job").kind, latchkey::LockInfo::Kind::foreign);
  EXPECT_EQ(server.call({"GET", kKey}), group);
  EXPECT_THAT(members(kHolders), ElementsAre(group, "a"));
}

}  // namespace
}  // namespace compat
