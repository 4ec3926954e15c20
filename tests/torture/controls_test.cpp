// Real runs in which the checker has to find what the options would have prevented.
#include "support/gtest.hpp"
#include "torture/redis_faults.hpp"
#include "torture/scenario.hpp"
#include "torture/sentinel_store.hpp"

namespace torture {
namespace {

using namespace std::chrono_literals;

constexpr Workload kOneName{.counters = 1, .several = false, .groups = false};

History history_of(Workers& workers) {
  History history;
  workers.stop_locking();
  workers.finish(history);
  return history;
}

History with_a_paused_holder(const Workload& workload) {
  const auto store = volatile_redis(workload);
  Workers workers{workload, store->routes(), 1};
  History unused;
  FaultContext context{workload, workers, unused, Random{1}};
  pause_holder().inject(context);
  return history_of(workers);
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

TEST(TortureControl, WithoutReplicasAFailoverMakesTwoHolders) {
  Workload workload = kOneName;
  workload.ttl = 1h;
  workload.timeout = support::kPatience;  // A request that was given up could block the name.
  SentinelStore store{1};
  stall_replication(store.primary());
  Workers workers{workload, store.routes(), 1};
  const std::size_t name = workers.park(0);
  store.promote();
  workers.wait_for_write(name);
  workers.unpark(0);

  const Report report = check(history_of(workers), workload);
  EXPECT_THAT(report.violations, breaks(Rule::exclusion));
  EXPECT_THAT(report.violations, Not(breaks(Rule::no_lost_update)));
}

}  // namespace
}  // namespace torture
