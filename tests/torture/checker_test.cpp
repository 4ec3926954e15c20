#include "torture/checker.hpp"

#include "support/files.hpp"
#include "support/gtest.hpp"

namespace torture {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

/// Starts from a faultless history: a fault, and from second 1,000 on a hold for every worker, name
/// and kind. Tests add holds before that, on name 0 or on the permits' name.
class TortureChecker : public testing::Test {
 protected:
  TortureChecker() {
    add(Kind::exclusive, 1001, 1002, 1001).worker = 0;
    add(Kind::all, 1003, 1004, 1002).worker = 1;
    add(Kind::reader, 1005, 1006, 1003).worker = 2;
    add(Kind::permit, 1007, 1008, 0).worker = 3;
  }

  Hold& add(Kind kind, int from, int until, std::int64_t fence) {
    return history.holds.emplace_back(Hold{.name = kind == Kind::permit ? 1U : 0U,
                                           .asked = 1s * from,
                                           .from = 1s * from,
                                           .until = 1s * until,
                                           .fence = fence,
                                           .kind = kind});
  }

  std::vector<Rule> broken() const {
    std::vector<Rule> rules;
    for (const Violation& violation : report().violations) rules.push_back(violation.rule);
    return rules;
  }

  Report report() const { return check(history, workload); }

  Workload workload{.counters = 1};
  History history{
      .faults = {{"a fault"}}, .faults_ended = 1000s, .rows = {{.value = 2, .writes = 2}}};
};

TEST_F(TortureChecker, AcceptsHoldersInTurnAndCountsThem) {
  add(Kind::exclusive, 3, 5, 2).refused = true;
  add(Kind::exclusive, 1, 3, 1);
  add(Kind::all, 5, 6, 3).first = false;
  EXPECT_THAT(broken(), IsEmpty());
  EXPECT_THAT(report().acquisitions, ElementsAre(3U, 1U, 1U, 1U));
  EXPECT_EQ(report().refused, 1U);
  EXPECT_EQ(report().recovery, 7s);
}

TEST_F(TortureChecker, FindsEveryWriterInsideALongHold) {
  add(Kind::exclusive, 1, 9, 1);
  add(Kind::exclusive, 2, 3, 2);
  add(Kind::all, 4, 5, 3);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion, Rule::exclusion));
}

TEST_F(TortureChecker, IgnoresAGrantThatHadLapsedOnArrival) {
  add(Kind::exclusive, 2, 9, 2);
  add(Kind::exclusive, 3, 3, 1).asked = 1s;
  EXPECT_THAT(broken(), IsEmpty());
}

TEST_F(TortureChecker, AllowsReadersTogetherButNoWriterBesideThem) {
  add(Kind::reader, 1, 5, 1);
  add(Kind::reader, 2, 4, 1);
  add(Kind::reader, 3, 4, 1);
  EXPECT_THAT(broken(), IsEmpty());
  add(Kind::exclusive, 4, 7, 2);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
  add(Kind::reader, 6, 8, 3);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion, Rule::exclusion));
}

TEST_F(TortureChecker, CountsPermits) {
  add(Kind::permit, 1, 9, 0);
  add(Kind::permit, 2, 4, 0);
  add(Kind::permit, 4, 7, 0);
  EXPECT_THAT(broken(), IsEmpty());
  add(Kind::permit, 6, 8, 0);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
}

TEST_F(TortureChecker, ExcusesOnlyAnOverlapThatLostDataExplains) {
  add(Kind::exclusive, 3, 6, 1).until += 500ms;
  add(Kind::exclusive, 6, 9, 2);
  history.hazards = {{.span = {1s, 2s}}, {.span = {7s, 8s}}};
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
  history.hazards = {{.span = {4s, 5500ms}}};
  EXPECT_THAT(broken(), IsEmpty());
  EXPECT_EQ(report().excused_overlaps, 1U);
  add(Kind::exclusive, 7, 9, 3);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
}

TEST_F(TortureChecker, ExcusesALostLeaseOnlyIfItsHolderHearsWithinASecond) {
  workload.ttl = 30s;
  history.hazards = {{.span = {4s, 5s}}};
  Hold& rival = add(Kind::exclusive, 5, 6, 2);
  rival.asked = rival.from = 5500ms;
  add(Kind::exclusive, 8, 9, 3);
  Hold& lost = add(Kind::exclusive, 3, 20, 1);
  lost.told = 6s;
  EXPECT_THAT(broken(), IsEmpty());
  EXPECT_EQ(report().excused_overlaps, 1U);
  lost.told += 1ms;
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion, Rule::exclusion));
}

TEST_F(TortureChecker, KeepsRivalsFromAHolderThatWasToldButHasNotLetGo) {
  add(Kind::exclusive, 1, 9, 1).told = 2s;
  add(Kind::exclusive, 5, 6, 2);
  EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
}

TEST_F(TortureChecker, ExcusesAnOldServerOnlyWithinTheWindowAndUntilTheRepair) {
  workload.ttl = 3s;
  add(Kind::exclusive, 20, 22, 1);
  add(Kind::exclusive, 21, 22, 2);
  for (const auto& [cause, length] : {std::pair{Hazard::Cause::host_name_move, 10s},
                                      {Hazard::Cause::stalled_etcd_leader_wakes, 7s}}) {
    history.hazards = {{cause, {5s, 20s - length}}};
    EXPECT_THAT(broken(), IsEmpty());
    history.hazards = {{cause, {5s, 19'999ms - length}}};
    EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
    history.hazards = {{.cause = cause, .span = {5s, 20s - length}, .repaired = 19'999ms}};
    EXPECT_THAT(broken(), ElementsAre(Rule::exclusion));
  }
}

TEST_F(TortureChecker, WantsAHealthyLockKeptWithoutAGap) {
  add(Kind::exclusive, 1, 5, 1);
  add(Kind::exclusive, 5, 9, 2);
  history.healthy_locks = {{.span = {2s, 5s}}};
  EXPECT_THAT(broken(), IsEmpty());
  history.healthy_locks = {{.span = {2s, 6s}}, {.worker = 1, .span = {2s, 5s}}};
  EXPECT_THAT(broken(), ElementsAre(Rule::retention, Rule::retention));
  history.healthy_locks = {{.span = {6s, 8s}}};
  history.holds.back().told = 7s;
  EXPECT_THAT(broken(), ElementsAre(Rule::retention));
  EXPECT_EQ(report().healthy_locks_lost, 1U);
}

TEST_F(TortureChecker, WantsAHigherFenceBeforeAndAfterEachWriter) {
  add(Kind::reader, 1, 2, 5);
  add(Kind::exclusive, 3, 4, 5);
  add(Kind::exclusive, 5, 6, 7);
  add(Kind::exclusive, 7, 8, 7);
  add(Kind::reader, 9, 10, 7);
  EXPECT_THAT(broken(), ElementsAre(Rule::fence_order, Rule::fence_order, Rule::fence_order));
}

TEST_F(TortureChecker, WantsFencesToRiseAcrossLostData) {
  add(Kind::exclusive, 2, 3, 5);
  add(Kind::exclusive, 4, 5, 4);
  history.hazards = {{.span = {1s, 9s}}};
  EXPECT_THAT(broken(), ElementsAre(Rule::fence_order));
}

TEST_F(TortureChecker, LetsAForgottenGrantArriveAfterAHigherFence) {
  add(Kind::exclusive, 3, 4, 5);
  add(Kind::exclusive, 5, 6, 4).asked = 1s;
  EXPECT_THAT(broken(), ElementsAre(Rule::fence_order));
  history.hazards = {{.span = {2s, 2s}}};
  EXPECT_THAT(broken(), IsEmpty());
}

TEST_F(TortureChecker, WantsOneFenceForReadersWhoHoldTogether) {
  add(Kind::reader, 1, 4, 1);
  add(Kind::reader, 2, 3, 2);
  EXPECT_THAT(broken(), ElementsAre(Rule::fence_order));
}

TEST_F(TortureChecker, AllowsLostUpdatesOnlyWithoutFencing) {
  history.rows = {{.value = 7, .writes = 9}};
  history.hazards = {{.span = {0s, 999s}}};
  EXPECT_THAT(broken(), ElementsAre(Rule::no_lost_update));
  workload.fencing = false;
  EXPECT_THAT(broken(), IsEmpty());
  EXPECT_EQ(report().lost_updates, 2);
}

TEST_F(TortureChecker, WantsEveryNameAndWorkerToRecoverSoon) {
  history.holds[0].asked = 999s;
  EXPECT_THAT(broken(), ElementsAre(Rule::recovery));
  history.holds[3].from += 1h;
  EXPECT_THAT(broken(), ElementsAre(Rule::recovery, Rule::recovery, Rule::recovery));
}

TEST_F(TortureChecker, FindsKeysThatOutlastTheirTtl) {
  history.keys = {{"fine", 250ms, 250ms}};
  EXPECT_THAT(broken(), IsEmpty());
  history.keys = {{"too long", 251ms, 250ms}, {"immortal", std::nullopt, 250ms}};
  history.leftovers = {{"still renewed", 200ms, 250ms}};
  EXPECT_THAT(broken(), ElementsAre(Rule::expiry, Rule::expiry, Rule::expiry));
}

TEST_F(TortureChecker, RejectsARunThatDidNothing) {
  history.faults.clear();
  history.rows = {{}};
  history.holds[2].kind = Kind::exclusive;
  EXPECT_THAT(broken(), ElementsAre(Rule::activity, Rule::activity, Rule::activity));
}

TEST(TortureJournal, KeepsTheLastEntryOfEachHold) {
  const support::TempDir dir;
  const Journal journal{dir.path()};
  journal.append({.asked = 1s, .until = 9s});
  journal.append({.asked = 1s, .until = 8s, .thread = 1});
  journal.append({.asked = 1s, .until = 2s});
  journal.append({.asked = 3s, .until = 7s});
  std::vector<Time> ends;
  for (const Hold& hold : journal.read()) ends.push_back(hold.until);
  EXPECT_THAT(ends, ElementsAre(2s, 8s, 7s));
}

}  // namespace
}  // namespace torture
