#include <future>

#include "recipes/fixture.hpp"
#include "support/fault_proxy.hpp"

namespace recipes {
namespace {

class RunOnceTest : public WithRedis {
 protected:
  bool runs(RunOnceOptions options = {}) const {
    return run_once(
        client, "job", 1h, [] {}, std::move(options));
  }

  static void fail() { throw std::logic_error{"job"}; }

  std::vector<std::string> markers() const { return server.keys("latchkey:{*}:once:job"); }
  std::chrono::milliseconds marker_left() const {
    return std::chrono::milliseconds{server.call({"PTTL", markers().at(0)}).integer};
  }

  /// Ages the period's lock as the server's clock would.
  void let_pass(std::chrono::milliseconds time) const {
    if (markers().empty()) return;
    server.call({"PEXPIRE", markers().at(0), std::to_string((marker_left() - time).count())});
  }
};

TEST_F(RunOnceTest, A20msJobFiresOnThreeHosts100msApartAndRunsOncePerPeriod) {
  const Shared<std::atomic<int>> count;
  for (int period = 1; period <= 3; ++period) {
    in_processes(3, [&](int host) {
      std::this_thread::sleep_for(host * 100ms);
      run_once(client, "job", 1h, [&] {
        std::this_thread::sleep_for(20ms);
        ++*count;
      });
    });
    EXPECT_EQ(*count, period);
    let_pass(1h - 200ms);
  }
}

TEST_F(RunOnceTest, TheNextPeriodComesByTheServersClock) {
  const auto began = std::chrono::steady_clock::now();
  const auto attempt = [&] { return run_once(client, "job", 1s, [] {}, {.tolerance = 200ms}); };
  EXPECT_TRUE(attempt());
  ASSERT_EVENTUALLY(attempt());
  EXPECT_GE(std::chrono::steady_clock::now() - began, 799ms);
}

TEST_F(RunOnceTest, HostsOnEitherSideOfABoundaryRunItOnce) {
  EXPECT_TRUE(runs());  // A fast clock, five minutes before the hour.
  let_pass(10min);
  EXPECT_FALSE(runs());
  let_pass(43min);
  EXPECT_FALSE(runs());
}

TEST_F(RunOnceTest, JitterWithinTheToleranceSkipsNoPeriod) {
  for (const auto gap : {55min, 65min, 55min, 55min}) {
    EXPECT_TRUE(runs());
    let_pass(gap);
  }
}

TEST_F(RunOnceTest, WithNoToleranceItRefusesDuplicatesForTheWholeWindow) {
  const Shared<std::atomic<int>> accepted;
  in_processes(4, [&](int) { *accepted += runs({.tolerance = 0ms}) ? 1 : 0; });
  EXPECT_EQ(*accepted, 1);
  let_pass(59min);
  EXPECT_FALSE(runs({.tolerance = 0ms}));
  let_pass(1min);
  EXPECT_TRUE(runs({.tolerance = 0ms}));
}

TEST_F(RunOnceTest, AJobLongerThanItsPeriodIsRenewedAndNeverOverlapsItself) {
  const auto job = [&](Lock& lock) {
    EXPECT_GT(lock.fence(), 0);
    let_pass(1h);
    EXPECT_TRUE(succeeds(fork_test([&] { EXPECT_FALSE(runs()); })));
    EXPECT_THAT(markers(), testing::IsEmpty());
    auto last = lock.remaining();
    wait_until("a renewal", [&] {
      const auto before = std::exchange(last, lock.remaining());
      return last > before;
    });
  };
  EXPECT_TRUE(run_once(client, "job", 1h, job, {.lock = {.ttl = brief.ttl, .fencing = true}}));
  EXPECT_TRUE(runs()) << "the skipped call must not have spent the period";
}

TEST_F(RunOnceTest, AJobThatThrowsSpendsThePeriodAndFreesTheLock) {
  EXPECT_THROW(run_once(client, "job", 1h, [] { throw std::logic_error{"job"}; }),
               std::logic_error);
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
  EXPECT_FALSE(runs());
}

TEST_F(RunOnceTest, AFailedSubmissionCanBeRetriedButASuccessCannot) {
  const RunOnceOptions options{.tolerance = 0s, .give_back_on_throw = true};
  EXPECT_THROW(run_once(client, "job", 1h, fail, options), std::logic_error);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
  EXPECT_TRUE(runs(options));
  EXPECT_FALSE(runs(options));
}

TEST_F(RunOnceTest, GivingBackLeavesALaterMarkerAlone) {
  const auto job = [&] {
    server.call({"SET", markers().at(0), "a later run's", "EX", "3600"});
    fail();
  };
  EXPECT_THROW(run_once(client, "job", 1h, job, {.give_back_on_throw = true}), std::logic_error);
  EXPECT_FALSE(runs());
}

TEST_F(RunOnceTest, GivingBackSurvivesALostReply) {
  support::FaultProxy proxy{server.port()};
  const auto job = [&] {
    proxy.on_next(":once:", support::Fault::close_before_reply);
    fail();
  };
  const Client proxied{proxy.url(), {.timeout = 20s}};
  EXPECT_THROW(run_once(proxied, "job", 1h, job, {.give_back_on_throw = true}), std::logic_error);
  EXPECT_GT(proxy.accepted(), 1);
  EXPECT_TRUE(runs());
}

TEST_F(RunOnceTest, AFailureToGiveBackIsAnEventAndTheJobsExceptionPasses) {
  const auto job = [&] {
    server.kill();
    fail();
  };
  const Client hasty{server.url(), {.timeout = 1s, .on_event = log.sink()}};
  EXPECT_THROW(run_once(hasty, "job", 1h, job, {.give_back_on_throw = true}), std::logic_error);
  EXPECT_THAT(log.of(Kind::release_failed),
              testing::Contains(testing::Field(&Event::message, HasSubstr("give back"))));
}

TEST_F(RunOnceTest, ARunThatHasItsMarkerButNotYetItsLockIsNotDone) {
  support::FaultProxy proxy{server.port()};
  const Client proxied{proxy.url(), {.timeout = 20s}};
  const auto nothing = [] {};
  const auto before_the_lock = proxy.on_next("\r\njob\r\n", support::Fault::hold_request);
  std::jthread first{
      [&] { EXPECT_EQ(try_run_once(proxied, "job", 1h, nothing), RunOnceResult::ran); }};
  before_the_lock.wait();
  EXPECT_EQ(markers().size(), 1);
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::running);
  before_the_lock.release();
  first.join();
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::done);
  EXPECT_THAT(server.keys(), testing::Each(testing::HasSubstr("}:once")));
}

TEST_F(RunOnceTest, NobodyHearsDoneBeforeASubmissionHasSucceeded) {
  std::atomic<int> attempts = 0;
  std::atomic<int> placed = 0;
  const auto place = [&] {
    if (++attempts <= 20) fail();
    ++placed;
  };
  in_threads(4, [&] {
    for (auto result = RunOnceResult::running; result == RunOnceResult::running;) {
      try {
        result = try_run_once(client, "job", 1h, place, {.give_back_on_throw = true});
      } catch (const std::logic_error&) {
        continue;
      }
    }
    EXPECT_EQ(placed, 1);
  });
}

TEST_F(RunOnceTest, AHostThatDiesSpendsOnlyItsOwnPeriod) {
  const Shared<std::atomic<bool>> started;
  const auto job = [&] {
    *started = true;
    hang();
  };
  Process host = fork_test([&] { run_once(client, "job", 1h, job, {.lock = brief}); });
  await(*started);
  host.kill();
  ASSERT_EVENTUALLY(server.call({"EXISTS", "job"}) == 0);
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::failed);
  let_pass(1h);
  EXPECT_TRUE(runs());
}

TEST_F(RunOnceTest, ALostReplyToTheMarkerStillRunsTheJob) {
  support::FaultProxy proxy{server.port()};
  const auto rule = proxy.on_next(":once:", support::Fault::close_before_reply);
  EXPECT_TRUE(run_once(Client{proxy.url(), {.timeout = 20s}}, "job", 1h, [] {}));
  EXPECT_TRUE(rule.fired());
  EXPECT_FALSE(runs());
}

TEST_F(RunOnceTest, AnErrorBeforeTheJobGivesThePeriodBack) {
  server.call({"ACL", "SETUSER", "narrow", "on", ">pw", "+@all", "~latchkey:*"});
  const Client narrow{"redis://narrow:pw@" + server.address()};
  EXPECT_ERROR_SAYING(denied, "\"job\"", run_once(narrow, "job", 1h, [] { ADD_FAILURE(); }));
  EXPECT_TRUE(runs());
}

TEST_F(RunOnceTest, EveryHoldThatListenersHearOfEnds) {
  EXPECT_TRUE(run_once(Client{server.url(), {.on_event = log.sink()}}, "job", 1h, [] {}));
  EXPECT_EQ(log.of(Kind::acquired).size(), 2);
  EXPECT_EQ(log.of(Kind::released).size(), 2);
}

TEST_F(RunOnceTest, BadArgumentsAreNamedEvenWhenThePeriodIsSpent) {
  EXPECT_TRUE(runs());
  EXPECT_ERROR_SAYING(invalid_argument, "period", run_once(client, "job", 0s, [] {}));
  EXPECT_ERROR_SAYING(invalid_argument, "tolerance", runs({.tolerance = -1ms}));
  EXPECT_ERROR_SAYING(invalid_argument, "tolerance", runs({.tolerance = 1h}));
  EXPECT_ERROR_SAYING(invalid_argument, "TTL", runs({.lock = {.ttl = 1ms}}));
  EXPECT_ERROR_SAYING(invalid_argument, "period", try_run_once(client, "job", 0s, fail));
}

TEST_F(RunOnceTest, ARunThatThrewOrLostItsLockHasFailed) {
  EXPECT_THROW(run_once(client, "threw", 1h, fail), std::logic_error);
  EXPECT_EQ(try_run_once(client, "threw", 1h, fail), RunOnceResult::failed);

  const auto lose_the_lock = [&](Lock& lock) {
    server.call({"DEL", "lost"});
    EXPECT_EVENTUALLY(!lock.held());
  };
  EXPECT_EQ(try_run_once(client, "lost", 1h, lose_the_lock), RunOnceResult::ran);
  EXPECT_EQ(try_run_once(client, "lost", 1h, fail), RunOnceResult::failed);
}

TEST_F(RunOnceTest, AMarkerOfTheLastReleaseCountsAsDone) {
  server.call({"SET", "latchkey:{27923}:once:job", "6f1c22de-0000-4000-8000-0123456789ab", "PX",
               "3600000"});
  EXPECT_FALSE(runs());
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::done);
}

TEST_F(RunOnceTest, OneKeyHasOnePeriodHoweverItIsSplitIntoPrefixAndName) {
  const Client prefixed{server.url(), {.prefix = "app:"}};
  EXPECT_TRUE(run_once(prefixed, "job", 1h, [] {}));
  EXPECT_FALSE(run_once(client, "app:job", 1h, fail));
  EXPECT_EQ(try_run_once(client, "app:job", 1h, fail), RunOnceResult::done);

  EXPECT_THROW(run_once(client, "app:other", 1h, fail), std::logic_error);
  EXPECT_FALSE(run_once(prefixed, "other", 1h, fail));
  EXPECT_EQ(try_run_once(prefixed, "other", 1h, fail), RunOnceResult::failed);
}

TEST_F(RunOnceTest, APeriodOutlastsARestartWhileItsSetterLives) {
  EXPECT_TRUE(runs());
  EXPECT_THROW(run_once(client, "threw", 1h, fail), std::logic_error);
  server.restart_empty();
  const Client other_host{server.url()};
  EXPECT_FALSE(run_once(other_host, "job", 1h, fail));
  EXPECT_EQ(try_run_once(other_host, "job", 1h, fail), RunOnceResult::done);
  EXPECT_EQ(try_run_once(other_host, "threw", 1h, fail), RunOnceResult::failed);
}

TEST_F(RunOnceTest, TheRecipesWaitOutAGraceThatIsLongerThanTheTimeout) {
  server.restart_empty();
  const Client careful{server.url(), {.timeout = 1s, .restart_grace = 2s}};
  auto cached = std::async(std::launch::async, [&] {
    return single_flight(careful, "entry", 1h, [] { return "built"; });
  });
  auto tried =
      std::async(std::launch::async, [&] { return try_run_once(careful, "other", 1h, [] {}); });
  EXPECT_TRUE(run_once(careful, "job", 1h, [] {}));
  EXPECT_EQ(tried.get(), RunOnceResult::ran);
  EXPECT_EQ(cached.get(), "built");
}

}  // namespace
}  // namespace recipes
