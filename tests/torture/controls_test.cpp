// Real runs in which the checker has to find what fencing or a default would have prevented.
#include "support/gtest.hpp"
#include "torture/scenario.hpp"

namespace torture {
namespace {

using namespace std::chrono_literals;

constexpr Workload kOneName{.counters = 1, .several = false, .groups = false};

History history_with(const Store& store, const Workload& workload, const Fault& fault) {
  Workers workers{workload, store.routes(), 1};
  History history;
  FaultContext context{workload, workers, history, Random{1}};
  fault.inject(context);
  workers.stop_locking();
  workers.finish(history);
  return history;
}

History with_a_paused_holder(const Workload& workload) {
  return history_with(*volatile_redis(), workload, pause_holder());
}

/// One fault of a scenario, which passes with the defaults.
Report report_without(OptOuts defaults, const std::string& scenario, const std::string& fault) {
  const auto store = scenario_named(scenario).start();
  Workload workload = scenario_named(scenario).workload;
  workload.without = defaults;
  return check(history_with(*store, workload, faults_of(*store, fault).front()), workload);
}

auto breaks(Rule rule) {
  return testing::Contains(testing::Field(&Violation::rule, rule));
}

TEST(TortureControl, WithoutFencingAPausedHolderLosesAnUpdate) {
  Workload unfenced = kOneName;
  unfenced.fencing = false;
  const Report report = check(with_a_paused_holder(unfenced), kOneName);
  EXPECT_THAT(report.violations, breaks(Rule::no_lost_update));
  EXPECT_THAT(report.violations, Not(breaks(Rule::exclusion)));
}

TEST(TortureControl, WithFencingItsWriteIsRefused) {
  const Report report = check(with_a_paused_holder(kOneName), kOneName);
  EXPECT_THAT(report.violations, Not(breaks(Rule::no_lost_update)));
  EXPECT_GT(report.refused, 0U);
}

TEST(TortureControl, WithoutTheWatchdogLongWorkLosesItsLock) {
  const Fault long_work{"work for longer than the TTL", [](FaultContext& context) {
                          context.must_keep({{.ttl = 250ms}},
                                            [&] { context.workers.wait_for_write(0); });
                        }};
  Workload workload = kOneName;
  workload.fencing = false;
  workload.without.watchdog = true;
  const Report report = check(history_with(*volatile_redis(), workload, long_work), workload);
  EXPECT_THAT(report.violations, breaks(Rule::retention));
  EXPECT_GT(report.lost_updates, 0);
}

TEST(TortureControl, WithoutTheGraceARestartMakesTwoHolders) {
  const Report report = report_without({.restart_grace = true}, "redis", "restart empty");
  EXPECT_THAT(report.violations, breaks(Rule::exclusion));
  EXPECT_GT(report.healthy_locks_lost, 0U);
  EXPECT_THAT(report.violations, Not(breaks(Rule::no_lost_update)));
}

TEST(TortureControl, WithoutReplicasAPartitionMakesTwoHolders) {
  const Report report =
      report_without({.replicas = true}, "sentinel", "cut the primary off with a holder");
  EXPECT_THAT(report.violations, breaks(Rule::exclusion));
}

TEST(TortureControl, WithAllowEvictionAFullServerMakesTwoHolders) {
  EXPECT_THAT(report_without({.eviction_refusal = true}, "redis", "evict").violations,
              breaks(Rule::exclusion));
}

TEST(TortureControl, WithoutKeepOutABreakMakesTwoHolders) {
  EXPECT_THAT(report_without({.keep_out = true}, "redis", "break locks").violations,
              breaks(Rule::exclusion));
}

}  // namespace
}  // namespace torture
