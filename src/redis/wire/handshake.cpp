#include "redis/wire/handshake.hpp"

#include "net/url.hpp"
#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

// The server's words are left out, because an error can repeat the request.
std::optional<Fault> read_auth(Reply reply, ServerInfo& /*info*/) {
  const auto text = reply.error();
  if (!text) return std::nullopt;
  const auto says = [&text](const char* words) { return text->find(words) != std::string::npos; };
  if (says("max number of clients")) return outage("the server has too many clients");
  if (says("without any password configured") || says("no password is set")) {
    return Fault{Errc::denied, "a password was given, but the server has none; leave it out"};
  }
  if (says("wrong number of arguments")) {
    return Fault{Errc::denied, "the server takes a password but no user name; leave that out"};
  }
  const ServerError error = ServerError::parse(*text);
  if (error.kind == ServerError::Kind::no_command) {
    return Fault{Errc::denied, "a password was given, but the server has no AUTH command"};
  }
  if (error.fault.code == Errc::denied) {
    return Fault{Errc::denied, "the server did not accept the user name and password"};
  }
  // A managed service's login can be down while the password is right.
  return outage("the server could not check the login for now");
}

/// For an error from HELLO or INFO. Only a refusal of the command itself lets the client do without
/// it. Any other error could pass, and must not switch a protection off.
std::optional<Fault> unless_forbidden(std::string_view command, Reply reply, bool has_grace) {
  const auto text = reply.error();
  if (!text) return std::nullopt;
  const ServerError error = ServerError::parse(*text);
  if (error.forbidden() || (!has_grace && !error.fault.transient)) return std::nullopt;
  return outage(std::string{command} + " failed: " + error.fault.cause +
                (error.fault.transient ? "" : "; if it is not supported, set restart_grace to 0"));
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

void read_status(Reply reply, ServerInfo& info) {
  if (const auto fault = fault_in(reply)) {
    info.status = {};
    info.status.withheld = "they need INFO, but " + fault->cause;
    return;
  }
  const Facts facts = parse_info(reply.text().value_or(""));
  info.status.read(facts, Clock::now());
  if (const auto role = facts.find("role"); role != facts.end()) {
    info.replica = role->second != "master";
  }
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

// A proxy may refuse it, which leaves the mode unknown.
HandshakeStep hello_step(const ConnectOptions& options) {
  return {{"HELLO", "2"},
          [to_sentinel = options.to_sentinel, has_grace = options.restart_grace > Millis::zero()](
              Reply reply, ServerInfo& info) -> std::optional<Fault> {
            read_hello(reply, info);
            if (info.mode == ServerInfo::Mode::sentinel && !to_sentinel) {
              return Fault{Errc::invalid_argument,
                           "this is a sentinel; use redis+sentinel://host/service"};
            }
            if (auto fault = connection_refusal(reply, to_sentinel)) return fault;
            return unless_forbidden("HELLO", reply, has_grace);
          }};
}

HandshakeStep ping_step(const ConnectOptions& options) {
  return {{"PING"}, [to_sentinel = options.to_sentinel](Reply reply, ServerInfo&) {
            return connection_refusal(reply, to_sentinel);
          }};
}

HandshakeStep status_step(const ConnectOptions& options) {
  return {{"INFO"},
          [needed = options.needs_status, has_grace = options.restart_grace > Millis::zero()](
              Reply reply, ServerInfo& info) -> std::optional<Fault> {
            if (auto fault = unless_forbidden("INFO", reply, has_grace)) return fault;
            read_status(reply, info);
            if (!needed || info.status.withheld.empty()) return std::nullopt;
            const auto error = fault_in(reply);
            return Fault{
                .code = error && error->code == Errc::denied ? Errc::denied : Errc::unsupported,
                .cause = "restart_grace needs INFO, but " +
                         (error ? error->cause : info.status.withheld),
                .reason = error ? error->reason : Reason::other};
          }};
}

// After any error, the first lock asks again.
HandshakeStep grace_step(const Command& read_grace) {
  return {read_grace, [](Reply reply, ServerInfo& info) {
            info.grace = GraceRecord::in(reply);
            return std::nullopt;
          }};
}

std::vector<HandshakeStep> setup_steps(const ConnectOptions& options) {
  std::vector<HandshakeStep> steps = options.extra_steps;
  if (options.database != 0) {
    steps.push_back({{"SELECT", std::to_string(options.database)},
                     [](Reply reply, ServerInfo&) { return fault_in(reply); }});
  }
  return steps;
}

}  // namespace latchkey::detail::redis
