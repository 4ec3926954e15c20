#include "cli/histogram.hpp"
#include "cli/program.hpp"
#include "support/fault_proxy.hpp"

namespace cli_test {
namespace {

using CliBench = ProgramOnRedis;
using std::chrono::microseconds;

TEST(CliHistogram, GivesOnlyThePercentilesThatItHasSamplesFor) {
  latchkey::cli::Histogram times;
  for (int sample = 1; sample <= 999; ++sample) times.add(microseconds{sample});
  EXPECT_EQ(times.all_but_one_in(1000), std::nullopt);
  times.add(microseconds{12'345});
  EXPECT_EQ(times.all_but_one_in(2), microseconds{500});
  EXPECT_EQ(times.all_but_one_in(100), microseconds{990});
  EXPECT_EQ(times.all_but_one_in(1000), microseconds{999});
  EXPECT_EQ(times.max(), microseconds{12'300});

  std::string bars;
  for (const auto& bar : times.bars()) {
    bars += std::to_string(bar.below / microseconds{1}) + ':' + std::to_string(bar.count) + ' ';
  }
  EXPECT_EQ(bars,
            "2:1 5:3 10:5 20:10 50:30 100:50 200:100 500:300 1000:500 2000:0 5000:0 10000:0 "
            "20000:1 ");
}

TEST_F(CliBench, ReportsWhatTheNetworkCostsAndLeavesNoKey) {
  support::FaultProxy proxy{redis.port()};
  proxy.delay(microseconds{2500});
  use(proxy.url());
  const Finished result = latchkey({"bench", "--json", "--duration", "300ms", "-j", "3"});
  ASSERT_TRUE(ended(result, 0, R"("p999_us":null)"));
  // A request takes at least 5 ms, however fast or slow this machine is.
  EXPECT_GE(number_after(result.out, R"("round_trip":{"p50_us":)"), 10'000);
  EXPECT_GE(number_after(result.out, R"("acquire":{"p50_us":)"), 5000);
  EXPECT_GE(number_after(result.out, R"("ping":{"p50_us":)"), 5000);
  EXPECT_THAT(number_after(result.out, R"("concurrency":3,"round_trips_per_second":)"),
              testing::AllOf(testing::Gt(0), testing::Le(300)));
  EXPECT_GT(redis.calls("set"), number_after(result.out, R"("samples":)"));
  EXPECT_EQ(redis.keys(), Words{});
}

TEST_F(CliBench, StaysInsideThePrefixAndDoesWithoutPing) {
  use_acl({"~app:*", "+@all", "-ping"});
  const Finished result = latchkey({"bench", "--prefix", "app:", "--duration", "100ms"});
  for (const char* part : {"p99.9", "  release", "#\n", "on 16 threads", "ping is not measured"}) {
    EXPECT_TRUE(ended(result, 0, part));
  }
  EXPECT_EQ(latchkey({"bench"}).status, 77);
}

TEST_F(CliBench, ASignalOrAnOutageEndsItWithoutAResult) {
  Process interrupted = start({"bench", "--duration", "1h"});
  ASSERT_EVENTUALLY(redis.calls("set") > 10);
  interrupted.signal(SIGTERM);
  EXPECT_EQ(interrupted.wait(), 143);
  EXPECT_EQ(redis.keys(), Words{});

  const auto before = redis.calls("set");
  Process failed = start({"bench", "--duration", "1h", "--timeout", "300ms"});
  ASSERT_EVENTUALLY(redis.calls("set") > before || !failed.running());
  redis.kill();
  EXPECT_EQ(failed.wait(), 69);
  EXPECT_EQ(interrupted.out() + failed.out(), "");
}

}  // namespace
}  // namespace cli_test
