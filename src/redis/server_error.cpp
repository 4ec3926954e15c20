#include "redis/server_error.hpp"

#include <algorithm>
#include <array>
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
    Rule{"UNBLOCKED ", Errc::unavailable, {}, Kind::read_only},
    Rule{"LOADING ", Errc::unavailable},
    Rule{"BUSY ", Errc::unavailable},
    Rule{"MASTERDOWN ", Errc::unavailable},
    Rule{"CLUSTERDOWN ", Errc::unavailable},
    Rule{"NOREPLICAS ", Errc::unavailable, "see the server's min-replicas-to-write"},
    Rule{"NOAUTH ", Errc::denied, "give a password, as in redis://:password@host"},
    Rule{"NOPERM ", Errc::denied, acl, Kind::no_permission},
    Rule{"DENIED ", Errc::denied},
    Rule{"OOM ", Errc::refused, "free memory on the server, or raise maxmemory", Kind::full},
    Rule{"WRONGTYPE ", Errc::refused, "the key holds other data; use another name"},
    Rule{"MISCONF ", Errc::refused, {}, Kind::full},
    Rule{"max number of clients", Errc::unavailable},
    Rule{"non local key", Errc::unavailable, {}, Kind::migrating},
    Rule{"during rehashing of", Errc::unavailable, {}, Kind::migrating},
    Rule{"while the cluster is down", Errc::unavailable},
    Rule{"user executing the script", Errc::denied, acl, Kind::no_permission},
    Rule{"ACL failure in script", Errc::denied, acl, Kind::no_permission},
    Rule{"unknown command", Errc::refused, {}, Kind::no_command},
    Rule{"unsupported command", Errc::refused, {}, Kind::no_command},
    Rule{"command is not allowed", Errc::refused, {}, Kind::no_command},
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

}  // namespace

ServerError ServerError::parse(std::string_view text) {
  std::string cause = "the server answered " + quote(text);
  if (std::find(proxy_outages.begin(), proxy_outages.end(), text) != proxy_outages.end()) {
    return {Kind::other, outage(cause + ", as a proxy does when its server is down", true)};
  }
  if (text.find(" ?:") != std::string_view::npos && text.starts_with("ASK ")) {
    cause += "; the node that is taking the slot has no cluster-announce-hostname";
  }
  for (const Rule& rule : rules) {
    if (!matches(rule, text)) continue;
    if (!rule.remedy.empty()) cause.append("; ").append(rule.remedy);
    // The others come before a script has taken a lock. This one comes when it touches a key that
    // it has just emptied.
    const bool may_have_run = rule.kind == Kind::migrating && !text.starts_with(rule.mark);
    return {rule.kind, {rule.code, std::move(cause), rule.code == Errc::unavailable, may_have_run}};
  }
  // A script that failed half-way is not rolled back.
  return {Kind::other, {Errc::refused, std::move(cause), false, true}};
}

}  // namespace latchkey::detail::redis
