// The shipped alert rules, on the series that examples/service exports over an hour.

#include <array>
#include <map>
#include <sstream>

#include <latchkey/testing.hpp>

#include "service/scheduler.hpp"
#include "support/files.hpp"
#include "support/gtest.hpp"

namespace service_alerts_test {
namespace {

using namespace std::chrono_literals;

constexpr int minutes = 60;

struct Copy {
  Copy(const latchkey::testing::Store& store, const std::string& name)
      : instance{name},
        client{store.client({.on_event = metrics})},
        scheduler{client,
                  {.instance = name},
                  {{"invoices", 1min, [](std::int64_t, const std::stop_token&) {}}}} {
    metrics.track(client);
  }

  std::string instance;
  latchkey::Metrics metrics{{.group = [](std::string_view name) { return std::string{name}; }}};
  latchkey::Client client;
  service::Scheduler scheduler;
  std::jthread thread{[this](const std::stop_token& stop) { scheduler.run(stop); }};
};

class ServiceAlerts : public testing::Test {
 protected:
  /// Each minute has a job, an export, and a cache entry that is invalidated while it is built.
  void run_for_an_hour() {
    const latchkey::Client admin = store.client();
    support::wait_until("two candidates",
                        [&] { return latchkey::inspect(admin, "leader").waiters == 2; });
    for (int minute = 0; minute < minutes; ++minute) {
      support::wait_until("the job", [&] {
        const auto last = latchkey::last_run(admin, "job:invoices");
        return last && last->due_in > 0ms && last->result == latchkey::RunOnceResult::done;
      });
      for (const Copy& copy : copies) {
        EXPECT_TRUE(copy.scheduler.run_export([] {}, 1s, {}));
        EXPECT_TRUE(copy.scheduler.report({}));
        EXPECT_TRUE(latchkey::single_flight(copy.client, "cache:busy", 1min, [&] {
          latchkey::single_flight_invalidate(admin, "cache:busy");
          return "outdated";
        }));
        scrape(copy, minute);
      }
      store.advance(1min);
    }
  }

  void scrape(const Copy& copy, int minute) {
    std::istringstream text{copy.metrics.text()};
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with('#') || line.find("_bucket{") != std::string::npos) continue;
      const std::size_t end = line.rfind("} ");
      auto& values =
          series[line.substr(0, end) + R"(,job="scheduler",instance=")" + copy.instance + "\"}"];
      values.resize(static_cast<std::size_t>(minute), "_");
      values.push_back(line.substr(end + 2));
    }
  }

  /// promtool's verdict on the claim that no alert is pending or firing at any minute.
  support::Finished claim_silence() const {
    std::string yaml = "rule_files: ['" ALERTS "']\ntests:\n  - interval: 1m\n    input_series:\n";
    for (const auto& [name, values] : series) {
      yaml += "      - series: '" + name + "'\n        values:";
      for (const std::string& value : values) yaml += ' ' + value;
      yaml += '\n';
    }
    yaml += "    promql_expr_test:\n";
    for (int minute = 0; minute < minutes; ++minute) {
      yaml +=
          "      - {expr: ALERTS, exp_samples: [], eval_time: " + std::to_string(minute) + "m}\n";
    }
    const support::TempDir dir;
    support::write_file(dir.file("test.yml"), yaml);
    return support::run({"promtool", "test", "rules", dir.file("test.yml")});
  }

  latchkey::testing::Store store;
  std::array<Copy, 3> copies{{{store, "a"}, {store, "b"}, {store, "c"}}};
  std::map<std::string, std::vector<std::string>> series;
};

TEST_F(ServiceAlerts, AreSilentOnAHealthyServiceWithOneLeaderThroughout) {
  run_for_an_hour();
  const support::Finished verdict = claim_silence();
  EXPECT_EQ(verdict.status, 0) << verdict.out << verdict.err;
  for (const auto& [name, values] : series)
    EXPECT_THAT(name, testing::Not(testing::HasSubstr("latchkey:")));
}

TEST_F(ServiceAlerts, FireForALockThatIsStuck) {
  const latchkey::Lock stuck{copies[0].client, "ledger"};
  const std::jthread waiter{[&](const std::stop_token& stop) {
    const auto lock = latchkey::Lock::try_acquire_for(copies[1].client, "ledger", 2h, {}, stop);
  }};
  run_for_an_hour();
  const support::Finished verdict = claim_silence();
  EXPECT_THAT(verdict.out + verdict.err, testing::AllOf(testing::HasSubstr("LatchkeyLockStuck"),
                                                        testing::HasSubstr("ledger")));
}

}  // namespace
}  // namespace service_alerts_test
