// Runs the SQL of docs/recipes.md as the page has it.

#include <csignal>

#include <latchkey/lock.hpp>

#include "database/databases.hpp"
#include "database/page.hpp"
#include "support/gtest.hpp"
#include "support/processes.hpp"
#include "support/redis_server.hpp"
#include "support/shared.hpp"

namespace database {
namespace {

using namespace std::chrono_literals;
using latchkey::Lock;
using support::in_processes;

TEST(DatabasePage, HasNoBlockThatTheseTestsDoNotRun) {
  using testing::Key;
  EXPECT_THAT(blocks_of_the_page(),
              testing::UnorderedElementsAre(
                  Key("bookings"), Key("book a seat"), Key("payments"), Key("pay once"),
                  Key("stock"), Key("sell"), Key("write if unchanged"), Key("fenced read"),
                  Key("fenced write"), Key("balances"), Key("stamp a balance"),
                  Key("fenced transfer"), Key("end idle transactions")));
}

class DatabaseTest : public testing::TestWithParam<Engine> {
 protected:
  /// The outcome of the block's last statement, on a connection of its own.
  Outcome run(const std::string& block, const Parameters& parameters = {}) const {
    const auto connection = database->connect();
    Outcome last;
    for (const auto& statement : statements(block, parameters)) last = connection->run(statement);
    return last;
  }

  bool accepted(const std::string& block, const Parameters& parameters) const {
    try {
      run(block, parameters);
      return true;
    } catch (const DuplicateKey&) {
      return false;
    }
  }

  Outcome sql(const std::string& statement) const { return database->connect()->run(statement); }

  void stock(int count) const {
    run("stock");
    sql("INSERT INTO stock (id, quantity) VALUES (1, " + std::to_string(count) + "), (2, 99)");
  }

  std::optional<std::int64_t> quantity() const {
    EXPECT_EQ(sql("SELECT quantity FROM stock WHERE id = 2").value, 99);
    return sql("SELECT quantity FROM stock WHERE id = 1").value;
  }

  std::unique_ptr<Database> database = Database::create(GetParam());
  support::Shared<std::atomic<int>> wins;
};

TEST_P(DatabaseTest, AUniqueIndexGivesASeatToOneCustomer) {
  run("bookings");
  in_processes(4, [&](int customer) {
    for (int seat = 0; seat < 5; ++seat) {
      if (accepted("book a seat", {{"seat", seat}, {"customer", customer}})) ++*wins;
    }
  });
  EXPECT_EQ(*wins, 5);
  EXPECT_EQ(sql("SELECT COUNT(*) FROM bookings").value, 5);
}

TEST_P(DatabaseTest, AnIdempotencyTableAppliesARequestOnceDespiteRetriesAndACrash) {
  run("payments");
  sql("INSERT INTO accounts VALUES (1, 0)");
  const Parameters payment{{"request", 7}, {"amount", 50}, {"account", 1}};
  support::Process crashing = support::fork_test([&] {
    const auto connection = database->connect();
    for (const auto& statement : statements("pay once", payment)) {
      if (statement == "COMMIT") std::raise(SIGKILL);
      connection->run(statement);
    }
  });
  EXPECT_EQ(crashing.wait(), 128 + SIGKILL);
  support::wait_until("the rollback", [&] {
    return GetParam() == Engine::sqlite || GetParam() == Engine::postgres ||
           sql("SELECT COUNT(*) FROM information_schema.processlist WHERE db = 'shop'").value == 1;
  });

  in_processes(4, [&](int) { *wins += accepted("pay once", payment) ? 1 : 0; });
  EXPECT_EQ(*wins, 1);
  EXPECT_EQ(sql("SELECT balance FROM accounts").value, 50);
}

TEST_P(DatabaseTest, AConditionalUpdateNeverOversells) {
  stock(21);
  in_processes(4, [&](int) {
    while (run("sell", {{"id", 1}, {"wanted", 2}}).affected == 1) ++*wins;
  });
  EXPECT_EQ(*wins, 10);
  EXPECT_EQ(quantity(), 1);
}

TEST_P(DatabaseTest, AVersionRefusesAWriteThatMissedAChange) {
  stock(10);
  const auto write = [&](std::int64_t version, std::int64_t count) {
    return run("write if unchanged", {{"id", 1}, {"version", version}, {"quantity", count}})
        .affected;
  };
  run("sell", {{"id", 1}, {"wanted", 1}});
  EXPECT_EQ(write(0, 20), 0);
  EXPECT_EQ(write(1, 9), 1);
  EXPECT_EQ(write(1, 20), 0);
  EXPECT_EQ(quantity(), 9);
}

class FencedTest : public DatabaseTest {
 protected:
  Lock lock() const { return Lock{client, "stock:1", {.fencing = true}}; }
  /// As when the lease runs out during a pause, or a failover forgets it.
  void lose_the_lock() const { redis.call({"DEL", "stock:1"}); }

  std::optional<std::int64_t> read(const Lock& holder) const {
    return run("fenced read", {{"id", 1}, {"fence", holder.fence()}}).value;
  }

  bool write(const Lock& holder, std::int64_t count) const {
    return run("fenced write", {{"id", 1}, {"fence", holder.fence()}, {"quantity", count}})
               .affected == 1;
  }

  support::RedisServer redis;
  latchkey::Client client{redis.url(), {.timeout = 20s}};
};

TEST_P(FencedTest, AHolderPausedBetweenItsReadAndItsWriteIsRefused) {
  stock(10);
  const Lock stale = lock();
  EXPECT_EQ(read(stale), 10);
  lose_the_lock();
  const Lock next = lock();
  EXPECT_EQ(read(next), 10);
  EXPECT_FALSE(write(stale, 9)) << "between the next holder's read and its write";
  EXPECT_TRUE(write(next, 7));
  EXPECT_FALSE(write(stale, 9));
  EXPECT_EQ(read(stale), std::nullopt);
  EXPECT_EQ(read(next), 7);
}

TEST_P(FencedTest, AnEqualFenceIsAcceptedEvenWhenNothingChanges) {
  stock(10);
  const Lock holder = lock();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(read(holder), 10);
    EXPECT_TRUE(write(holder, 10));
  }
  // The trap that the page warns of.
  EXPECT_EQ(sql("UPDATE stock SET quantity = 10 WHERE id = 1").affected,
            GetParam() == Engine::mariadb ? 0 : 1);
}

// The trap that the page's transfer avoids.
TEST_P(FencedTest, WritingTwoRowsOneByOneLeavesHalfOfAPausedTransfer) {
  run("stock");
  sql("INSERT INTO stock (id, quantity) VALUES (1, 100), (2, 100)");
  for (const int id : {1, 2}) run("fenced read", {{"id", id}, {"fence", 1}});
  EXPECT_EQ(run("fenced write", {{"id", 1}, {"fence", 1}, {"quantity", 90}}).affected, 1);
  for (const int id : {1, 2}) run("fenced read", {{"id", id}, {"fence", 2}});
  EXPECT_EQ(run("fenced write", {{"id", 2}, {"fence", 1}, {"quantity", 110}}).affected, 0);
  EXPECT_EQ(sql("SELECT SUM(quantity) FROM stock").value, 190);
}

TEST_P(FencedTest, NoUpdateIsLostThoughLocksKeepBeingLost) {
  stock(0);
  in_processes(4, [&](int) {
    for (int round = 0; round < 15; ++round) {
      const Lock holder = lock();
      const auto count = read(holder);
      if (round % 2 == 0) {
        lose_the_lock();
        std::this_thread::sleep_for(3ms);
      }
      if (count && write(holder, *count + 1)) ++*wins;
    }
  });
  EXPECT_GT(*wins, 0);
  EXPECT_EQ(quantity(), *wins);
}

INSTANTIATE_TEST_SUITE_P(On, DatabaseTest, all_engines(), engine_name);
INSTANTIATE_TEST_SUITE_P(On, FencedTest, all_engines(), engine_name);

}  // namespace
}  // namespace database
