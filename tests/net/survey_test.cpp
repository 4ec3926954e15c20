#include "net/survey.hpp"

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "net/plurality.hpp"
#include "support/gtest.hpp"
#include "support/hosts.hpp"
#include "support/test_loop.hpp"

namespace {

using namespace std::chrono_literals;
using namespace latchkey::detail;
using latchkey::Errc;
using testing::ElementsAre;

/// An owner that opens no socket: the test answers for each port.
struct Asker final : Survey::Owner {
  Asker(Loop& loop, const std::vector<Endpoint>& hosts, Duration interval, Duration timeout)
      : survey{loop, *this, hosts, interval, timeout} {}
  Asker(const Asker&) = delete;
  Asker& operator=(const Asker&) = delete;
  virtual ~Asker() = default;

  void on_new_addresses() override { ++resets; }
  void ask(std::size_t index, Survey::Answered done) override {
    const int port = survey.entries()[index].address.numeric.port;
    asked.push_back(port);
    open[port] = std::move(done);
  }
  [[nodiscard]] bool enough_answers() const override { return enough; }
  void decide(const std::optional<Fault>& fault) override {
    ++decisions;
    failure = fault;
  }
  [[nodiscard]] bool in_use() const override { return busy; }

  void answer(int port, std::optional<Fault> fault = {}) {
    open.extract(port).mapped()(std::move(fault));
  }

  Survey survey;
  std::vector<int> asked;
  std::map<int, Survey::Answered> open;
  std::optional<Fault> failure;
  int resets = 0;
  int decisions = 0;
  bool busy = false;
  bool enough = false;
};

using Asking = support::InLoop<Asker>;
const std::vector<Endpoint> kTwoHosts{{"127.0.0.1", 1}, {"127.0.0.1", 2}};

void start_round(Asking& asking, std::size_t questions) {
  EXPECT_FALSE(asking([](Asker& asker) {
    asker.survey.invalidate();
    return asker.survey.up_to_date();
  }));
  ASSERT_EVENTUALLY(asking([](Asker& asker) { return asker.open.size(); }) == questions);
}

TEST(Survey, AsksEveryAddressAtOnceAndDecidesAfterTheLast) {
  const support::Hosts hosts;
  hosts.set("db.test", {"127.0.0.1:3", "127.0.0.1:1", "127.0.0.1:2"});
  Asking asking{std::vector<Endpoint>{{"db.test", 9}, {"127.0.0.1", 2}, {"gone.test", 9}}, 1h, 1h};
  start_round(asking, 3);
  asking([](Asker& asker) {
    EXPECT_THAT(asker.asked, ElementsAre(1, 2, 3));
    asker.answer(3);
    asker.answer(1, outage("down"));
    EXPECT_EQ(asker.decisions, 0);
    asker.answer(2);
    EXPECT_EQ(asker.decisions, 1);
    EXPECT_FALSE(asker.failure);
    EXPECT_TRUE(asker.survey.up_to_date());
  });
}

/// Has port 1 fail in one round, and starts the next.
void fail_first_and_ask_again(Asking& asking) {
  start_round(asking, 2);
  asking([](Asker& asker) {
    asker.answer(1, outage("down"));
    asker.answer(2);
  });
  start_round(asking, 2);
}

TEST(Survey, DoesNotWaitForAnAddressThatFailedBeforeButCountsItsAnswer) {
  Asking asking{kTwoHosts, 1h, 1h};
  fail_first_and_ask_again(asking);
  asking([](Asker& asker) {
    asker.enough = true;
    asker.answer(2);
    EXPECT_EQ(asker.decisions, 2);
    asker.answer(1);
    EXPECT_EQ(asker.decisions, 3);
    EXPECT_TRUE(asker.survey.entries()[0].answered());
  });
}

TEST(Survey, AsksAllOnceMoreAfterAnOutageHoweverManyAddressesComeBack) {
  Asking asking{kTwoHosts, 1h, 1h};
  start_round(asking, 2);
  asking([](Asker& asker) {
    asker.answer(1, outage("down"));
    asker.answer(2, outage("down"));
    asker.survey.invalidate();
    asker.survey.up_to_date();
  });
  ASSERT_EVENTUALLY(asking([](Asker& asker) { return asker.open.size(); }) == 2);
  asking([](Asker& asker) {
    const int before = asker.decisions;
    asker.answer(1);
    asker.answer(1);
    EXPECT_EQ(asker.decisions, before) << "the first to come back decided alone";
    asker.answer(2);
    EXPECT_EQ(asker.decisions, before + 1);
    EXPECT_THAT(asker.asked, ElementsAre(1, 2, 1, 2, 1));
  });
}

TEST(Survey, StartsARoundOnRequestAfterALateAnswerTookThePlaceOfOne) {
  Asking asking{kTwoHosts, 1h, 1h};
  fail_first_and_ask_again(asking);
  asking([](Asker& asker) {
    asker.answer(2);
    asker.survey.invalidate();
    EXPECT_FALSE(asker.survey.up_to_date());
    asker.answer(1);
    asker.answer(1);
    asker.answer(2);
    EXPECT_EQ(asker.decisions, 3);
  });
  start_round(asking, 2);
}

TEST(Survey, DecidesWithoutASilentAddressAndNeverAsksItTwiceAtOnce) {
  Asking asking{kTwoHosts, 1h, 40ms};
  start_round(asking, 2);
  asking([](Asker& asker) { asker.answer(2); });
  ASSERT_EVENTUALLY(asking([](Asker& asker) { return asker.survey.up_to_date(); }));
  start_round(asking, 2);
  EXPECT_THAT(asking([](Asker& asker) { return asker.asked; }), ElementsAre(1, 2, 2));
}

TEST(Survey, AnEarlierAnswerKeepsItsVoteDuringTheNextQuestionOnlyIfItIsRecent) {
  const auto keeps_vote = [](Duration interval) {
    Asking asking{kTwoHosts, interval, 1h};
    start_round(asking, 2);
    asking([](Asker& asker) {
      asker.answer(1);
      asker.answer(2);
    });
    start_round(asking, 2);  // Rounds are at least 20 ms apart.
    return asking([](Asker& asker) { return asker.survey.entries().at(0).has_vote(); });
  };
  EXPECT_TRUE(keeps_vote(1h));
  EXPECT_FALSE(keeps_vote(1ns));
}

TEST(Survey, AnswersThatAreReadAfterAPauseAreNotTrusted) {
  Asking asking{kTwoHosts, 100ms, 400ms};
  start_round(asking, 2);
  asking([](Asker& asker) {
    std::this_thread::sleep_for(300ms);  // A quarter of the timeout, and two intervals.
    asker.answer(1);
    asker.answer(2);
    EXPECT_FALSE(asker.survey.up_to_date());
  });
  EXPECT_EVENTUALLY(asking([](Asker& asker) { return asker.open.size(); }) == 2);
}

TEST(Survey, WhenAllFailALastingFaultIsNamedButAnOutageMakesItWorthRetrying) {
  Asking asking{kTwoHosts, 1h, 1h};
  start_round(asking, 2);
  asking([](Asker& asker) {
    asker.answer(1, outage("down"));
    asker.answer(2, Fault{Errc::denied, "no"});
    ASSERT_TRUE(asker.failure);
    EXPECT_EQ(asker.failure->cause, "127.0.0.1:2: no");
    EXPECT_TRUE(asker.failure->transient);
  });
}

TEST(Survey, AnAnswerFromBeforeANameMovedIsIgnored) {
  const support::Hosts hosts;
  hosts.set("db.test", {"127.0.0.1:1"});
  Asking asking{std::vector<Endpoint>{{"db.test", 9}}, 1h, 200ms};
  start_round(asking, 1);
  ASSERT_EVENTUALLY(asking([](Asker& asker) { return asker.decisions; }) >= 1);
  hosts.set("db.test", {"127.0.0.1:2"});
  EXPECT_EVENTUALLY(asking([](Asker& asker) {
    asker.survey.invalidate();
    asker.survey.up_to_date();
    return asker.open.contains(2);
  }));
  asking([](Asker& asker) {
    EXPECT_EQ(asker.resets, 2);
    asker.answer(1);
    EXPECT_TRUE(asker.survey.entries().at(0).pending);
  });
}

TEST(Survey, RepeatsUnpromptedWhileInUse) {
  Asking asking{std::vector<Endpoint>{{"127.0.0.1", 1}}, 5ms, 1h};
  asking([](Asker& asker) { asker.busy = true; });
  start_round(asking, 1);
  for (int round = 0; round < 3; ++round) {
    asking([](Asker& asker) { asker.answer(1); });
    ASSERT_EVENTUALLY(asking([](Asker& asker) { return asker.open.contains(1); }));
  }
}

TEST(Plurality, IsTheLargestGroupUnlessTwoAreLevel) {
  const auto winner = [](const std::vector<int>& votes) {
    const int* found = plurality(votes, std::equal_to{});
    return found != nullptr ? *found : 0;
  };
  EXPECT_EQ(winner({}), 0);
  EXPECT_EQ(winner({1, 2}), 0);
  EXPECT_EQ(winner({1, 2, 3, 3}), 3);
  EXPECT_EQ(winner({1, 1, 2, 3, 2}), 0);
}

}  // namespace
