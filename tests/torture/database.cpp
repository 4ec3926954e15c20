#include "torture/database.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <mutex>
#include <stdexcept>

#include "support/wait.hpp"
#include "torture/workload.hpp"

namespace torture {

Database::Database(const std::string& dir)
    : gate_{::open((dir + "/gate").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)} {
  if (!gate_) support::throw_errno("open the database's gate");
  const std::lock_guard alone{*this};
  sqlite3* opened = nullptr;
  const int status = sqlite3_open((dir + "/counters.db").c_str(), &opened);
  connection_.reset(opened);
  expect_ok(status);
  // A killed process may let go of the gate before SQLite's own locks.
  sqlite3_busy_timeout(opened, static_cast<int>(support::kPatience.count()));
  expect_ok(
      sqlite3_exec(opened,
                   "PRAGMA page_size = 1024; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
                   "CREATE TABLE IF NOT EXISTS counters (name INTEGER PRIMARY KEY,"
                   "  value DEFAULT 0, writes DEFAULT 0, fence DEFAULT 0)",
                   nullptr, nullptr, nullptr));
  const Statement insert = prepare("INSERT OR IGNORE INTO counters (name) VALUES (?1)");
  for (std::int64_t name = 0; name < std::int64_t{kMaxNames}; ++name) run(insert, {name});

  select_ = prepare("SELECT value, writes FROM counters WHERE name = ?1");
  stamp_ = prepare(
      "UPDATE counters SET fence = ?2 WHERE name = ?1 AND fence <= ?3 RETURNING value, writes");
  update_ =
      prepare("UPDATE counters SET value = ?3, writes = writes + 1 WHERE name = ?1 AND fence = ?2");
}

std::optional<std::int64_t> Database::read(const Hold& hold) {
  if (hold.fence == 0) return row(hold.name).value;
  const std::lock_guard alone{*this};
  const std::int64_t highest_stamp = hold.fence - (writes(hold.kind) ? 1 : 0);
  const auto found = run(stamp_, {static_cast<std::int64_t>(hold.name), hold.fence, highest_stamp});
  return found ? std::optional{found->value} : std::nullopt;
}

bool Database::write(const Hold& hold, std::int64_t value) {
  const std::lock_guard alone{*this};
  run(update_, {static_cast<std::int64_t>(hold.name), hold.fence, value});
  return sqlite3_changes(connection_.get()) == 1;
}

Row Database::row(std::size_t name) {
  const std::lock_guard alone{*this};
  return run(select_, {static_cast<std::int64_t>(name)}).value();
}

void Database::lock() {
  if (TEMP_FAILURE_RETRY(::flock(gate_.get(), LOCK_EX)) != 0) support::throw_errno("lock the gate");
}

void Database::unlock() {
  ::flock(gate_.get(), LOCK_UN);
}

Database::Statement Database::prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  expect_ok(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr));
  return {statement, sqlite3_finalize};
}

std::optional<Row> Database::run(const Statement& statement,
                                 std::initializer_list<std::int64_t> arguments) {
  sqlite3_stmt* const raw = statement.get();
  int index = 0;
  for (const std::int64_t argument : arguments) sqlite3_bind_int64(raw, ++index, argument);
  std::optional<Row> found;
  while (sqlite3_step(raw) == SQLITE_ROW) {
    found = Row{sqlite3_column_int64(raw, 0), sqlite3_column_int64(raw, 1)};
  }
  expect_ok(sqlite3_reset(raw));
  return found;
}

void Database::expect_ok(int status) {
  if (status != SQLITE_OK) {
    throw std::runtime_error(std::string{"SQLite: "} + sqlite3_errmsg(connection_.get()));
  }
}

}  // namespace torture
