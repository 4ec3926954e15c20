#include "support/redis_server.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace support {
namespace {

std::string redis_program() {
  const char* chosen = std::getenv("REDIS_SERVER");
  return chosen != nullptr && *chosen != '\0' ? chosen : "redis-server";
}

}  // namespace

RedisServer::RedisServer(RedisOptions options, Port port)
    : options_{std::move(options)}, port_{std::move(port)} {
  std::ostringstream config;
  config << "bind 127.0.0.1" << (options_.ipv6 ? " ::1" : "") << '\n'
         << "unixsocket " << std::quoted(unix_socket()) << '\n'
         << "dir " << std::quoted(dir()) << '\n'
         << "logfile log\n"
         << "save \"\"\n"
         << "repl-diskless-sync no\n"  // a diskless sync starts and ends on one-second ticks
         << "user " << kAdmin << " on >" << kAdmin << " ~* &* +@all\n";
  if (!options_.password.empty()) {
    config << "requirepass " << std::quoted(options_.password) << '\n'
           << "masterauth " << std::quoted(options_.password) << '\n';
  }
  if (const Certificates* tls = options_.tls) {
    config << "port 0\ntls-port " << port_.number() << '\n'
           << "tls-cert-file " << std::quoted(tls->server().certificate) << '\n'
           << "tls-key-file " << std::quoted(tls->server().key) << '\n'
           << "tls-ca-cert-file " << std::quoted(tls->ca()) << '\n'
           << "tls-auth-clients no\ntls-replication yes\ntls-cluster yes\n";
  } else {
    config << "port " << port_.number() << '\n';
  }
  config << options_.config << '\n';
  write_file(dir_.file("redis.conf"), config.str());
  if (options_.own_clock) write_file(dir_.file("clock"), std::string(sizeof(std::int64_t), '\0'));
  restart();
  end_grace();
  end_grace("app:");
}

void RedisServer::end_grace(const std::string& prefix) const {
  // A replica or a Cluster's node refuses it, and so keeps its grace.
  try_call({"PSETEX", prefix + "latchkey:{3560}:grace", "31536000000",
            info("run_id") + ':' + info("master_replid2")});
}

std::string RedisServer::url() const {
  const std::string login = options_.password.empty() ? "" : ':' + options_.password + '@';
  if (options_.tls == nullptr) return "redis://" + login + address();
  return "rediss://" + login + address() + "?ssl_ca_certs=" + options_.tls->ca();
}

Reply RedisServer::call(const Command& command) const {
  return checked(command, try_call(command));
}

Reply RedisServer::try_call(const Command& command) const {
  // Logging in only when refused keeps AUTH out of the counts of most tests. Before a login, the
  // server takes a long command for a protocol error.
  Reply reply = RedisConnection{connect_unix(unix_socket())}.try_call(command);
  if (reply.is_error() &&
      (reply.contains("NOAUTH") || reply.contains("NOPERM") || reply.contains("unauthenticated"))) {
    reply = connect().try_call(command);
  }
  return reply;
}

RedisConnection RedisServer::connect() const {
  RedisConnection connection{connect_unix(unix_socket())};
  connection.try_call({"AUTH", kAdmin, kAdmin});
  return connection;
}

std::string RedisServer::info(const std::string& field) const {
  const std::string all = try_call({"INFO", "all"}).text;
  const auto line = all.find('\n' + field + ':');
  if (line == std::string::npos) return {};
  const auto value = line + field.size() + 2;
  return all.substr(value, all.find('\r', value) - value);
}

std::int64_t RedisServer::calls(std::string command) const {
  for (char& c : command) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::string stats = call({"INFO", "commandstats"}).text;
  const std::string label = "cmdstat_" + command + ":calls=";
  const auto line = stats.find(label);
  return line == std::string::npos ? 0 : std::stoll(stats.substr(line + label.size()));
}

std::vector<std::string> RedisServer::keys(const std::string& pattern) const {
  auto names = call({"KEYS", pattern}).texts();
  std::erase_if(names, [](const std::string& name) { return name.ends_with("}:grace"); });
  std::sort(names.begin(), names.end());
  return names;
}

void RedisServer::restart() {
  process_.reset();
  std::vector<std::string> argv{redis_program(), dir_.file("redis.conf")};
  argv.insert(argv.end(), options_.args.begin(), options_.args.end());
  ProcessOptions process;
  if (options_.own_clock) {
    process.env = {"LD_PRELOAD=" CLOCK_SHIM, "LATCHKEY_TEST_CLOCK=" + dir_.file("clock")};
  }
  process_.emplace(argv, process);

  const auto ready = [&] {
    const Reply pong = try_call({"PING"});
    return !pong.contains("no answer") && !pong.contains("LOADING");
  };
  if (!eventually([&] { return !process_->running() || ready(); }) || !process_->running()) {
    throw std::runtime_error(argv[0] + " did not start:\n" + process_->err() + log());
  }
}

void RedisServer::set_clock(std::chrono::microseconds ahead) const {
  const std::int64_t count = ahead.count();
  std::fstream file{dir_.file("clock"), std::ios::in | std::ios::out | std::ios::binary};
  if (!file.write(reinterpret_cast<const char*>(&count), sizeof count).flush()) {
    throw std::runtime_error("set_clock needs RedisOptions::own_clock");
  }
}

void RedisServer::restart_empty() {
  kill();
  for (const char* data : {"dump.rdb", "appendonly.aof", "appendonlydir"}) {
    std::filesystem::remove_all(dir_.file(data));
  }
  restart();
}

}  // namespace support
