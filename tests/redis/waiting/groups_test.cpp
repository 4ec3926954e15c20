#include <atomic>
#include <thread>
#include <vector>

#include "redis/waiting/fixture.hpp"

namespace waiting {
namespace {

const Resource reading = Resource::shared("job");
const Resource one_of_two = Resource::permit("job", 2);
const LockOptions fenced{.ttl = 1h, .fencing = true};

using Readers = OnRedis;
using Permits = OnRedis;

TEST_F(Readers, ShareWithEachOtherButNotWithAWriter) {
  Lock first{redis, reading, lasting};
  Lock second = Lock::try_acquire(redis, reading, lasting);
  EXPECT_TRUE(second.held());
  EXPECT_EQ(first.release(), ReleaseResult::released);
  EXPECT_FALSE(held(Lock::try_acquire(redis, "job")));
  EXPECT_EQ(second.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());

  const Lock writer = Lock::try_acquire(redis, "job", lasting);
  EXPECT_TRUE(writer.held());
  EXPECT_FALSE(held(Lock::try_acquire(redis, reading)));
}

TEST_F(Readers, ShareOneQueueWithWritersAndEnterTogetherWhenConsecutive) {
  Lock writer{redis, "job", lasting};
  const Client client = connect();
  auto first = enqueue(client, reading);
  auto second = enqueue(connect(), reading);
  auto third = enqueue(client, reading);
  auto next_writer = enqueue(connect());
  auto last = enqueue(client, reading);

  writer.release();
  std::vector<Lock> readers;
  for (auto* each : {&first, &second, &third}) readers.push_back(outcome(*each));
  EXPECT_EQ(latchkey::inspect(redis, "job").holders.size(), 3);
  for (Lock& reader : readers) {
    EXPECT_TRUE(pending(next_writer));
    EXPECT_EQ(reader.release(), ReleaseResult::released);
  }
  writer = outcome(next_writer);
  EXPECT_TRUE(pending(last));
  writer.release();
  EXPECT_EQ(outcome(last).release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Readers, EnterWhenTheWriterAheadOfThemGivesUp) {
  const Lock reader{redis, reading, lasting};
  std::stop_source stop;
  auto writer = enqueue(connect(), "job", lasting, stop.get_token());
  auto next = enqueue(connect(), reading);
  stop.request_stop();
  EXPECT_FALSE(held(outcome(writer)));
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Readers, SkipAKilledWriterAtOnce) {
  const Lock reader{redis, reading, lasting};
  queue_elsewhere("job", 3).kill();
  wait_for_subscribers(0);
  EXPECT_TRUE(held(Lock::try_acquire(redis, reading)));
}

TEST_F(Readers, SkipAFrozenWriter) {
  const Lock reader{redis, reading, lasting};
  support::Process writer = queue_elsewhere("job", 50);
  writer.pause();
  EXPECT_TRUE(held(outcome(ask(connect(), reading))));
}

TEST_F(Readers, NeverSkipALiveWriter) {
  Lock reader{redis, reading, lasting};
  auto writer = enqueue(connect());
  EXPECT_FALSE(held(Lock::try_acquire_for(connect(), reading, 1500ms)));
  reader.release();
  EXPECT_EQ(outcome(writer).release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Readers, ShareAFenceUntilAWriterComesBetween) {
  Lock unfenced{redis, reading, lasting};
  Lock first{redis, reading, fenced};
  Lock second{connect(), reading, fenced};
  EXPECT_EQ(first.fence(), second.fence());
  first.release();
  Lock third{redis, reading, fenced};
  EXPECT_EQ(third.fence(), second.fence());

  auto asked = enqueue(redis, "job", fenced);
  auto fourth = enqueue(redis, reading, fenced);
  auto fifth = enqueue(connect(), reading, fenced);
  for (Lock* each : {&unfenced, &second, &third}) each->release();
  Lock writer = outcome(asked);
  EXPECT_GT(writer.fence(), third.fence());
  writer.release();
  const Lock later = outcome(fourth);
  EXPECT_GT(later.fence(), writer.fence());
  EXPECT_EQ(support::fence_of(outcome(fifth)), later.fence());
}

TEST_F(Permits, AreGivenInOrderOfArrivalAndNeverTooMany) {
  std::vector<Lock> holders;
  holders.emplace_back(redis, one_of_two, lasting);
  holders.emplace_back(redis, one_of_two, lasting);
  EXPECT_FALSE(held(Lock::try_acquire(redis, one_of_two)));
  std::vector<std::future<Lock>> line;
  for (const Client& each : {redis, connect(), redis, connect()})
    line.push_back(enqueue(each, one_of_two));

  for (std::size_t place = 0; place < line.size(); ++place) {
    EXPECT_EQ(holders[place].release(), ReleaseResult::released);
    holders.push_back(outcome(line[place]));
    EXPECT_EQ(latchkey::inspect(redis, "job").holders.size(), 2);
    EXPECT_EQ(waiters(), line.size() - place - 1);
  }
}

TEST_F(Permits, PassOverAFrozenWaiterWithASmallerCount) {
  const Lock holder{redis, one_of_two, lasting};
  support::Process first = queue_elsewhere(Resource::permit("job", 1), 1);
  auto next = enqueue(connect(), one_of_two);
  first.pause();
  EXPECT_TRUE(held(outcome(next)));
}

TEST_F(Permits, DoNotMixWithReadersAndTakeNoFence) {
  const Lock holder{redis, one_of_two, lasting};
  EXPECT_FALSE(held(Lock::try_acquire(redis, reading)));
  EXPECT_ERROR(unsupported, Lock(redis, one_of_two, fenced));
  EXPECT_ERROR(invalid_argument, Lock(redis, Resource::permit("job", 0)));
}

TEST_F(Permits, PassOverAFrozenWaiter) {
  const Lock staying{redis, one_of_two, lasting};
  Lock leaving{redis, one_of_two, lasting};
  support::Process first = queue_elsewhere(one_of_two, 50);
  auto next = enqueue(connect(), one_of_two);
  first.pause();
  leaving.release();
  EXPECT_TRUE(held(outcome(next)));
}

/// What readers and permit holders have in common.
class Groups : public OnRedis, public testing::WithParamInterface<bool> {
 protected:
  [[nodiscard]] std::string holders_key() const { return server.keys("*:holders:job").at(0); }
  const Resource& member = GetParam() ? reading : one_of_two;
};

INSTANTIATE_TEST_SUITE_P(, Groups, testing::Bool(),
                         [](const auto& each) { return each.param ? "Readers" : "Permits"; });

TEST_P(Groups, ReadersOrPermitHoldersKeepArriving) {
  Lock holder{redis, member, lasting};
  std::atomic<int> turns = 0;
  const auto keep_arriving = [&](const std::stop_token& stop) {
    const Client client = connect();
    while (!stop.stop_requested())
      turns += held(Lock::try_acquire_for(client, member, 1h, lasting, stop)) ? 1 : 0;
  };
  const std::jthread first{keep_arriving};
  const std::jthread second{keep_arriving};
  ASSERT_EVENTUALLY(turns > 10);

  auto writer = ask(connect(), "job");
  wait_for_waiters(3);
  const int before = turns;
  holder.release();
  const Lock lock = outcome(writer);
  EXPECT_LE(turns - before, 2);
}

TEST_P(Groups, ADeadHolderDropsOutWhileAnotherRenews) {
  const LockOptions renewed{.ttl = 1500ms, .watchdog = true};
  support::Process doomed = support::fork_test([&] {
    const Lock lock{connect(), member, renewed};
    std::this_thread::sleep_for(kPatience);
  });
  ASSERT_EVENTUALLY(latchkey::inspect(redis, "job").holders.size() == 1);
  Lock survivor{redis, member, renewed};
  doomed.kill();
  ASSERT_EVENTUALLY(latchkey::inspect(redis, "job").holders.size() == 1);
  EXPECT_EQ(latchkey::inspect(redis, "job").holders.at(0).token, survivor.token());
  EXPECT_TRUE(held(Lock::try_acquire(redis, member)));
  EXPECT_EQ(survivor.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_P(Groups, TheKeyKeepsPlainClientsOutForAsLongAsTheLongestLease) {
  const auto left = [&] { return std::chrono::milliseconds{server.call({"PTTL", "job"}).integer}; };
  const support::Command plain{"SET", "job", "theirs", "NX", "PX", "60000"};
  Lock longer{redis, member, lasting};
  Lock shorter{redis, member, {.ttl = 5min}};
  EXPECT_TRUE(shorter.extend(10min));
  EXPECT_GT(left(), 50min);
  longer.release();
  EXPECT_THAT(left(), testing::AllOf(testing::Gt(9min), testing::Le(10min)));
  EXPECT_TRUE(server.call(plain).is_nil());
  shorter.release();

  EXPECT_EQ(server.call(plain), "OK");
  EXPECT_FALSE(held(Lock::try_acquire(redis, member)));
  EXPECT_EQ(server.call({"GET", "job"}), "theirs");
}

TEST_P(Groups, AStaleHolderSetCountsForNothing) {
  Lock first{redis, member, lasting};
  Lock second{redis, member, lasting};
  server.call({"SET", "job", "theirs", "PX", "60000"});
  EXPECT_FALSE(first.extend(1h));
  EXPECT_EQ(first.release(), ReleaseResult::lost);
  EXPECT_EQ(server.call({"GET", "job"}), "theirs");

  server.call({"DEL", "job"});
  const Lock fresh{redis, member, lasting};
  EXPECT_EQ(second.release(), ReleaseResult::lost);
  EXPECT_EQ(latchkey::inspect(redis, "job").holders.size(), 1);
  EXPECT_TRUE(held(Lock::try_acquire(redis, member)));
}

TEST_P(Groups, AnEvictedHolderSetLetsNobodyIn) {
  Lock holder{redis, member, lasting};
  server.call({"DEL", holders_key()});
  EXPECT_FALSE(held(Lock::try_acquire(redis, member)));
  EXPECT_FALSE(held(Lock::try_acquire(redis, "job")));
  EXPECT_FALSE(holder.extend(1h));
  EXPECT_EQ(holder.release(), ReleaseResult::lost);
  EXPECT_GT(server.call({"PTTL", "job"}).integer, 0) << "others may not know yet";
}

TEST_P(Groups, ALostReplyTakesOnePlace) {
  const Lock other{redis, member, lasting};
  const auto rule = proxy().on_next("EVAL", support::Fault::close_before_reply);
  Lock lock = Lock::try_acquire(connect(proxy().url()), member, lasting);
  EXPECT_TRUE(rule.fired());
  EXPECT_EQ(latchkey::inspect(redis, "job").holders.size(), 2);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(latchkey::inspect(redis, "job").holders.size(), 1);
}

class WriterThatLeaves : public OnRedis {
 protected:
  const Lock reading{redis, Resource::shared("job"), lasting};
  WakeUps wake_ups{server};
};

TEST_F(WriterThatLeaves, ByCancellationWakesTheReadersBehindIt) {
  std::stop_source stop;
  [[maybe_unused]] const auto writer = enqueue(connect(), "job", lasting, stop.get_token());
  auto reader = enqueue(connect(), Resource::shared("job"));
  stop.request_stop();
  EXPECT_TRUE(support::granted(outcome(reader)));
  EXPECT_EQ(wake_ups.count(), 1);
}

TEST_F(WriterThatLeaves, AtTheEndOfItsWaitWakesTheReadersBehindIt) {
  const Client other = connect();
  other.ping();
  auto writer = std::async(std::launch::async,
                           [own = connect()] { return Lock::try_acquire_for(own, "job", 2s); });
  wait_for_waiters(1);
  auto reader = enqueue(other, Resource::shared("job"));
  EXPECT_FALSE(support::granted(writer.get()));
  EXPECT_TRUE(support::granted(outcome(reader)));
  EXPECT_EQ(wake_ups.count(), 1);
}

}  // namespace
}  // namespace waiting
