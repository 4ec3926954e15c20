#pragma once

#include <sqlite3.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "support/socket.hpp"
#include "torture/history.hpp"

namespace torture {

/// A connection to the SQLite database of counters that the locks protect. A fence of 0 is never
/// refused. Not thread-safe.
class Database {
 public:
  /// Creates the database if there is none.
  explicit Database(const std::string& dir);

  /// Stamps the fence and returns the value, unless the fence is stale. A writer's must be higher
  /// than the stamp, because two primaries can mint the same one.
  std::optional<std::int64_t> read(const Hold& hold);
  /// False if the stamp has changed since read().
  bool write(const Hold& hold, std::int64_t value);
  Row row(std::size_t name);

  /// BasicLockable: while it is locked, no other connection is in a transaction. A process that was
  /// paused in one would block everybody.
  void lock();
  void unlock();

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Statement prepare(const char* sql);
  std::optional<Row> run(const Statement& statement, std::initializer_list<std::int64_t> arguments);
  void expect_ok(int status);

  support::Fd gate_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
  Statement select_{nullptr, sqlite3_finalize};
  Statement stamp_{nullptr, sqlite3_finalize};
  Statement update_{nullptr, sqlite3_finalize};
};

}  // namespace torture
