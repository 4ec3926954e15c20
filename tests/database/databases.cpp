#include "database/databases.hpp"

#include <mysql.h>
#include <mysqld_error.h>
#include <sqlite3.h>
#include <unistd.h>

#include <vector>

#include "support/files.hpp"
#include "support/process.hpp"

namespace database {
namespace {

class SqliteConnection final : public Connection {
 public:
  explicit SqliteConnection(const std::string& path) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open(path.c_str(), &opened);
    handle_.reset(opened);
    if (status != SQLITE_OK) throw std::runtime_error{"cannot open " + path};
    sqlite3_busy_timeout(opened, static_cast<int>(support::kPatience.count()));
    run("PRAGMA synchronous = OFF");
  }

  Outcome run(const std::string& statement) override {
    Outcome outcome;
    const auto on_row = [](void* target, int, char** columns, char**) {
      auto& value = static_cast<Outcome*>(target)->value;
      if (!value && columns[0] != nullptr) value = std::stoll(columns[0]);
      return 0;
    };
    if (sqlite3_exec(handle_.get(), statement.c_str(), on_row, &outcome, nullptr) != SQLITE_OK) {
      const std::string message = statement + ": " + sqlite3_errmsg(handle_.get());
      const int code = sqlite3_extended_errcode(handle_.get());
      if (code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY) {
        throw DuplicateKey{message};
      }
      throw std::runtime_error{message};
    }
    outcome.affected = sqlite3_changes(handle_.get());
    return outcome;
  }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

class SqliteDatabase final : public Database {
 public:
  [[nodiscard]] std::unique_ptr<Connection> connect() const override {
    return std::make_unique<SqliteConnection>(dir_.file("shop.db"));
  }

 private:
  support::TempDir dir_;
};

class MariaConnection final : public Connection {
 public:
  MariaConnection(const std::string& socket, const char* schema, unsigned long flags) {
    if (mysql_real_connect(handle_.get(), "localhost", "test", "", schema, 0, socket.c_str(),
                           flags) == nullptr) {
      throw std::runtime_error{mysql_error(handle_.get())};
    }
  }

  Outcome run(const std::string& statement) override {
    if (mysql_query(handle_.get(), statement.c_str()) != 0) {
      const std::string message = statement + ": " + mysql_error(handle_.get());
      if (mysql_errno(handle_.get()) == ER_DUP_ENTRY) throw DuplicateKey{message};
      throw std::runtime_error{message};
    }
    const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> rows{mysql_store_result(handle_.get()),
                                                                mysql_free_result};
    Outcome outcome{static_cast<std::int64_t>(mysql_affected_rows(handle_.get()))};
    MYSQL_ROW row = rows ? mysql_fetch_row(rows.get()) : nullptr;
    if (row != nullptr && row[0] != nullptr) outcome.value = std::stoll(row[0]);
    return outcome;
  }

 private:
  std::unique_ptr<MYSQL, void (*)(MYSQL*)> handle_{mysql_init(nullptr), mysql_close};
};

/// Reachable only through a socket in a private directory, so it needs no accounts.
class MariaServer {
 public:
  MariaServer() {
    support::wait_until("MariaDB to start", [this] {
      const std::string log = process_.err();
      if (!process_.running()) throw std::runtime_error{"mariadbd has ended:\n" + process_.err()};
      return log.find("ready for connections") != std::string::npos;
    });
  }

  [[nodiscard]] std::string socket() const { return dir_.file("socket"); }

 private:
  [[nodiscard]] std::vector<std::string> command() const {
    std::vector<std::string> argv{"mariadbd",
                                  "--no-defaults",
                                  "--datadir=" + dir_.path(),
                                  "--tmpdir=" + dir_.path(),
                                  "--socket=" + socket(),
                                  "--skip-networking",
                                  "--skip-grant-tables",
                                  "--innodb-log-file-size=4M",
                                  "--innodb-flush-log-at-trx-commit=0"};
    if (::geteuid() == 0) argv.emplace_back("--user=root");
    return argv;
  }

  support::TempDir dir_;
  support::Process process_{command()};
};

class MariaDatabase final : public Database {
 public:
  explicit MariaDatabase(unsigned long flags) : flags_{flags} {
    static const MariaServer server;
    socket_ = server.socket();
    MariaConnection{socket_, nullptr, 0}.run("CREATE OR REPLACE DATABASE shop");
  }

  [[nodiscard]] std::unique_ptr<Connection> connect() const override {
    return std::make_unique<MariaConnection>(socket_, "shop", flags_);
  }

 private:
  std::string socket_;
  unsigned long flags_;
};

}  // namespace

std::unique_ptr<Database> Database::create(Engine engine) {
  if (engine == Engine::sqlite) return std::make_unique<SqliteDatabase>();
  if (engine == Engine::postgres) return create_postgres();
  return std::make_unique<MariaDatabase>(engine == Engine::mariadb ? 0 : CLIENT_FOUND_ROWS);
}

}  // namespace database
