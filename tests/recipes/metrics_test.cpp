#include "recipes/fixture.hpp"

namespace recipes {
namespace {

Metrics by_name(std::size_t max_groups = 100) {
  return Metrics{
      {.group = [](std::string_view name) { return std::string{name}; }, .max_groups = max_groups}};
}

auto counts(const std::string& group, const std::string& kind, int count) {
  return HasSubstr("\nlatchkey_events_total{group=\"" + group + "\",kind=\"" + kind + "\"} " +
                   std::to_string(count) + '\n');
}

TEST(MetricsTest, HistogramsAreCumulativeAndIncludeTheirBounds) {
  const Metrics metrics;
  for (const auto held : {500ms, 750ms, 3600'000ms}) {
    metrics({.kind = Kind::released, .name = "a", .held = held});
  }
  metrics({.kind = Kind::long_hold, .name = "a", .held = 1h});
  EXPECT_EQ(metrics.text(), R"(# HELP latchkey_events_total Events, by kind.
# TYPE latchkey_events_total counter
latchkey_events_total{group="all",kind="released"} 3
latchkey_events_total{group="all",kind="long_hold"} 1
# HELP latchkey_wait_seconds How long attempts took, by the kind of event that ended them.
# TYPE latchkey_wait_seconds histogram
# HELP latchkey_hold_seconds How long locks were held, by the kind of event that ended the hold.
# TYPE latchkey_hold_seconds histogram
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.0005"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.001"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.005"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.01"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.05"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.1"} 0
latchkey_hold_seconds_bucket{group="all",kind="released",le="0.5"} 1
latchkey_hold_seconds_bucket{group="all",kind="released",le="1"} 2
latchkey_hold_seconds_bucket{group="all",kind="released",le="5"} 2
latchkey_hold_seconds_bucket{group="all",kind="released",le="10"} 2
latchkey_hold_seconds_bucket{group="all",kind="released",le="60"} 2
latchkey_hold_seconds_bucket{group="all",kind="released",le="600"} 2
latchkey_hold_seconds_bucket{group="all",kind="released",le="+Inf"} 3
latchkey_hold_seconds_sum{group="all",kind="released"} 3601.25
latchkey_hold_seconds_count{group="all",kind="released"} 3
)");
}

TEST(MetricsTest, GroupsPastTheCapShareOneLabel) {
  const Metrics metrics = by_name(2);
  for (int order = 0; order < 1000; ++order) metrics({.name = std::to_string(order)});
  metrics({.name = "1"});
  metrics({.kind = Kind::polling});
  EXPECT_THAT(metrics.text(),
              testing::AllOf(counts("0", "acquired", 1), counts("1", "acquired", 2),
                             counts("_overflow", "acquired", 998), counts("", "polling", 1)));
}

TEST(MetricsTest, LabelsAreEscapedValidUtf8OfBoundedLength) {
  const Metrics metrics = by_name();
  for (const char* name : {"a\"} 1\nb", "back\\", "\xff", "\xfe", "café"}) metrics({.name = name});
  metrics({.name = std::string(300, 'x')});
  metrics({.name = std::string(400, 'x')});
  for (const char* label : {R"(a\"} 1\\x0ab)", R"(back\\\\)", R"(\\xff)", R"(\\xfe)", "café"}) {
    EXPECT_THAT(metrics.text(), counts(label, "acquired", 1));
  }
  EXPECT_THAT(metrics.text(), counts(std::string(200, 'x') + "...", "acquired", 2));
}

TEST(MetricsTest, CopiesOnManyThreadsShareTheirCounts) {
  const Metrics metrics;
  in_threads(4, [metrics] {
    for (int event = 0; event < 500; ++event) metrics({.name = "a"});
    EXPECT_THAT(metrics.text(), HasSubstr("acquired"));
  });
  EXPECT_THAT(metrics.text(), counts("all", "acquired", 2000));
}

TEST(MetricsTest, AForkedChildCountsFromZero) {
  const Metrics metrics;
  metrics({.name = "a"});
  EXPECT_TRUE(succeeds(fork_test([&] {
    metrics({.name = "a"});
    EXPECT_THAT(metrics.text(), counts("all", "acquired", 1));
  })));
}

}  // namespace
}  // namespace recipes
