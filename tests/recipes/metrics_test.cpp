#include <future>
#include <optional>

#include "recipes/fixture.hpp"
#include "support/files.hpp"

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

auto gauge(const std::string& metric, const std::string& group, int value) {
  return HasSubstr("\nlatchkey_" + metric + "{group=\"" + group + "\"} " + std::to_string(value) +
                   '\n');
}

double oldest_hold(const Metrics& metrics, const std::string& group) {
  const std::string text = metrics.text();
  const std::string series = "latchkey_oldest_hold_seconds{group=\"" + group + "\"} ";
  return std::stod(text.substr(text.find(series) + series.size()));
}

using MetricsOnRedis = WithRedis;

TEST(MetricsTest, SeriesAreBornAtZero) {
  EXPECT_THAT(
      Metrics{}.text(),
      testing::AllOf(counts("all", "lost", 0), counts("", "callback_threw", 0),
                     HasSubstr("latchkey_hold_seconds_count{group=\"all\",kind=\"lost\"} 0\n"),
                     testing::Not(HasSubstr("latchkey_holds"))));
  const Metrics metrics{{.group = [](std::string_view name) { return std::string{name}; },
                         .max_groups = 2,
                         .known_groups = {"known"}}};
  EXPECT_THAT(metrics.text(), counts("known", "lost", 0));
  for (const char* name : {"new", "extra"}) metrics({.name = name});
  EXPECT_THAT(metrics.text(),
              testing::AllOf(counts("new", "lost", 0), counts("_overflow", "lost", 0)));
}

TEST_F(MetricsOnRedis, GaugesFollowHoldsAndWaitersOfEveryTrackedClient) {
  const Metrics metrics{
      {.group = [](std::string_view name) { return std::string{name.substr(0, 1)}; },
       .max_groups = 2}};
  const Client other{server.url()};
  for (const Client& each : {client, other, client}) metrics.track(each);

  const auto before = std::chrono::steady_clock::now();
  Lock first{client, "a1"};
  ASSERT_EVENTUALLY(oldest_hold(metrics, "a") > 0.02);
  const Lock second{other, "a2"};
  const Lock several{other, Resource::all({"b1", "b2"})};
  const Lock extra{other, "c"};
  EXPECT_GT(oldest_hold(metrics, "a"), 0.02);
  const std::chrono::duration<double> oldest{oldest_hold(metrics, "a")};
  EXPECT_LT(oldest, std::chrono::steady_clock::now() - before + 1s);

  auto waiter = std::async(std::launch::async, [&] { return Lock{other, "a1"}; });
  await_waiters("a1", 1);
  EXPECT_THAT(metrics.text(), testing::AllOf(gauge("holds", "a", 2), gauge("waiters", "a", 1),
                                             gauge("holds", "b", 1), gauge("waiters", "b", 0),
                                             gauge("holds", "_overflow", 1)));
  first.release();
  waiter.get().release();
  EXPECT_THAT(metrics.text(), testing::AllOf(gauge("holds", "a", 1), gauge("waiters", "a", 0)));
}

TEST_F(MetricsOnRedis, ALostLockAndAnEndedClientAreNotCounted) {
  const Metrics metrics;
  std::optional<Client> tracked{std::in_place, server.url(), ClientOptions{.on_event = metrics}};
  metrics.track(*tracked);
  {
    Lock lock{*tracked, "job"};
    EXPECT_THAT(metrics.text(), gauge("holds", "all", 1));
    EXPECT_TRUE(succeeds(fork_test([&] {
      EXPECT_THAT(metrics.text(), gauge("holds", "all", 0));
      const Lock own{*tracked, "child"};
      EXPECT_THAT(metrics.text(), gauge("holds", "all", 1));
    })));
    server.call({"DEL", "job"});
    EXPECT_FALSE(lock.extend(1min));
    EXPECT_THAT(metrics.text(),
                testing::AllOf(gauge("holds", "all", 0), gauge("oldest_hold_seconds", "all", 0)));
  }
  tracked.reset();
  EXPECT_EVENTUALLY(server.info("connected_clients") == "1");
  EXPECT_THAT(metrics.text(), gauge("holds", "all", 0));
}

// scripts/lint runs the rules' own tests, with promtool.
TEST_F(MetricsOnRedis, TheAlertRulesNameOnlyWhatIsExported) {
  const Metrics metrics;
  metrics.track(client);
  const std::string text = metrics.text();
  const std::string rules = support::read_file(SOURCE_DIR "/packaging/prometheus/alerts.yml");
  for (const std::string start : {"latchkey_", "kind=\""}) {
    ASSERT_THAT(rules, HasSubstr(start));
    for (auto at = rules.find(start); at != std::string::npos; at = rules.find(start, at + 1)) {
      const auto end = rules.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at + start.size());
      EXPECT_THAT(text, HasSubstr(rules.substr(at, end - at) + (start == "latchkey_" ? '{' : '"')));
    }
  }
}

TEST(MetricsTest, HistogramsAreCumulativeAndIncludeTheirBounds) {
  const Metrics metrics;
  for (const auto held : {500ms, 750ms, 3600'000ms}) {
    metrics({.kind = Kind::released, .name = "a", .held = held});
  }
  metrics({.kind = Kind::long_hold, .name = "a", .held = 1h});
  EXPECT_THAT(metrics.text(),
              testing::AllOf(counts("all", "released", 3), counts("all", "long_hold", 1)));
  EXPECT_THAT(metrics.text(), HasSubstr(R"(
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
)"));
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
