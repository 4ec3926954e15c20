// Long queues, many readers and many names. These count requests and a script's steps.

#include <latchkey/detail/client/access.hpp>

#include "client/process_runtime.hpp"
#include "redis/load/fixture.hpp"

namespace waiting {
namespace {

/// Counts the commands that each script call runs, through MONITOR.
class ScriptSteps {
 public:
  explicit ScriptSteps(const support::RedisServer& server)
      : server_{server}, monitor_{server.connect()} {
    monitor_.call({"MONITOR"});
  }

  std::size_t most() {
    server_.call({"ECHO", "the end"});
    std::size_t most = 0;
    std::size_t run = 0;
    for (auto line = monitor_.receive(); !line.contains("the end") && !line.is_error();
         line = monitor_.receive()) {
      run = line.contains(" lua] ") ? run + 1 : 0;
      most = std::max(most, run);
    }
    return most;
  }

 private:
  const support::RedisServer& server_;
  support::RedisConnection monitor_;
};

/// 100 waiters, with a few commands each.
constexpr std::size_t most_steps = 900;

class Overload : public OnRedis {
 protected:
  /// Queues waiters of a client that doesn't exist, ahead of all others.
  void add_waiters(std::size_t count, const std::string& kind = "exclusive") {
    support::Command add{"ZADD", side_key_of("queue")};
    const std::string entry = "1 " + kind + " other 1000 token";
    for (const std::string& number : numbers(count)) {
      add.insert(add.end(), {number, entry + number});
    }
    server.call(add);
  }

  std::vector<std::future<Lock>> ask_many(std::size_t count, const Resource& resource) {
    std::vector<std::future<Lock>> all;
    while (all.size() < count) all.push_back(ask(redis, resource));
    wait_for_waiters(count);
    return all;
  }

  [[nodiscard]] std::size_t scripts_run() const {
    return static_cast<std::size_t>(server.calls("evalsha"));
  }
};

TEST_F(Overload, DeadWaitersArePassedInBoundedSteps) {
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    Lock holder{connect(), "job", lasting};
    add_waiters(3000);
    auto live = enqueue(redis, resource);
    ScriptSteps steps{server};
    holder.release();
    EXPECT_EQ(outcome(live).release(), ReleaseResult::released);
    EXPECT_LT(steps.most(), most_steps);
  }
}

TEST_F(Overload, ATryIsNotToldBusyBecauseOfDeadWaiters) {
  add_waiters(1000);
  EXPECT_TRUE(held(Lock::try_acquire(redis, Resource::shared("job"))));
}

TEST_F(Overload, AFrozenClientsLongQueueCostsOneOfferAndBoundedSteps) {
  Lock holder{connect(), "job", lasting};
  support::RedisConnection frozen = server.connect();
  frozen.call({"SUBSCRIBE", "latchkey:wake:other"});
  add_waiters(3000);
  auto live = enqueue(redis);
  WakeUps wake_ups{server};
  ScriptSteps steps{server};
  holder.release();
  const Lock lock = outcome(live);
  EXPECT_LT(steps.most(), most_steps);
  EXPECT_EQ(wake_ups.count(), 1);
}

TEST_F(Overload, ReadersAreAdmittedInBoundedStepsAndLinearRequestsThoughCut) {
  constexpr std::size_t count = 1500;
  Lock writer{connect(), "job", lasting};
  auto readers = ask_many(count, Resource::shared("job"));
  const std::size_t before = scripts_run();
  ScriptSteps steps{server};
  server.call({"CLIENT", "KILL", "TYPE", "pubsub"});
  writer.release();
  std::vector<Lock> locks;
  locks.reserve(readers.size());
  for (auto& reader : readers) locks.push_back(outcome(reader));
  EXPECT_LT(scripts_run() - before, 8 * count);
  EXPECT_LT(steps.most(), most_steps);
}

TEST_F(Overload, ALongQueueIsServedInOrderWithLinearRequestsThoughCutOrForgotten) {
  constexpr std::size_t count = 1000;
  for (const bool forgotten : {false, true}) {
    Lock holder{connect(), "job", lasting};
    auto all = ask_many(count, "job");
    const std::size_t before = scripts_run();
    server.call(forgotten ? support::Command{"DEL", side_key_of("queue")}
                          : support::Command{"CLIENT", "KILL", "TYPE", "pubsub"});
    holder.release();
    // One that was served early would block the one that is awaited here.
    for (auto& waiter : all) ASSERT_EQ(outcome(waiter).release(), ReleaseResult::released);
    EXPECT_LT(scripts_run() - before, 5 * count);
  }
}

TEST_F(Overload, ExpiredReadersAreRemovedAFewAtATimeAndHoldNothing) {
  Lock reader{redis, Resource::shared("job"), lasting};
  support::Command add{"ZADD", side_key_of("holders")};
  for (const std::string& number : numbers(5000)) add.insert(add.end(), {number, number});
  server.call(add);
  ASSERT_TRUE(reader.extend(2h));
  EXPECT_EQ(server.call({"ZCARD", side_key_of("holders")}), 5002 - 501);
  EXPECT_EQ(reader.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
  EXPECT_EQ(server.calls("unlink"), 1);
}

TEST_F(Overload, IdleWaitersForManyNamesMostlyProbeWithGet) {
  const auto names = numbers(400);
  support::Command set{"MSET"};
  for (const std::string& name : names) set.insert(set.end(), {name, "theirs"});
  server.call(set);
  std::vector<std::future<Lock>> all;
  all.reserve(names.size());
  for (const std::string& name : names) all.push_back(ask(redis, name));
  support::wait_until("the queues", [&] { return server.keys("*queue*").size() == names.size(); });

  support::RequestLog log{server};
  std::vector<std::string> sent;
  support::wait_until("five probes each", [&] {
    for (std::string& name : log.take_names()) sent.push_back(std::move(name));
    return std::count(sent.begin(), sent.end(), "GET") >= 5 * std::ssize(names);
  });
  EXPECT_LT(count_scripts(sent), sent.size() / 2);
  server.call({"DEL", names[7]});
  EXPECT_TRUE(held(outcome(all[7])));
  server.call({"FLUSHALL"});
  for (auto& waiter : all) EXPECT_TRUE(!waiter.valid() || held(outcome(waiter)));
}

TEST_F(Overload, AWaiterForAPermitIsNeverProbedWithGetAlone) {
  const auto names = numbers(300);
  std::vector<std::future<Lock>> all;
  for (const std::string& name : names) {
    server.call({"SET", name, "theirs"});
    all.push_back(ask(redis, name));
  }
  support::wait_until("the queues", [&] { return server.keys("*queue*").size() == names.size(); });
  const Lock holder{connect(), Resource::permit("job", 1), lasting};
  auto waiter = enqueue(redis, Resource::permit("job", 1));

  // Only the script sees that a holder has expired.
  support::RedisConnection monitor = server.connect();
  monitor.call({"MONITOR"});
  int gets = 0;
  int scripts = 0;
  while (gets < 5) {
    const auto line = monitor.receive();
    if (line.contains(" lua] ") || !line.contains(R"("job")")) continue;
    ++(line.contains(R"("GET")") ? gets : scripts);
  }
  EXPECT_GE(scripts, 4);
  server.call({"FLUSHALL"});
  EXPECT_TRUE(held(outcome(waiter)));
  for (auto& each : all) EXPECT_TRUE(held(outcome(each)));
}

TEST_F(Overload, AClaimKeepsTheQueueAlive) {
  for (const Resource& resource : {Resource{"job"}, Resource::permit("job", 1)}) {
    Lock holder{connect(), "job", lasting};
    auto waiter = enqueue(redis, resource);
    support::RedisConnection other = server.connect();
    other.call({"SUBSCRIBE", "latchkey:wake:other"});
    server.call({"ZADD", side_key_of("queue"), "9e15", "1 exclusive other 1000 token"});
    support::RedisConnection monitor = server.connect();
    monitor.call({"MONITOR"});
    holder.release();
    const Lock lock = outcome(waiter);
    server.call({"ECHO", "the end"});

    bool kept_alive = false;  // By the last script.
    for (auto line = monitor.receive(); !line.contains("the end"); line = monitor.receive()) {
      const bool by_script = line.contains(" lua] ");
      kept_alive =
          by_script && (kept_alive || (line.contains("PEXPIRE") && line.contains("queue")));
    }
    EXPECT_TRUE(kept_alive);
    server.call({"FLUSHALL"});
  }
}

TEST_F(Overload, QueuedWaitersRideOutAFullServerWhichTakesNoNewReader) {
  Lock holder{connect(), "job", lasting};
  const Lock reader{redis, Resource::shared("read"), lasting};
  auto all = ask_many(200, "job");
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  server.call({"CLIENT", "KILL", "TYPE", "pubsub"});  // So that all of them ask.
  support::wait_until("the refusals",
                      [&] { return std::stol('0' + server.info("total_error_replies")) >= 200; });
  EXPECT_ERROR_SAYING(refused, "OOM", Lock::try_acquire(connect(), Resource::shared("read")));
  server.call({"CONFIG", "SET", "maxmemory", "0"});
  wait_for_waiters(200);
  holder.release();
  for (auto& waiter : all) ASSERT_EQ(outcome(waiter).release(), ReleaseResult::released);
}

TEST_F(Overload, CallsThatAreCancelledInABacklogAreNeverSent) {
  const Client client = connect(proxy().url());
  client.ping();  // Connects.
  proxy().hold(support::Direction::replies);
  std::stop_source stop;
  std::vector<std::future<Lock>> all;
  for (const std::string& name : numbers(5000)) {
    all.push_back(ask(client, name, lasting, stop.get_token()));
  }
  stop.request_stop();
  for (auto& call : all) EXPECT_FALSE(held(outcome(call)));
  proxy().restore();
  client.ping();
  support::wait_until("the clean-up", [&] { return server.keys().empty(); });
  // One window, which had no round trip to grow by, and the two pings.
  EXPECT_EQ(server.calls("set"), 512 + 2);
}

TEST_F(Overload, ACallPastTheLimitIsRefusedAtOnceAndNothingIsLost) {
  Lock holder{redis, "job", lasting};
  latchkey::detail::Access::state(redis)->runtime().room_for_calls() = 2;
  auto all = ask_many(2, "job");
  EXPECT_ERROR_SAYING(unavailable, "2000000 calls waiting", Lock::try_acquire(redis, "other"));
  EXPECT_ERROR(unavailable, ask(redis, "other"));
  EXPECT_TRUE(holder.extend(2h));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  for (auto& waiter : all) EXPECT_EQ(outcome(waiter).release(), ReleaseResult::released);
  EXPECT_TRUE(held(Lock::try_acquire(redis, "other")));
}

}  // namespace
}  // namespace waiting
