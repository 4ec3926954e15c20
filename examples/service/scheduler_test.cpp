// The scheduler's unit test. It needs no server, and a day passes in a millisecond.

#include "scheduler.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

#include <latchkey/testing.hpp>

namespace {

using namespace std::chrono_literals;

class Scheduling : public testing::Test {
 protected:
  service::Scheduler copy(const char* instance, int exports = 2) {
    const auto backup = [this](std::int64_t, const std::stop_token&) {
      if (failures-- > 0) throw std::runtime_error{"the disk is full"};
      ++backups;
    };
    return {store.client(), {.instance = instance, .exports = exports}, {{"backup", 24h, backup}}};
  }

  [[nodiscard]] latchkey::CampaignResult lead() const {
    return latchkey::Election{store.client(), "leader"}.campaign("test");
  }

  latchkey::testing::Store store;
  int failures = 0;
  int backups = 0;
};

TEST_F(Scheduling, ADailyJobRunsOnceADayWhoeverLeads) {
  const auto leadership = lead();
  const auto first = copy("first");
  const auto second = copy("second");
  for (int hour = 0; hour <= 7 * 24; ++hour) {
    (hour % 5 == 0 ? first : second).run_due_jobs(*leadership);
    store.advance(1h);
  }
  EXPECT_EQ(backups, 8);
}

TEST_F(Scheduling, AJobThatFailsIsRetriedAndTheReportSaysSo) {
  const auto leadership = lead();
  const auto scheduler = copy("web-1");
  failures = 1;
  scheduler.run_due_jobs(*leadership);
  EXPECT_EQ(scheduler.report({}), "backup: failed on web-1\n");
  scheduler.run_due_jobs(*leadership);
  EXPECT_EQ(backups, 1);
  EXPECT_EQ(scheduler.report({}), "backup: failed on web-1\n") << "it is cached";
  store.advance(1min);
  EXPECT_EQ(scheduler.report({}), "backup: done on web-1\n");
}

TEST_F(Scheduling, ADeposedLeaderRunsNothing) {
  const auto leadership = lead();
  store.lose("leader");
  copy("web-1").run_due_jobs(*leadership);
  EXPECT_EQ(backups, 0);
}

TEST_F(Scheduling, DuringADeployEachCopyKeepsToItsOwnLimitOnExports) {
  const auto old_copy = copy("old", 1);
  const auto new_copy = copy("new", 2);
  const auto nothing = [] {};
  const auto work = [&] {
    EXPECT_FALSE(old_copy.run_export(nothing, 0s, {}));
    EXPECT_TRUE(new_copy.run_export(nothing, 0s, {}));
  };
  EXPECT_TRUE(old_copy.run_export(work, 0s, {}));
}

}  // namespace
