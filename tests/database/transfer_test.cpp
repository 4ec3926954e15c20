// The page's fenced transfer, by holders that are stopped with SIGSTOP until their lease has ended.

#include <atomic>
#include <functional>

#include <latchkey/lock.hpp>

#include "database/page.hpp"
#include "support/processes.hpp"
#include "support/redis_server.hpp"
#include "support/shared.hpp"

namespace database {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

enum class Step { locked, stamped_low, stamped_high, wrote_low, wrote_high };

class TransferTest : public testing::TestWithParam<Engine> {
 protected:
  using AfterStep = std::function<void(Connection&, Step)>;

  TransferTest() {
    run(*database->connect(), "balances");
    database->connect()->run(
        "INSERT INTO balances (id, amount) VALUES (1, 100), (2, 100), (3, 100)");
  }

  static Outcome run(Connection& connection, const std::string& block,
                     const Parameters& parameters = {}) {
    Outcome last;
    for (const auto& statement : statements(block, parameters)) last = connection.run(statement);
    return last;
  }

  /// Moves `amount` from the row `low` to the row `high`. False if it was stale.
  bool transfer(
      int low, int high, int amount, const AfterStep& after = [](Connection&, Step) {}) const {
    const auto connection = database->connect();
    const std::string low_name = "balance:" + std::to_string(low);
    const std::string high_name = "balance:" + std::to_string(high);
    const latchkey::Lock lock{client,
                              latchkey::Resource::all({low_name, high_name}),
                              {.ttl = 300ms, .watchdog = true, .fencing = true}};
    const std::int64_t low_fence = lock.fence(low_name);
    const std::int64_t high_fence = lock.fence(high_name);
    after(*connection, Step::locked);

    const auto from =
        run(*connection, "stamp a balance", {{"id", low}, {"fence", low_fence}}).value;
    after(*connection, Step::stamped_low);
    const auto to =
        run(*connection, "stamp a balance", {{"id", high}, {"fence", high_fence}}).value;
    after(*connection, Step::stamped_high);
    if (!from || !to) return false;

    Step step = Step::wrote_low;
    for (const auto& statement : statements("fenced transfer", {{"low", low},
                                                                {"low_fence", low_fence},
                                                                {"low_amount", *from - amount},
                                                                {"high", high},
                                                                {"high_fence", high_fence},
                                                                {"high_amount", *to + amount}})) {
      const Outcome outcome = connection->run(statement);
      if (!statement.starts_with("UPDATE")) continue;
      if (outcome.affected != 1) {
        connection->run("ROLLBACK");
        return false;
      }
      after(*connection, std::exchange(step, Step::wrote_high));
    }
    return true;
  }

  enum class End { committed, stale, failed };

  /// Another process moves 10 from row 1 to row 2, and is stopped after `pause` while `meanwhile`
  /// runs. `prepare` runs on its connection first.
  End with_paused_holder(
      Step pause, const std::function<void()>& meanwhile,
      const std::function<void(Connection&)>& prepare = [](Connection&) {}) const {
    const support::Shared<std::atomic<bool>> arrived;
    const support::Shared<std::atomic<bool>> may_go_on;
    const auto after = [&](Connection& connection, Step step) {
      if (step == Step::locked) prepare(connection);
      if (step != pause) return;
      *arrived = true;
      support::wait_until("the end of the pause", [&] { return may_go_on->load(); });
    };
    support::Process holder = support::Process::fork([&] {
      try {
        return static_cast<int>(transfer(1, 2, 10, after) ? End::committed : End::stale);
      } catch (const std::runtime_error&) {
        return static_cast<int>(End::failed);
      }
    });
    support::wait_until("the holder", [&] { return arrived->load(); });
    holder.pause();
    meanwhile();
    *may_go_on = true;
    holder.resume();
    return static_cast<End>(holder.wait());
  }

  std::vector<std::int64_t> amounts() const {
    std::vector<std::int64_t> all;
    const auto connection = database->connect();
    for (const std::string id : {"1", "2", "3"}) {
      all.push_back(connection->run("SELECT amount FROM balances WHERE id = " + id).value.value());
    }
    return all;
  }

  std::unique_ptr<Database> database = Database::create(GetParam());
  support::RedisServer redis;
  latchkey::Client client{redis.url(), {.timeout = 20s}};
};

TEST_P(TransferTest, AHolderPausedAfterItsStampsChangesNeitherRow) {
  // Only its second row is taken over, so its first write succeeds and must be rolled back.
  EXPECT_EQ(with_paused_holder(Step::stamped_high, [&] { EXPECT_TRUE(transfer(2, 3, 1)); }),
            End::stale);
  EXPECT_THAT(amounts(), ElementsAre(100, 99, 101));
}

TEST_P(TransferTest, TheTotalIsKeptThoughLocksKeepBeingLost) {
  const support::Shared<std::atomic<int>> gained_by_third;
  support::in_processes(3, [&](int index) {
    const int low = index == 2 ? 2 : 1;
    const int high = index == 0 ? 2 : 3;
    for (int round = 0; round < 10; ++round) {
      const auto lose = [&](Connection&, Step step) {
        if (step != Step::stamped_high || round % 2 != 0) return;
        redis.call({"DEL", "balance:" + std::to_string(low), "balance:" + std::to_string(high)});
        std::this_thread::sleep_for(3ms);
      };
      if (transfer(low, high, 1, lose) && high == 3) ++*gained_by_third;
    }
  });
  const auto after = amounts();
  EXPECT_EQ(after[0] + after[1] + after[2], 300);
  EXPECT_GT(*gained_by_third, 0);
  EXPECT_EQ(after[2], 100 + *gained_by_third);
}

class PostgresTransferTest : public TransferTest {
 protected:
  static void end_idle_transactions(Connection& connection) {
    run(connection, "end idle transactions");
  }

  void expect_a_stamp_to_wait() const {
    const auto next = database->connect();
    next->run("SET lock_timeout = '100ms'");
    EXPECT_THAT(
        [&] {
          run(*next, "stamp a balance", {{"id", 1}, {"fence", std::int64_t{1} << 60}});
        },
        testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("lock timeout")));
  }
};

TEST_P(PostgresTransferTest, AHolderPausedBeforeOrBetweenItsStampsStops) {
  for (const Step pause : {Step::locked, Step::stamped_low}) {
    EXPECT_EQ(with_paused_holder(pause, [&] { EXPECT_TRUE(transfer(1, 2, 1)); }), End::stale);
  }
  EXPECT_THAT(amounts(), ElementsAre(98, 102, 100));
}

TEST_P(PostgresTransferTest, AHolderPausedBetweenItsWritesRollsBack) {
  EXPECT_EQ(with_paused_holder(Step::wrote_low, [&] { EXPECT_TRUE(transfer(2, 3, 1)); }),
            End::stale);
  EXPECT_THAT(amounts(), ElementsAre(100, 99, 101));
}

TEST_P(PostgresTransferTest, APausedTransactionBlocksTheNextStamp) {
  EXPECT_EQ(with_paused_holder(Step::wrote_high, [&] { expect_a_stamp_to_wait(); }),
            End::committed);
  const auto stamp_in_a_transaction = [](Connection& connection) { connection.run("BEGIN"); };
  EXPECT_EQ(with_paused_holder(
                Step::stamped_high, [&] { expect_a_stamp_to_wait(); }, stamp_in_a_transaction),
            End::committed);
  EXPECT_THAT(amounts(), ElementsAre(80, 120, 100));
}

TEST_P(PostgresTransferTest, TheIdleTimeoutEndsAPausedTransaction) {
  EXPECT_EQ(with_paused_holder(
                Step::wrote_high, [&] { EXPECT_TRUE(transfer(1, 2, 1)); }, end_idle_transactions),
            End::failed);
  EXPECT_THAT(amounts(), ElementsAre(99, 101, 100));
}

TEST_P(PostgresTransferTest, UnderRepeatableReadAStaleWriteIsASerializationFailure) {
  const auto repeatable_read = [](Connection& connection) {
    connection.run("SET default_transaction_isolation = 'repeatable read'");
  };
  EXPECT_EQ(with_paused_holder(
                Step::wrote_low, [&] { EXPECT_TRUE(transfer(2, 3, 1)); }, repeatable_read),
            End::failed);
  EXPECT_THAT(amounts(), ElementsAre(100, 99, 101));
}

INSTANTIATE_TEST_SUITE_P(On, TransferTest, all_engines(), engine_name);
INSTANTIATE_TEST_SUITE_P(On, PostgresTransferTest, testing::Values(Engine::postgres), engine_name);

}  // namespace
}  // namespace database
