#include "redis/commands/replication.hpp"

#include <algorithm>

namespace latchkey::detail::redis {
namespace {

constexpr Millis wait_denial_memory{10'000};
constexpr Millis lag_warning_spacing{5000};

}  // namespace

int Replication::expected(const Response& response) const {
  return std::max(response.status().online_replicas,
                  router_.topology().replicas_of(*response.node));
}

void Replication::await(const Response& response, const Mode& mode, Duration time, bool renewal,
                        Then then) {
  if (mode.replicas == every_replica) {
    return await_every_replica(response, mode.ttl, time, renewal, std::move(then));
  }
  // Half, to leave time for taking the key back, or for using it.
  const Time deadline = loop_.now() + std::min(timeout_, time) / 2;
  const auto on_count = [wanted = mode.replicas, then = std::move(then)](Result<int> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return then(std::move(*fault));
    const int count = std::get<int>(result);
    if (count >= wanted) return then(std::nullopt);
    then(Fault{Errc::not_replicated,
               "only " + std::to_string(count) + " of " + std::to_string(wanted) +
                   " replicas confirmed it in time",
               false, true});
  };
  response.connection->confirm(mode.replicas, deadline, on_count);
}

void Replication::await_every_replica(const Response& response, Millis ttl, Duration time,
                                      bool renewal, Then then) {
  Node* node = response.node;
  const ServerStatus& status = response.status();
  const Time began = loop_.now();
  // The server has been warned of, and its replicas can't be counted.
  if (status.incarnation == 0 || began < wait_denied_until_) return then(std::nullopt);

  const Duration patience = ReplicaRule::patience(timeout_, time);
  const int wanted = node->replicas().wanted(status.responsive_replicas, began);
  auto on_count = [=, this, online = status.online_replicas, all = expected(response),
                   then = std::move(then)](Result<int> result) {
    const Time now = loop_.now();
    if (Fault* fault = std::get_if<Fault>(&result)) {
      if (fault->code != Errc::not_replicated) return then(std::move(*fault));
      wait_denied_until_ = now + wait_denial_memory;
      router_.safeguards().do_without_confirmation(*node, *fault);
      return then(std::nullopt);
    }
    const int count = std::min(std::get<int>(result), wanted);
    if (node->replicas().note_confirmed(count, online, now)) warn_of_lag(*node, count);
    if (count >= all) return then(std::nullopt);
    // A lock with a short TTL can't wait long enough to judge a replica for all the others.
    const bool sick = count < wanted && patience == ReplicaRule::patience(timeout_, forever);
    // Asks ahead of need, so that later locks don't wait for the answers.
    router_.topology().vouches_for(*node, now - ReplicaRule::longest_vouch(ttl) / 2);
    const Time since = node->replicas().vouch_since(ttl, now, renewal ? began : Time{});
    settle({node->endpoint(), since, began + 3 * patience,
            sick ? std::optional{count} : std::nullopt, then});
  };
  if (wanted == 0) return on_count(0);
  // This lock's next renewal must not stand behind a long wait for another's.
  response.connection->limit_waits(Duration{ttl} / 16);
  response.connection->confirm(wanted, began + patience, std::move(on_count));
}

void Replication::settle(Shortfall shortfall) {
  const Time now = loop_.now();
  Node& node = router_.node(shortfall.server);
  if (router_.topology().vouches_for(node, shortfall.vouch_since)) {
    if (shortfall.limit) node.replicas().limit_to(*shortfall.limit, now);
    return shortfall.then(std::nullopt);
  }
  // A client disconnects from a primary that has been replaced.
  if (now >= shortfall.deadline || node.ready_connection() == nullptr) {
    return shortfall.then(
        outage("not every replica has confirmed it, and no majority of the sentinels or of the "
               "Cluster's primaries says that this is still the primary",
               true));
  }
  unsettled_.push_back(std::move(shortfall));
  timer_.set(std::min(timer_.at(), now + Millis{2}));
}

void Replication::warn_of_lag(const Node& node, int count) {
  const Time now = loop_.now();
  if (now < next_warning_) return;
  next_warning_ = now + lag_warning_spacing;
  listener_.report({.kind = Event::Kind::replica_lagging,
                    .message = "a replica of " + node.endpoint().text() +
                               " has stopped confirming locks, which leaves " +
                               std::to_string(count) + " that do"});
}

}  // namespace latchkey::detail::redis
