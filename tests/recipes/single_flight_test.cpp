#include <future>

#include "recipes/fixture.hpp"
#include "support/fault_proxy.hpp"

namespace recipes {
namespace {

class SingleFlightTest : public WithRedis {
 protected:
  struct Progress {
    std::atomic<int> builds;
    std::atomic<int> failures;
    std::atomic<bool> may_finish;
  };

  std::optional<std::string> fetch(const std::string& value, SingleFlightOptions options = {},
                                   std::stop_token stop = {}) const {
    const auto build = [&] {
      ++progress->builds;
      return value;
    };
    return single_flight(client, "page", 1h, build, std::move(options), std::move(stop));
  }

  /// A process that is inside its build until `may_finish`.
  Process slow_builder(const LockOptions& options = {}) const {
    const auto build = [this] {
      ++progress->builds;
      await(progress->may_finish);
      return "slow";
    };
    Process builder = fork_test(
        [&] { EXPECT_EQ(single_flight(client, "page", 1h, build, {.lock = options}), "slow"); });
    wait_until("the build", [this] { return progress->builds == 1; });
    return builder;
  }

  void await_queue(int length) const {
    wait_until("the queue", [&] {
      const auto queues = server.keys("*:queue:*");
      return !queues.empty() && server.call({"ZCARD", queues.front()}) == length;
    });
  }

  Shared<Progress> progress;
};

TEST_F(SingleFlightTest, ThirtyTwoCallersMissOneEntryOneBuildsAndAllReturnTogether) {
  const auto build = [&] {
    ++progress->builds;
    await(progress->may_finish);
    return "built";
  };
  const auto callers = [&](int) {
    in_threads(8, [&] { EXPECT_EQ(single_flight(client, "page", 1h, build), "built"); });
  };
  in_processes(4, callers, [&] {
    await_queue(31);
    // They are readers, whom one release admits together, and not a line of 31 builders.
    const auto queue = server.call({"ZRANGE", server.keys("*:queue:*").at(0), "0", "-1"});
    EXPECT_THAT(queue.texts(), testing::Each(HasSubstr(" shared ")));
    server.call({"CONFIG", "RESETSTAT"});
    progress->may_finish = true;
  });
  EXPECT_EQ(progress->builds, 1);
  EXPECT_LT(server.calls("evalsha") + server.calls("eval"), 32 * 8);
}

TEST_F(SingleFlightTest, TheEntryIsAPlainStringWithATtlAndAHitIsOneRequest) {
  const Client prefixed{server.url(), {.prefix = "app:"}};
  const std::string value{"a\0b", 3};
  EXPECT_EQ(single_flight(prefixed, "page", 1h, [&] { return std::string_view{value}; }), value);
  EXPECT_EQ(server.call({"GET", "app:page"}), value);
  EXPECT_GT(server.call({"TTL", "app:page"}).integer, 3500);
  EXPECT_EVENTUALLY(server.keys() == std::vector<std::string>{"app:page"});

  server.call({"CONFIG", "RESETSTAT"});
  EXPECT_EQ(single_flight(prefixed, "page", 1h, [] { return "again"; }), value);
  EXPECT_EQ(server.calls("get"), 1);
  EXPECT_EQ(server.calls("set") + server.calls("evalsha") + server.calls("eval"), 0);
}

TEST_F(SingleFlightTest, AnEmptyValueIsAHit) {
  EXPECT_EQ(fetch(""), "");
  EXPECT_EQ(fetch("other"), "");
}

TEST_F(SingleFlightTest, FailedBuildersNeitherPoisonTheEntryNorStrandTheRest) {
  const auto build = [&] {
    const int attempt = ++progress->builds;
    await(progress->may_finish);
    if (attempt <= 3) throw std::logic_error{"build"};
    return "good";
  };
  const auto caller = [&] {
    try {
      EXPECT_EQ(single_flight(client, "page", 1h, build), "good");
    } catch (const std::logic_error&) {
      ++progress->failures;
    }
  };
  in_processes(
      3, [&](int) { in_threads(4, caller); },
      [&] {
        await_queue(11);
        progress->may_finish = true;
      });
  EXPECT_EQ(progress->builds, 4);
  EXPECT_EQ(progress->failures, 3);
}

TEST_F(SingleFlightTest, ALiveBuilderIsRenewedAndADeadOneIsReplaced) {
  Process builder = slow_builder(brief);
  EXPECT_EQ(fetch("successor", {.wait = *brief.ttl + 100ms}), std::nullopt);
  builder.kill();
  EXPECT_EQ(fetch("successor"), "successor");
}

TEST_F(SingleFlightTest, AStaleBuildersStoreIsRefused) {
  Process builder = slow_builder();
  server.call({"DEL", server.keys("latchkey:{*}:flight:page").at(0)});
  EXPECT_EQ(fetch("fresh"), "fresh");
  progress->may_finish = true;
  EXPECT_TRUE(succeeds(builder));
  EXPECT_EQ(server.call({"GET", "page"}), "fresh");
}

TEST_F(SingleFlightTest, AWaitEndsAtItsBoundOrWhenStopped) {
  const Process builder = slow_builder();
  EXPECT_EQ(fetch("x", {.wait = 0ms}), std::nullopt);
  EXPECT_EQ(fetch("x", {.wait = 20ms}), std::nullopt);
  std::stop_source stop;
  auto waiter = std::async(std::launch::async, [&] {
    return fetch("x", {.wait = std::chrono::milliseconds::max()}, stop.get_token());
  });
  await_queue(1);
  stop.request_stop();
  EXPECT_EQ(waiter.get(), std::nullopt);
  EXPECT_EQ(progress->builds, 1);
}

TEST_F(SingleFlightTest, ALostReplyToTheStoreBuildsOnce) {
  support::FaultProxy proxy{server.port()};
  const auto rule = proxy.on_next("the value", support::Fault::close_before_reply);
  const auto build = [&] { return "the value " + std::to_string(++progress->builds); };
  EXPECT_EQ(single_flight(Client{proxy.url(), {.timeout = 20s}}, "page", 1h, build), "the value 1");
  EXPECT_TRUE(rule.fired());
  EXPECT_EQ(server.call({"GET", "page"}), "the value 1");
}

TEST_F(SingleFlightTest, ALockOnTheSameNameIsNeitherReadNorHarmed) {
  const std::vector<std::pair<Resource, std::string>> locks{{"page", ""},
                                                            {"page", "an owner"},
                                                            {Resource::shared("page"), ""},
                                                            {Resource::permit("page", 2), ""}};
  for (const auto& [resource, owner] : locks) {
    Lock lock{client, resource, {.owner = owner}};
    EXPECT_EQ(fetch("first"), "first");
    EXPECT_EQ(fetch("second"), "first");
    single_flight_invalidate(client, "page");
    EXPECT_EQ(fetch("third"), "third");
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
  EXPECT_EQ(fetch("unlocked"), "unlocked");
}

TEST_F(SingleFlightTest, ALockThatIsTakenDuringTheBuildIsNotOverwritten) {
  Lock lock;
  const auto build = [&] {
    lock = Lock{client, "page"};
    return "built";
  };
  EXPECT_EQ(single_flight(client, "page", 1h, build), "built");
  EXPECT_EQ(fetch("again"), "built");
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(SingleFlightTest, AValueThatLooksLikeALockIsCachedAndInvalidatedLikeAnyOther) {
  for (const std::string& value : {detail::random_uuid(), std::string{"latchkey:shared 1"}}) {
    EXPECT_EQ(fetch(value), value);
    EXPECT_EQ(fetch("other"), value);
    EXPECT_EQ(server.call({"GET", "page"}), value);
    single_flight_invalidate(client, "page");
    EXPECT_EVENTUALLY(server.keys().empty());
  }
}

TEST_F(SingleFlightTest, AnEntryThatIsOnlyAPlainStringIsRead) {
  server.call({"SET", "page", "from the release"});
  EXPECT_EQ(fetch("new"), "from the release");
  single_flight_invalidate(client, "page");
  single_flight_invalidate(client, "page");
  EXPECT_EQ(fetch("new"), "new");
}

TEST_F(SingleFlightTest, InvalidationKeepsABuildThatIsUnderWayFromBeingStored) {
  Process builder = slow_builder();
  single_flight_invalidate(client, "page");
  progress->may_finish = true;
  EXPECT_TRUE(succeeds(builder));
  EXPECT_EQ(fetch("fresh"), "fresh");
}

TEST_F(SingleFlightTest, ThoseWhoWaitForAnInvalidatedBuildGetANewOne) {
  const Process builder = slow_builder({.ttl = 1h});
  auto waiter = std::async(std::launch::async, [&] { return fetch("fresh"); });
  await_queue(1);
  single_flight_invalidate(client, "page");
  EXPECT_EQ(waiter.get(), "fresh");
}

TEST_F(SingleFlightTest, InAStormOfInvalidationsEachCallerGetsAFreshValueAndNothingIsLost) {
  const Client watched{server.url(), {.timeout = 20s, .on_event = log.sink()}};
  std::atomic<int> version = 0;  // Of the source, once its invalidation has returned.
  std::atomic<int> source = 0;
  const std::jthread storm{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const int changed = ++source;
      single_flight_invalidate(client, "page");
      version = changed;
      std::this_thread::sleep_for(20ms);
    }
  }};
  const auto build = [&] {  // No build ends before it has been invalidated.
    const int read = source;
    ++progress->builds;
    wait_until("an invalidation", [&] { return version > read + 1; });
    return std::to_string(read);
  };
  in_threads(200, [&] {
    const int at_call = version;
    EXPECT_GE(std::stoi(single_flight(watched, "page", 1h, build).value_or("-1")), at_call);
  });
  EXPECT_LT(progress->builds, 100);
  EXPECT_THAT(log.of(Kind::lost), testing::IsEmpty());
  EXPECT_THAT(log.of(Kind::acquired), testing::Each(testing::Field(&Event::name, "page")));
}

TEST_F(SingleFlightTest, AnInvalidatedBuildServesNobodyWhoCalledAfterItBegan) {
  const Process first = slow_builder({.ttl = 1h});
  std::promise<void> building;
  std::promise<void> finish;
  auto second = std::async(std::launch::async, [&] {
    return single_flight(client, "page", 1h, [&] {
      building.set_value();
      finish.get_future().wait();
      return "second";
    });
  });
  await_queue(1);
  single_flight_invalidate(client, "page");
  building.get_future().wait();
  auto late = std::async(std::launch::async, [&] { return fetch("late"); });
  await_queue(1);
  server.call({"SET", server.keys("latchkey:{*}:flight:page").at(0), "a third builder"});
  finish.set_value();
  EXPECT_EQ(second.get(), "second");
  single_flight_invalidate(client, "page");
  EXPECT_EQ(late.get(), "late");
}

TEST_F(SingleFlightTest, OnAFullServerThatOptionBuildsToo) {
  client.ping();
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_ERROR_SAYING(refused, "\"page\"", fetch("x"));
  EXPECT_EQ(fetch("built", {.build_in_outage = true}), "built");
}

TEST_F(SingleFlightTest, AnOptionBuildsWithoutTheStoreInAnOutage) {
  const Client hasty{server.url(), {.timeout = 1s}};
  const SingleFlightOptions tolerant{.build_in_outage = true};
  const auto build = [&] {
    server.kill();
    return std::to_string(++progress->builds);
  };
  EXPECT_EQ(single_flight(hasty, "page", 1h, build, tolerant), "1") << "it fails during the build";
  EXPECT_EQ(single_flight(impatient(), "page", 1h, build, tolerant), "2");
  EXPECT_ERROR(unavailable, single_flight(impatient(), "page", 1h, build));
  EXPECT_ERROR(unavailable, single_flight_invalidate(impatient(), "page"));

  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(single_flight(impatient(), "page", 1h, build, tolerant, stop.get_token()),
            std::nullopt);
  EXPECT_EQ(progress->builds, 2);
}

TEST_F(SingleFlightTest, ThatOptionHidesNoOtherError) {
  const SingleFlightOptions tolerant{.build_in_outage = true};
  const auto build = [&]() -> std::string {
    ++progress->builds;
    throw Error{Errc::unavailable, "the build's own"};
  };
  EXPECT_ERROR_SAYING(unavailable, "own", single_flight(client, "page", 1h, build, tolerant));
  server.call({"HSET", "page", "field", "value"});
  EXPECT_ERROR(refused, fetch("x", tolerant));
  EXPECT_ERROR(refused, single_flight_invalidate(client, "page"));
  EXPECT_EQ(progress->builds, 1);
}

TEST_F(SingleFlightTest, WhatCannotBeCachedIsNamedAndLeavesNothing) {
  EXPECT_ERROR_SAYING(invalid_argument, "entry's TTL",
                      single_flight(client, "page", 0s, [] { return ""; }));
  EXPECT_ERROR_SAYING(invalid_argument, "16 MiB",
                      fetch(std::string(detail::max_value_size + 1, 'x')));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
  server.call({"HSET", "page", "field", "value"});
  EXPECT_ERROR_SAYING(refused, "\"page\"", fetch("x"));
}

}  // namespace
}  // namespace recipes
