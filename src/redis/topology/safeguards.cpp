#include "redis/topology/safeguards.hpp"

#include <utility>

namespace latchkey::detail::redis {

std::optional<Fault> Safeguards::eviction_refusal(const ServerStatus& status) const {
  if (!status.evicting || options_.allow_eviction) return std::nullopt;
  return Fault{.code = Errc::refused,
               .cause = "the server is nearly full and has maxmemory-policy " +
                        printable(status.eviction_policy) +
                        ", so it could evict the lock; keep locks on a server of their own with "
                        "noeviction, or set allow_eviction",
               .reason = Reason::full};
}

std::optional<ServerError> Safeguards::refusal(const Node& node, const ServerStatus& status) {
  if (auto fault = eviction_refusal(status))
    return ServerError{ServerError::Kind::full, std::move(*fault)};
  const Time now = clock_.now();
  const Time end = node.grace().grants_from();
  if (now >= end) return std::nullopt;
  Fault fault = outage(
      "it has just started or been promoted, or this prefix is new to it, so it grants no lock "
      "while holders take theirs back, for " +
      in_millis(end - now) + " more");
  fault.grace_end = end;
  if (now >= warned_of_grace_until_) {
    warned_of_grace_until_ = end;
    listener_.report({.kind = Event::Kind::restart_grace,
                      .message = node.endpoint().text() + ": " + fault.cause});
  }
  return ServerError{.fault = std::move(fault)};
}

void Safeguards::on_status(const Node& node, const ServerStatus& status) {
  if (!status.withheld.empty()) {
    warn_unprotected(node, "protection from a restart, a failover or eviction", status.withheld);
  }
  if (status.eviction_policy.empty() || std::exchange(warned_of_eviction_, true)) return;
  listener_.report(
      {.kind = Event::Kind::eviction_risk,
       .message = node.endpoint().text() + " has maxmemory-policy " +
                  printable(status.eviction_policy) +
                  ", so it can evict a held lock when memory is full; use noeviction"});
}

std::optional<Fault> Safeguards::do_without_grace(Node& node, const ServerStatus& status,
                                                  const Fault& why) {
  if (options_.restart_grace) {
    return Fault{why.code, "restart_grace needs a side key, but " + why.cause};
  }
  node.grace().note_over(status.incarnation);
  denials_.restart_grace = true;
  warn_unprotected(node, "restart grace", why.cause);
  return std::nullopt;
}

void Safeguards::do_without_confirmation(const Node& node, const Fault& why) {
  denials_.confirmation = true;
  warn_unprotected(node, "confirmation by replicas", why.cause);
}

void Safeguards::warn_unprotected(const Node& node, std::string_view protection,
                                  std::string_view why) {
  if (!warned_of_.insert(protection).second) return;
  listener_.report({.kind = Event::Kind::unprotected,
                    .message = "locks on " + node.endpoint().text() + " have no " +
                               std::string{protection} + ": " + std::string{why}});
}

}  // namespace latchkey::detail::redis
