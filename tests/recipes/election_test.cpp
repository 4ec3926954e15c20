#include <future>

#include "recipes/fixture.hpp"
#include "recipes/troubles.hpp"

namespace recipes {
namespace {

class ElectionTest : public WithRedis {
 protected:
  std::string leader() const { return election.leader().value_or(Leader{"nobody"}).value; }

  Election election{client, "e"};
};

TEST_F(ElectionTest, ProcessesLeadOneAtATimeWithRisingFences) {
  struct Counters {
    std::atomic<int> terms;
    std::atomic<std::int64_t> fence;
  };
  const Shared<Counters> counters;
  in_processes(3, [&](int index) {
    const std::string value = "host " + std::to_string(index);
    for (int round = 0; round < 5; ++round) {
      const auto leadership = election.campaign(value);
      EXPECT_EQ(leader(), value);
      EXPECT_LT(counters->fence.exchange(leadership->fence()), leadership->fence());
      bump(counters->terms);
    }
  });
  EXPECT_EQ(counters->terms, 15);
  EXPECT_EQ(election.leader(), std::nullopt);
}

TEST_F(ElectionTest, ResigningStopsTheWorkAndThenHandsOverAtOnce) {
  auto first = Election{client, "e", {.ttl = 1h}}.campaign("first");
  Process second = fork_test([&] {
    const auto leadership = election.campaign("second");
    hang();
  });
  await_waiters("e", 1);
  std::string leader_when_stopped;
  const std::stop_callback on_stop{first->stop_token(), [&] { leader_when_stopped = leader(); }};
  EXPECT_EQ(first->resign(), ReleaseResult::released);
  EXPECT_EQ(leader_when_stopped, "first");
  EXPECT_EQ(leader(), "second");
  EXPECT_FALSE(first->held());
  EXPECT_EQ(first->resign(), ReleaseResult::not_held);
}

TEST_F(ElectionTest, ACrashedLeaderIsReplacedWhenItsTtlEnds) {
  Process doomed = fork_test([&] {
    const auto leadership = Election{client, "e", brief}.campaign("doomed");
    hang();
  });
  ASSERT_EVENTUALLY(leader() == "doomed");
  doomed.kill();
  EXPECT_LE(inspect(client, "e").remaining, brief.ttl);
  const auto leadership = election.campaign("successor");
  EXPECT_EQ(leader(), "successor");
}

TEST_F(ElectionTest, ACandidateLivesThroughOutagesAndCampaignsAgain) {
  server.kill();
  std::atomic<int> terms = 0;
  std::atomic<int> ended = 0;
  const std::jthread candidate{[&](const std::stop_token& stop) {
    const Election mine{impatient(), "e", brief};
    while (const auto leadership = mine.campaign("me", stop)) {
      ++terms;
      EXPECT_EVENTUALLY(leadership->stop_token().stop_requested());
      ++ended;
    }
  }};
  ASSERT_EVENTUALLY(log.of(Kind::acquire_failed).size() >= 2);
  server.restart_empty();
  ASSERT_EVENTUALLY(terms == 1);
  server.kill();
  ASSERT_EVENTUALLY(ended == 1);
  server.restart_empty();
  ASSERT_EVENTUALLY(terms == 2);
  EXPECT_EQ(leader(), "me");
}

TEST_F(ElectionTest, StoppingEndsACampaignButLetsALeaderWindDown) {
  std::stop_source stop;
  const auto leadership = election.campaign("leader", stop.get_token());
  auto rival = std::async(std::launch::async, [&] {
    const auto won = election.campaign("rival", stop.get_token());
    return static_cast<bool>(won);
  });
  await_waiters("e", 1);
  stop.request_stop();
  EXPECT_FALSE(rival.get());
  EXPECT_TRUE(leadership->stop_token().stop_requested());
  EXPECT_TRUE(leadership->held());
  await_waiters("e", 0);
}

TEST_F(ElectionTest, ObserversHearEachTermOnceAndRideOutAnOutage) {
  std::mutex mutex;
  std::vector<std::string> heard;
  const auto has_heard = [&](const std::vector<std::string>& expected) {
    const std::lock_guard guard{mutex};
    return heard == expected;
  };
  server.call({"SET", "e", "term-1 a"});
  const std::jthread observer{[&](const std::stop_token& stop) {
    const auto note = [&](const std::optional<Leader>& now) {
      const std::lock_guard guard{mutex};
      heard.push_back(now ? now->value : "nobody");
    };
    Election{impatient(), "e"}.observe(note, stop, 10ms);
  }};
  ASSERT_EVENTUALLY(has_heard({"a"}));
  server.call({"SET", "e", "term-2 a"});
  ASSERT_EVENTUALLY(has_heard({"a", "a"}));

  server.kill();
  const Election mine{impatient(), "e"};
  for (int outage = 0; outage < 2; ++outage) {  // Two timeouts cover one of the observer's.
    EXPECT_ERROR(unavailable, mine.leader());
  }
  EXPECT_TRUE(has_heard({"a", "a"}));
  server.restart_empty();
  ASSERT_EVENTUALLY(has_heard({"a", "a", "nobody"}));
  const auto leadership = election.campaign("b");
  EXPECT_EVENTUALLY(has_heard({"a", "a", "nobody", "b"}));
}

TEST_F(ElectionTest, AValueIsAnyBytes) {
  for (const std::string& value : {std::string{}, std::string{" a b\0\n\xff", 7}}) {
    const auto leadership = election.campaign(value);
    EXPECT_EQ(leader(), value);
  }
}

TEST_F(ElectionTest, WhatWaitingCannotCureIsThrown) {
  EXPECT_ERROR(invalid_argument, Election(client, "e", {.ttl = 0ms}));
  EXPECT_ERROR_SAYING(invalid_argument, "interval", election.observe([](auto&&) {}, {}, 0ms));
  const Election denied{Client{"redis://nobody:wrong@" + server.address()}, "e"};
  EXPECT_ERROR(denied, denied.campaign("me"));
  EXPECT_ERROR(denied, denied.observe([](auto&&) {}, {}));
}

TEST_F(ElectionTest, ACandidateWaitsWhileTheServerIsFullEvictingOrCannotSave) {
  for (const Trouble& trouble : troubles) {
    const Client watched{server.url(), {.timeout = 20s, .on_event = log.sink()}};
    SCOPED_TRACE(trouble.cause);
    trouble.begin(server);
    EXPECT_ERROR_SAYING(refused, trouble.cause, watched.ping());
    const std::size_t before = log.of(Kind::acquire_failed).size();
    auto candidate = std::async(std::launch::async, [&] {
      return Election{watched, "e"}.campaign("me");
    });
    EXPECT_EVENTUALLY(log.of(Kind::acquire_failed).size() > before + 1);
    trouble.end(server);
    const CampaignResult won = candidate.get();
    EXPECT_TRUE(won && won->held());
  }
}

TEST_F(ElectionTest, ADrainingLeaderHearsOfALoss) {
  std::stop_source stop;
  const auto leadership = Election{client, "e"}.campaign("me", stop.get_token());
  ASSERT_TRUE(leadership);
  stop.request_stop();
  EXPECT_TRUE(leadership->stop_token().stop_requested());
  const std::stop_token lost = leadership->lost();
  EXPECT_FALSE(lost.stop_requested());
  server.call({"DEL", "e"});
  EXPECT_EVENTUALLY(lost.stop_requested());
}

TEST_F(ElectionTest, ALongTermIsNeitherALongHoldNorAStuckLock) {
  const Metrics metrics;
  const Client watched{server.url(), {.timeout = 20s, .on_event = log.sink(), .long_hold = 20ms}};
  metrics.track(watched);
  const Election own{watched, "e"};
  const auto leadership = own.campaign("me");
  const std::jthread rival{
      [&](const std::stop_token& stop) { const auto won = own.campaign("rival", stop); }};
  await_waiters("e", 1);
  EXPECT_THAT(metrics.text(),
              testing::AllOf(HasSubstr("latchkey_holds{group=\"all\"} 1\n"),
                             HasSubstr("latchkey_waiters{group=\"all\"} 0\n"),
                             HasSubstr("latchkey_oldest_hold_seconds{group=\"all\"} 0\n")));
  const Lock later{watched, "ordinary"};
  ASSERT_EVENTUALLY(!log.of(Kind::long_hold).empty());
  EXPECT_THAT(log.of(Kind::long_hold), testing::Each(testing::Field(&Event::name, "ordinary")));
}

}  // namespace
}  // namespace recipes
