#include <array>
#include <future>

#include "recipes/fixture.hpp"
#include "support/fault_proxy.hpp"

namespace recipes {
namespace {

using Words = std::vector<std::string>;

/// A client that takes the steps one by one, as on a store that has no shortcut.
Client in_steps(const std::string& url) {
  const Client client{url, {.timeout = 20s}};
  // NOLINTNEXTLINE(*-const-cast)
  const_cast<detail::Store&>(detail::Access::state(client)->store()).shortcuts.reset();
  return client;
}

/// The parameter: whether the server looks like a proxy, so that the recipe takes its own steps and
/// not the store's shortcut.
class RunOnceTest : public testing::WithParamInterface<bool>, public WithRedis {
 protected:
  RunOnceTest() : WithRedis{GetParam() ? Words{"--rename-command", "HELLO", ""} : Words{}} {}

  bool runs(RunOnceOptions options = {}) const {
    return run_once(
        client, "job", 1h, [] {}, std::move(options));
  }

  static void fail() { throw std::logic_error{"job"}; }

  std::vector<std::string> markers() const { return server.keys("latchkey:{*}:once:job"); }
  std::chrono::milliseconds marker_left() const {
    return std::chrono::milliseconds{server.call({"PTTL", markers().at(0)}).integer};
  }

  /// Ages the period's keys as the server's clock would.
  void let_pass(std::chrono::milliseconds time) const {
    for (const std::string& key : server.keys("*latchkey:{*")) {
      const auto left = server.call({"PTTL", key}).integer;
      if (left > 0) server.call({"PEXPIRE", key, std::to_string(left - time.count())});
    }
  }

  /// Which of the calls at these times, counted from the first, run the job.
  std::string runs_at(std::initializer_list<std::chrono::seconds> times,
                      RunOnceOptions options = {}) const {
    std::string ran;
    std::chrono::seconds now = *times.begin();
    for (const auto time : times) {
      let_pass(time - std::exchange(now, time));
      ran += runs(options) ? 'y' : 'n';
    }
    return ran;
  }
};

TEST_P(RunOnceTest, A20msJobFiresOnThreeHosts100msApartAndRunsOncePerPeriod) {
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

TEST_P(RunOnceTest, TheNextPeriodComesByTheServersClock) {
  const auto began = std::chrono::steady_clock::now();
  const auto attempt = [&] { return run_once(client, "job", 1s, [] {}, {.tolerance = 200ms}); };
  EXPECT_TRUE(attempt());
  ASSERT_EVENTUALLY(attempt());
  EXPECT_GE(std::chrono::steady_clock::now() - began, 799ms);
}

TEST_P(RunOnceTest, HostsOnEitherSideOfABoundaryRunItOnce) {
  EXPECT_TRUE(runs());  // A fast clock, five minutes before the hour.
  let_pass(10min);
  EXPECT_FALSE(runs());
  let_pass(43min);
  EXPECT_FALSE(runs());
}

TEST_P(RunOnceTest, JitterWithinTheToleranceSkipsNoPeriod) {
  EXPECT_EQ(runs_at({0min, 55min, 125min, 175min, 240min, 295min}), "yyyyyy");
}

TEST_P(RunOnceTest, APolledJobRunsOnceAPeriodAndDoesNotDrift) {
  std::vector<int> minutes;
  for (int minute = 0; minute < 20 * 60; minute += 5, let_pass(5min)) {
    if (runs()) minutes.push_back(minute);
  }
  ASSERT_EQ(minutes.size(), 21);
  for (std::size_t run = 1; run < minutes.size(); ++run) EXPECT_EQ(minutes[run], 60 * run - 5);
}

TEST_P(RunOnceTest, ALateRunDoesNotCostTheNext) {
  EXPECT_EQ(runs_at({0min, 75min, 120min, 233min, 240min, 250min}), "yyyyyn");
}

TEST_P(RunOnceTest, TimersOnEitherSideOfAPeriodsStartDoNotBothRun) {
  EXPECT_EQ(runs_at({0s, 114min - 10s, 114min + 10s}), "yyn");
}

TEST_P(RunOnceTest, AfterAPeriodWithoutARunTheScheduleStartsAgain) {
  EXPECT_EQ(runs_at({0min, 150min, 180min, 203min, 210min}), "yynny");
}

TEST_P(RunOnceTest, ATimerWhoseClockRunsFastIsNeverSkipped) {
  for (int run = 0; run < 100; ++run, let_pass(1h - 300ms)) {
    ASSERT_TRUE(runs({.tolerance = 10s})) << run;
  }
}

TEST_P(RunOnceTest, AnExactWindowCountsFromEachRun) {
  EXPECT_EQ(runs_at({0min, 90min, 120min, 149min, 151min}, {.tolerance = 0s}), "yynny");
}

TEST_P(RunOnceTest, AChangedPeriodCountsFromTheLastRun) {
  const auto daily = [&] { return run_once(client, "job", 24h, [] {}); };
  EXPECT_TRUE(daily());
  let_pass(30min);
  EXPECT_FALSE(runs());
  let_pass(30min);
  EXPECT_TRUE(runs());
  for (int hour = 1; hour < 22; ++hour) {
    let_pass(1h);
    EXPECT_FALSE(daily()) << hour;
  }
  const LastRun last = last_run(client, "job").value();
  EXPECT_EQ(last.result, RunOnceResult::done);
  EXPECT_EQ(std::chrono::round<std::chrono::minutes>(last.age.value()), 21h);
  let_pass(3h);
  EXPECT_TRUE(daily());
}

TEST_P(RunOnceTest, TheLastRunIsRememberedWithItsResult) {
  EXPECT_EQ(last_run(client, "job"), std::nullopt);
  const auto job = [&] {
    EXPECT_EQ(last_run(client, "job").value().result, RunOnceResult::running);
  };
  EXPECT_TRUE(run_once(client, "job", 1h, job, {.lock = {.owner = "web 1"}}));
  let_pass(10min);
  LastRun last = last_run(client, "job").value();
  EXPECT_EQ(last.result, RunOnceResult::done);
  EXPECT_EQ(last.owner, "web 1");
  EXPECT_EQ(std::chrono::round<std::chrono::minutes>(last.age.value()), 10min);
  EXPECT_EQ(std::chrono::round<std::chrono::minutes>(last.due_in), 44min);

  let_pass(50min);
  EXPECT_THROW(run_once(client, "job", 1h, fail), std::logic_error);
  let_pass(9h);
  last = last_run(client, "job").value();
  EXPECT_EQ(last.result, RunOnceResult::failed);
  EXPECT_EQ(last.due_in, 0ms);
  let_pass(61min);
  EXPECT_EQ(last_run(client, "job"), std::nullopt);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_P(RunOnceTest, AResetOrARetryRunsAgainAndKeepsTheSchedule) {
  EXPECT_FALSE(reset_period(client, "job"));
  EXPECT_THROW(run_once(client, "job", 1h, fail, {.give_back_on_throw = true}), std::logic_error);
  let_pass(20min);
  EXPECT_TRUE(runs());
  let_pass(20min);
  EXPECT_TRUE(reset_period(client, "job"));
  EXPECT_EQ(runs_at({40min, 50min, 60min}), "yny");
}

TEST_P(RunOnceTest, AGarbledRecordIsReplaced) {
  EXPECT_TRUE(runs());
  let_pass(1h);
  server.call({"SET", server.keys("*:run").at(0), "something else", "EX", "1000"});
  EXPECT_EQ(runs_at({0min, 30min, 60min}), "yny");
}

TEST_P(RunOnceTest, WithNoToleranceItRefusesDuplicatesForTheWholeWindow) {
  const Shared<std::atomic<int>> accepted;
  in_processes(4, [&](int) { *accepted += runs({.tolerance = 0ms}) ? 1 : 0; });
  EXPECT_EQ(*accepted, 1);
  let_pass(59min);
  EXPECT_FALSE(runs({.tolerance = 0ms}));
  let_pass(1min);
  EXPECT_TRUE(runs({.tolerance = 0ms}));
}

TEST_P(RunOnceTest, AJobLongerThanItsPeriodIsRenewedAndNeverOverlapsItself) {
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

TEST_P(RunOnceTest, AJobThatThrowsSpendsThePeriodAndFreesTheLock) {
  EXPECT_THROW(run_once(client, "job", 1h, [] { throw std::logic_error{"job"}; }),
               std::logic_error);
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
  EXPECT_FALSE(runs());
}

TEST_P(RunOnceTest, AFailedSubmissionCanBeRetriedButASuccessCannot) {
  const RunOnceOptions options{.tolerance = 0s, .give_back_on_throw = true};
  EXPECT_THROW(run_once(client, "job", 1h, fail, options), std::logic_error);
  EXPECT_EQ(last_run(client, "job").value().result, RunOnceResult::failed);
  EXPECT_TRUE(runs(options));
  EXPECT_FALSE(runs(options));
}

TEST_P(RunOnceTest, GivingBackLeavesALaterMarkerAlone) {
  const auto job = [&] {
    server.call({"SET", markers().at(0), "a later run's", "EX", "3600"});
    fail();
  };
  EXPECT_THROW(run_once(client, "job", 1h, job, {.give_back_on_throw = true}), std::logic_error);
  EXPECT_FALSE(runs());
}

TEST_P(RunOnceTest, GivingBackSurvivesALostReply) {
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

TEST_P(RunOnceTest, AFailureToGiveBackIsAnEventAndTheJobsExceptionPasses) {
  const auto job = [&] {
    server.kill();
    fail();
  };
  const Client hasty{server.url(), {.timeout = 1s, .on_event = log.sink()}};
  EXPECT_THROW(run_once(hasty, "job", 1h, job, {.give_back_on_throw = true}), std::logic_error);
  EXPECT_THAT(log.of(Kind::release_failed),
              testing::Contains(testing::Field(&Event::message, HasSubstr("give back"))));
}

TEST_P(RunOnceTest, ARunThatHasItsMarkerButNotYetItsLockIsNotDone) {
  support::FaultProxy proxy{server.port()};
  const Client proxied = in_steps(proxy.url());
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
  EXPECT_THAT(server.keys(), testing::Each(testing::ContainsRegex("}:(once|run)")));
}

TEST_P(RunOnceTest, NobodyHearsDoneBeforeASubmissionHasSucceeded) {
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

TEST_P(RunOnceTest, AHostThatDiesSpendsOnlyItsOwnPeriod) {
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

TEST_P(RunOnceTest, ALostReplyToTheMarkerStillRunsTheJob) {
  support::FaultProxy proxy{server.port()};
  const auto rule = proxy.on_next(":once:", support::Fault::close_before_reply);
  EXPECT_TRUE(run_once(Client{proxy.url(), {.timeout = 20s}}, "job", 1h, [] {}));
  EXPECT_TRUE(rule.fired());
  EXPECT_FALSE(runs());
}

TEST_P(RunOnceTest, AnErrorBeforeTheJobGivesThePeriodBack) {
  server.call({"ACL", "SETUSER", "narrow", "on", ">pw", "+@all", "~latchkey:*"});
  const Client narrow{"redis://narrow:pw@" + server.address()};
  EXPECT_ERROR_SAYING(denied, "\"job\"", run_once(narrow, "job", 1h, [] { ADD_FAILURE(); }));
  EXPECT_TRUE(runs());
}

TEST_P(RunOnceTest, EachCallIsOneAttemptThatNamesTheJob) {
  const Client watched{server.url(), {.prefix = "app:", .on_event = log.sink()}};
  EXPECT_TRUE(run_once(watched, "job", 1h, [] {}));
  EXPECT_FALSE(run_once(watched, "job", 1h, fail));
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_ERROR_SAYING(refused, "\"other\"", run_once(watched, "other", 1h, fail));
  const auto named = [](const char* name) {
    return testing::ElementsAre(testing::Field(&Event::name, name));
  };
  for (const Kind kind : {Kind::acquired, Kind::released, Kind::busy})
    EXPECT_THAT(log.of(kind), named("job"));
  EXPECT_THAT(log.of(Kind::acquire_failed), named("other"));
}

TEST_P(RunOnceTest, BadArgumentsAreNamedEvenWhenThePeriodIsSpent) {
  EXPECT_TRUE(runs());
  EXPECT_ERROR_SAYING(invalid_argument, "period", run_once(client, "job", 0s, [] {}));
  EXPECT_ERROR_SAYING(invalid_argument, "tolerance", runs({.tolerance = -1ms}));
  EXPECT_ERROR_SAYING(invalid_argument, "tolerance", runs({.tolerance = 1h}));
  EXPECT_ERROR_SAYING(invalid_argument, "TTL", runs({.lock = {.ttl = 1ms}}));
  EXPECT_ERROR_SAYING(invalid_argument, "period", try_run_once(client, "job", 0s, fail));
}

TEST_P(RunOnceTest, ARunThatThrewOrLostItsLockHasFailed) {
  EXPECT_THROW(run_once(client, "threw", 1h, fail), std::logic_error);
  EXPECT_EQ(try_run_once(client, "threw", 1h, fail), RunOnceResult::failed);

  const auto lose_the_lock = [&](Lock& lock) {
    server.call({"DEL", "lost"});
    EXPECT_EVENTUALLY(!lock.held());
  };
  EXPECT_EQ(try_run_once(client, "lost", 1h, lose_the_lock), RunOnceResult::ran);
  EXPECT_EQ(try_run_once(client, "lost", 1h, fail), RunOnceResult::failed);
}

TEST_P(RunOnceTest, AMarkerOfTheLastReleaseCountsAsDone) {
  server.call({"SET", "latchkey:{27923}:once:job", "6f1c22de-0000-4000-8000-0123456789ab", "PX",
               "3600000"});
  EXPECT_FALSE(runs());
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::done);
}

TEST_P(RunOnceTest, OneKeyHasOnePeriodHoweverItIsSplitIntoPrefixAndName) {
  const Client prefixed{server.url(), {.prefix = "app:"}};
  EXPECT_TRUE(run_once(prefixed, "job", 1h, [] {}));
  EXPECT_FALSE(run_once(client, "app:job", 1h, fail));
  EXPECT_EQ(try_run_once(client, "app:job", 1h, fail), RunOnceResult::done);

  EXPECT_THROW(run_once(client, "app:other", 1h, fail), std::logic_error);
  EXPECT_FALSE(run_once(prefixed, "other", 1h, fail));
  EXPECT_EQ(try_run_once(prefixed, "other", 1h, fail), RunOnceResult::failed);
}

TEST_P(RunOnceTest, APeriodOutlastsARestartWhileItsSetterLives) {
  EXPECT_TRUE(runs());
  EXPECT_THROW(run_once(client, "threw", 1h, fail), std::logic_error);
  server.restart_empty();
  const Client other_host{server.url()};
  EXPECT_FALSE(run_once(other_host, "job", 1h, fail));
  EXPECT_EQ(try_run_once(other_host, "job", 1h, fail), RunOnceResult::done);
  EXPECT_EQ(try_run_once(other_host, "threw", 1h, fail), RunOnceResult::failed);
}

TEST_P(RunOnceTest, AfterARestartOnlyTheLastRunIsPutBack) {
  for (int run = 0; run < 5; ++run) {
    let_pass(1h);
    EXPECT_THROW(run_once(client, "job", 1h, fail), std::logic_error);
  }
  server.restart_empty();
  const Lock after_the_grace{client, "other"};
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::failed);
  EXPECT_TRUE(last_run(client, "job").value().age);
}

TEST_P(RunOnceTest, TheFirstCallWithALongerPeriodSaysHowTheLastRunEnded) {
  EXPECT_TRUE(runs());
  let_pass(2h);
  EXPECT_EQ(try_run_once(client, "job", 24h, fail), RunOnceResult::done);
}

TEST_P(RunOnceTest, TheRecipesWaitOutAGraceThatIsLongerThanTheTimeout) {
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

TEST_P(RunOnceTest, TheShortcutAndTheStepsKeepOneSchedule) {
  std::string ran;
  auto now = 0min;
  const std::array hosts{client, in_steps(server.url())};
  for (const auto time : {0min, 30min, 75min, 100min, 120min, 170min, 175min, 230min, 240min}) {
    let_pass(time - std::exchange(now, time));
    ran += to_string(try_run_once(hosts.at(ran.size() / 3 % 2), "job", 1h, [] {})).front();
  }
  EXPECT_EQ(ran, "rdrdrdrdr");
}

TEST_P(RunOnceTest, ACallThatFailsAfterItsRequestRanGivesThePeriodBack) {
  const RunOnceOptions unconfirmed{.lock = {.replicas = 1}};
  EXPECT_ERROR(not_replicated,
               run_once(Client{server.url(), {.timeout = 1s}}, "job", 1h, fail, unconfirmed));
  EXPECT_TRUE(runs());
}

TEST_P(RunOnceTest, AJobMayReleaseItsLockItself) {
  EXPECT_TRUE(run_once(client, "job", 1h, [](Lock& lock) { lock.release(); }));
  EXPECT_EQ(try_run_once(client, "job", 1h, fail), RunOnceResult::done);
}

INSTANTIATE_TEST_SUITE_P(Ways, RunOnceTest, testing::Bool(),
                         [](const auto& each) { return each.param ? "InSteps" : "ByShortcut"; });

}  // namespace
}  // namespace recipes
