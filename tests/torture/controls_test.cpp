// Real runs in which the checker has to find what the options would have prevented.
#include "support/gtest.hpp"
#include "torture/redis_faults.hpp"
#include "torture/scenario.hpp"
#include "torture/sentinel_store.hpp"

namespace torture {
namespace {

using namespace std::chrono_literals;

constexpr Workload kOneName{.counters = 1, .several = false, .groups = false};

History finish(Crew& crew) {
  History history;
  crew.rest();
  crew.dismiss(history);
  return history;
}

History with_a_paused_holder(const Workload& workload) {
  const auto store = volatile_redis(workload);
  Crew crew{workload, store->routes(), 1};
  History unused;
  Stage stage{workload, crew, unused, Dice{1}};
  pause_holder().strike(stage);
  return finish(crew);
}

auto breaks(Rule rule) {
  return testing::Contains(testing::Field(&Violation::rule, rule));
}

TEST(TortureControl, WithoutFencingAPausedHolderLosesAnUpdate) {
  Workload unfenced = kOneName;
  unfenced.fencing = false;
  const Verdict verdict = check(with_a_paused_holder(unfenced), kOneName);
  EXPECT_THAT(verdict.violations, breaks(Rule::no_lost_update));
  EXPECT_THAT(verdict.violations, Not(breaks(Rule::exclusion)));
}

TEST(TortureControl, WithFencingItsWriteIsRefused) {
  const Verdict verdict = check(with_a_paused_holder(kOneName), kOneName);
  EXPECT_THAT(verdict.violations, Not(breaks(Rule::no_lost_update)));
  EXPECT_GT(verdict.refused, 0U);
}

TEST(TortureControl, WithoutReplicasAFailoverMakesTwoHolders) {
  Workload workload = kOneName;
  workload.ttl = 1h;
  workload.timeout = support::kPatience;  // A request that was given up could block the name.
  SentinelStore store{1};
  stall_replication(store.primary());
  Crew crew{workload, store.routes(), 1};
  const std::size_t name = crew.park(0);
  store.promote();
  crew.wait_for_write(name);
  crew.unpark(0);

  const Verdict verdict = check(finish(crew), workload);
  EXPECT_THAT(verdict.violations, breaks(Rule::exclusion));
  EXPECT_THAT(verdict.violations, Not(breaks(Rule::no_lost_update)));
}

}  // namespace
}  // namespace torture
