#include <libpq-fe.h>
#include <pwd.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/system.hpp>

#include "database/databases.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/socket.hpp"

namespace database {
namespace {

class PostgresConnection final : public Connection {
 public:
  explicit PostgresConnection(const std::string& parameters)
      : handle_{PQconnectdb(parameters.c_str()), PQfinish} {
    if (PQstatus(handle_.get()) != CONNECTION_OK) {
      throw std::runtime_error{PQerrorMessage(handle_.get())};
    }
    PQsetNoticeProcessor(
        handle_.get(), [](void*, const char*) {}, nullptr);
  }

  Outcome run(const std::string& statement) override {
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result{
        PQexec(handle_.get(), statement.c_str()), PQclear};
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
      const std::string message = statement + ": " + PQerrorMessage(handle_.get());
      const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
      if (state != nullptr && std::string_view{state} == "23505") throw DuplicateKey{message};
      throw std::runtime_error{message};
    }
    Outcome outcome;
    if (const std::string rows = PQcmdTuples(result.get()); !rows.empty()) {
      outcome.affected = std::stoll(rows);
    }
    if (PQntuples(result.get()) > 0 && PQgetisnull(result.get(), 0, 0) == 0) {
      outcome.value = std::stoll(PQgetvalue(result.get(), 0, 0));
    }
    return outcome;
  }

 private:
  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_;
};

/// On a free loopback port, with a password that only this process knows.
class PostgresServer {
 public:
  PostgresServer() {
    support::write_file(dir_.file("password"), password_);
    if (::geteuid() == 0) become_nobody();
    const support::Finished init =
        support::run(command("initdb", {"--username=test", "--auth=password", "--no-sync",
                                        "--no-locale", "--pwfile=" + dir_.file("password")}));
    if (init.status != 0) throw std::runtime_error{"initdb failed:\n" + init.err};

    process_.emplace(command(
        "postgres", {"--listen_addresses=127.0.0.1", "--port=" + std::to_string(port_.number()),
                     "--unix_socket_directories=", "--fsync=off", "--shared_buffers=8MB",
                     "--dynamic_shared_memory_type=mmap"}));
    process_->wait_for_output("ready to accept connections");
  }
  PostgresServer(const PostgresServer&) = delete;
  PostgresServer& operator=(const PostgresServer&) = delete;

  /// SIGKILL would leave its children and its shared memory behind.
  ~PostgresServer() {
    process_->signal(SIGQUIT);
    static_cast<void>(support::eventually([this] { return !process_->running(); }));
  }

  [[nodiscard]] std::string parameters() const {
    return "hostaddr=127.0.0.1 sslmode=disable gssencmode=disable dbname=postgres user=test port=" +
           std::to_string(port_.number()) + " password=" + password_;
  }

 private:
  /// PostgreSQL refuses to run as root. A change of user clears the signal that ends a child with
  /// its parent, so that is set again.
  void become_nobody() {
    const passwd* nobody = ::getpwnam("nobody");
    if (nobody == nullptr) throw std::runtime_error{"there is no user nobody"};
    for (const std::string& path : {dir_.path(), dir_.file("password")}) {
      if (::chown(path.c_str(), nobody->pw_uid, nobody->pw_gid) != 0) support::throw_errno("chown");
    }
    launcher_ = {"setpriv", "--reuid=" + std::to_string(nobody->pw_uid),
                 "--regid=" + std::to_string(nobody->pw_gid), "--clear-groups", "--pdeathsig=QUIT"};
  }

  [[nodiscard]] std::vector<std::string> command(const std::string& program,
                                                 const std::vector<std::string>& arguments) const {
    std::vector<std::string> argv = launcher_;
    argv.insert(argv.end(), {POSTGRES_BIN "/" + program, "-D", dir_.file("data")});
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return argv;
  }

  support::TempDir dir_;
  support::Port port_;
  std::string password_ = latchkey::detail::random_uuid();
  std::vector<std::string> launcher_;
  std::optional<support::Process> process_;
};

class PostgresDatabase final : public Database {
 public:
  PostgresDatabase() {
    static const PostgresServer server;
    parameters_ = server.parameters();
    PostgresConnection{parameters_}.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
  }

  [[nodiscard]] std::unique_ptr<Connection> connect() const override {
    return std::make_unique<PostgresConnection>(parameters_);
  }

 private:
  std::string parameters_;
};

}  // namespace

std::unique_ptr<Database> create_postgres() {
  return std::make_unique<PostgresDatabase>();
}

}  // namespace database
