#include "redis/wire/server_error.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

namespace latchkey::detail::redis {
namespace {

using Kind = ServerError::Kind;

struct Rule {
  std::string_view mark;  // A code, which starts the reply; or words that stand anywhere in it.
  Errc code;
  std::string_view remedy = {};
  Kind kind = Kind::other;
};

constexpr std::string_view acl =
    "the user's ACL needs the commands and keys in docs/deployments.md";

// `unavailable` passes, and so is retried.
constexpr std::array rules{
    Rule{"NOSCRIPT ", Errc::unavailable, {}, Kind::no_script},
    Rule{"MOVED ", Errc::unavailable, {}, Kind::moved},
    Rule{"ASK ", Errc::unavailable, {}, Kind::ask},
    Rule{"TRYAGAIN ", Errc::unavailable, "the lock's slot is being moved", Kind::migrating},
    Rule{"CROSSSLOT ", Errc::refused, {}, Kind::cross_slot},
    Rule{"READONLY ", Errc::unavailable, "connect to the primary", Kind::read_only},
    Rule{"REDIRECT ", Errc::unavailable, "connect to the primary", Kind::read_only},
    Rule{"UNBLOCKED ", Errc::unavailable, {}, Kind::read_only},
    Rule{"WAIT cannot be used with", Errc::unavailable, "connect to the primary", Kind::read_only},
    Rule{"LOADING ", Errc::unavailable},
    Rule{"BUSY ", Errc::unavailable},
    Rule{"MASTERDOWN ", Errc::unavailable},
    Rule{"CLUSTERDOWN ", Errc::unavailable},
    Rule{"NOREPLICAS ", Errc::unavailable, "see the server's min-replicas-to-write"},
    Rule{"NOAUTH ", Errc::denied, "give a password, as in redis://:password@host", Kind::no_login},
    Rule{"WRONGPASS ", Errc::denied, {}, Kind::no_login},
    Rule{"NOPERM ", Errc::denied, acl, Kind::no_permission},
    Rule{"DENIED ", Errc::denied},
    Rule{"OOM ", Errc::refused, "free memory on the server, or raise maxmemory", Kind::full},
    Rule{"WRONGTYPE ", Errc::refused, "the key holds other data; use another name",
         Kind::wrong_type},
    Rule{"MISCONF ", Errc::refused, {}, Kind::full},
    Rule{"max number of clients", Errc::unavailable},
    Rule{"non local key", Errc::unavailable, {}, Kind::migrating},
    Rule{"during rehashing of", Errc::unavailable, {}, Kind::migrating},
    Rule{"while the cluster is down", Errc::unavailable},
    Rule{"user executing the script", Errc::denied, acl, Kind::no_permission},
    Rule{"ACL failure in script", Errc::denied, acl, Kind::no_permission},
    Rule{"invalid password", Errc::denied, {}, Kind::no_login},
    Rule{"invalid username-password", Errc::denied, {}, Kind::no_login},
    Rule{"operation not permitted", Errc::denied, {}, Kind::no_login},
    Rule{"Protocol error: unauthenticated", Errc::denied, {}, Kind::no_login},
    Rule{"service is not available", Errc::unavailable},
    Rule{"Script killed by user", Errc::unavailable},
};

/// How proxies say that the server behind them failed, perhaps after it had the request. twemproxy
/// passes on the system's text for the error.
constexpr std::array<std::string_view, 12> proxy_outages{"ERR Connection refused",
                                                         "ERR Connection timed out",
                                                         "ERR Connection reset by peer",
                                                         "ERR Broken pipe",
                                                         "ERR Host is down",
                                                         "ERR No route to host",
                                                         "ERR Network is unreachable",
                                                         "ERR Software caused connection abort",
                                                         "ERR Transport endpoint is not connected",
                                                         "ERR unknown",
                                                         "no upstream host",
                                                         "upstream failure"};

bool matches(const Rule& rule, std::string_view text) {
  if (text.starts_with(rule.mark)) return true;
  // Redis 6.2 wraps an error from inside a script, code and all.
  const bool anywhere = !rule.mark.ends_with(' ') || text.starts_with("ERR Error running script");
  return anywhere && text.starts_with("ERR ") && text.find(rule.mark) != std::string_view::npos;
}

/// Servers and proxies have many ways to say that they lack a command.
bool lacks_command(std::string_view text) {
  const std::string lower = lower_case(std::string{text});
  const auto has = [&lower](std::string_view words) {
    return lower.find(words) != std::string::npos;
  };
  constexpr std::array<std::string_view, 6> reasons{"unknown",     "unsupported",   "not support",
                                                    "not allowed", "not available", "disabled"};
  return (has("command") && std::any_of(reasons.begin(), reasons.end(), has)) ||
         has("not supported by") || lower == "invalid request" || lower.starts_with("noproto ");
}

/// An error from inside a script gives the line, but mostly not the command. Empty for any other.
std::string commands_at_fault(std::string_view text, std::string_view script) {
  constexpr std::string_view mark = "user_script:";
  const std::size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  std::size_t line = 0;
  std::from_chars(text.data() + at + mark.size(), text.data() + text.size(), line);
  for (; line > 1 && !script.empty(); --line) {
    script.remove_prefix(std::min(script.find('\n'), script.size() - 1) + 1);
  }
  script = script.substr(0, script.find('\n'));
  std::string names;
  constexpr std::string_view call = "redis.call('";
  for (std::size_t next = 0; (next = script.find(call)) != std::string_view::npos;) {
    script.remove_prefix(next + call.size());
    names.append(names.empty() ? "" : " or ").append(script.substr(0, script.find('\'')));
  }
  return names;
}

}  // namespace

ServerError ServerError::parse(std::string_view text, std::string_view script) {
  std::string cause = "the server answered " + quote(text, Begins::anywhere);
  const std::string commands = commands_at_fault(text, script);
  if (!commands.empty()) cause += " to " + commands + " in a script";
  if (std::find(proxy_outages.begin(), proxy_outages.end(), text) != proxy_outages.end()) {
    return {Kind::other, outage(cause + ", as a proxy does when its server is down", true)};
  }
  if (text.find(" ?:") != std::string_view::npos && text.starts_with("ASK ")) {
    cause += "; the node that is taking the slot has no cluster-announce-hostname";
  }
  for (const Rule& rule : rules) {
    if (!matches(rule, text)) continue;
    if (!rule.remedy.empty()) cause.append("; ").append(rule.remedy);
    // The others come before a script has taken a lock. These come when it touches a key that it
    // has just emptied, or reaches a command that is denied.
    const bool may_have_run = (rule.kind == Kind::migrating && !text.starts_with(rule.mark)) ||
                              (rule.kind == Kind::no_permission && !commands.empty());
    // Every version words a key's denial so, and a command's with "to run".
    const bool about_a_key = rule.kind == Kind::no_permission &&
                             text.find("permissions to access") != std::string_view::npos;
    const Kind kind = about_a_key ? Kind::no_key_permission : rule.kind;
    Fault fault{rule.code, std::move(cause), rule.code == Errc::unavailable, may_have_run};
    if (rule.kind == Kind::full) fault.reason = Reason::full;
    if (rule.kind == Kind::no_permission)
      fault.reason = about_a_key ? Reason::key_denied : Reason::command_denied;
    return {kind, std::move(fault)};
  }
  // A script that failed half-way is not rolled back.
  if (lacks_command(text)) return {Kind::no_command, {Errc::unsupported, cause, false, true}};
  return {Kind::other, {Errc::refused, std::move(cause), false, true}};
}

std::optional<Fault> write_refusal(const ServerError& error) {
  const bool about_the_key = error.kind != Kind::other && error.kind != Kind::wrong_type &&
                             error.kind != Kind::read_only && error.kind != Kind::full;
  // The syntax error that is expected is no known refusal, and so counts as `may_have_run`.
  if (about_the_key || error.fault.may_have_run) return std::nullopt;
  return error.fault;
}

}  // namespace latchkey::detail::redis
