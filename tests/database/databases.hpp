#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace database {

struct DuplicateKey : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Outcome {
  std::int64_t affected = 0;               ///< As the database counts rows.
  std::optional<std::int64_t> value = {};  ///< The first column of the first row.
};

/// One connection. Closing it rolls back an open transaction.
class Connection {
 public:
  virtual ~Connection() = default;
  /// Runs one statement, or throws.
  virtual Outcome run(const std::string& statement) = 0;
};

enum class Engine {
  sqlite,
  mariadb,
  mariadb_found_rows,  ///< It counts matched rows, and not changed ones.
  postgres,
};

/// An empty database. On MariaDB and PostgreSQL it replaces the last one, on a private server that
/// they share.
class Database {
 public:
  static std::unique_ptr<Database> create(Engine engine);

  virtual ~Database() = default;
  /// Also from a forked child, if the parent has no connection open.
  [[nodiscard]] virtual std::unique_ptr<Connection> connect() const = 0;
};

std::unique_ptr<Database> create_postgres();

}  // namespace database
