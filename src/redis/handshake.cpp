#include "redis/handshake.hpp"

#include "net/url.hpp"
#include "redis/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

// The server's words are left out, because an error can repeat the request.
std::optional<Fault> read_auth(Reply reply, ServerInfo& /*info*/) {
  const auto text = reply.error();
  if (!text) return std::nullopt;
  if (text->starts_with("ERR max number of clients")) {
    return outage("the server has too many clients");
  }
  if (text->find("without any password configured") != std::string_view::npos) {
    return Fault{Errc::denied, "a password was given, but the server has none; leave it out"};
  }
  return Fault{Errc::denied, "the server did not accept the user name and password"};
}

/// The errors that refuse the whole connection, and not just the command that met them.
std::optional<Fault> connection_refusal(Reply reply, bool to_sentinel) {
  const std::string_view text = reply.error().value_or("");
  if (text.starts_with("NOAUTH")) {
    return Fault{Errc::denied, to_sentinel
                                   ? "the sentinel needs a password: set sentinel_password"
                                   : "the server needs a password, as in redis://:password@host"};
  }
  if (text.starts_with("DENIED") || text.starts_with("ERR max number")) return fault_in(reply);
  return std::nullopt;
}

void read_hello(Reply reply, ServerInfo& info) {
  using Mode = ServerInfo::Mode;
  for (std::size_t index = 0; index < reply.size(); index += 2) {
    const auto name = reply[index].text();
    const std::string_view value = reply[index + 1].text().value_or("");
    if (name == "mode" && value == "standalone") info.mode = Mode::standalone;
    if (name == "mode" && value == "cluster") info.mode = Mode::cluster;
    if (name == "mode" && value == "sentinel") info.mode = Mode::sentinel;
    if (name == "role") info.replica = value != "master";
    if (name == "version" && value.starts_with("6.2.")) {
      info.scripts_ignore_min_replicas = parse_number(value.substr(4)) < 7;
    }
  }
}

std::optional<Fault> read_uptime(Reply reply, ServerInfo& info) {
  if (auto fault = fault_in(reply)) {
    fault->cause = "restart_grace needs INFO, but " + fault->cause;
    return fault;
  }
  const auto uptime = parse_number(parse_info(reply.text().value_or(""))["uptime_in_seconds"]);
  if (!uptime) {
    return Fault{Errc::unsupported, "restart_grace needs an uptime, and INFO gives none"};
  }
  // The server subtracts two whole seconds, so the truth may be almost one less.
  info.started = Clock::now() - clamped(std::chrono::seconds{*uptime - 1});
  return std::nullopt;
}

std::optional<Fault> read_eviction(Reply reply, ServerInfo& info) {
  Facts facts = parse_info(reply.text().value_or(""));
  if (facts["maxmemory"] != "0" && facts["maxmemory_policy"] != "noeviction") {
    info.eviction_policy = facts["maxmemory_policy"];
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> fault_in(Reply reply) {
  if (const auto text = reply.error()) return ServerError::parse(*text).fault;
  return std::nullopt;
}

std::vector<HandshakeStep> login_steps(const std::optional<Credentials>& credentials) {
  if (credentials && !credentials->username.empty()) {
    return {{{"AUTH", credentials->username, credentials->password}, read_auth}};
  }
  if (credentials && !credentials->password.empty()) {
    return {{{"AUTH", credentials->password}, read_auth}};
  }
  return {};
}

// A proxy may answer with an error, which leaves the mode unknown.
HandshakeStep hello_step(const ConnectOptions& options) {
  return {
      {"HELLO", "2"},
      [to_sentinel = options.to_sentinel](Reply reply, ServerInfo& info) -> std::optional<Fault> {
        read_hello(reply, info);
        if (info.mode != ServerInfo::Mode::sentinel || to_sentinel) {
          return connection_refusal(reply, to_sentinel);
        }
        return Fault{Errc::invalid_argument,
                     "this is a sentinel; use redis+sentinel://host/service"};
      }};
}

HandshakeStep ping_step(const ConnectOptions& options) {
  return {{"PING"}, [to_sentinel = options.to_sentinel](Reply reply, ServerInfo&) {
            return connection_refusal(reply, to_sentinel);
          }};
}

std::vector<HandshakeStep> setup_steps(const ConnectOptions& options) {
  std::vector<HandshakeStep> steps = options.extra_steps;
  if (options.database != 0) {
    steps.push_back({{"SELECT", std::to_string(options.database)},
                     [](Reply reply, ServerInfo&) { return fault_in(reply); }});
  }
  if (options.ask_uptime) steps.push_back({{"INFO", "server"}, read_uptime});
  if (options.ask_eviction) steps.push_back({{"INFO", "memory"}, read_eviction});
  return steps;
}

}  // namespace latchkey::detail::redis
