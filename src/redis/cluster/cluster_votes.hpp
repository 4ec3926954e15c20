#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "redis/cluster/slot_map.hpp"
#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {

/// Asks a Cluster's primaries whether one of them still is one. A majority of them elects its
/// successor.
class ClusterVotes {
 public:
  ClusterVotes(const Scheduler& clock, Topology::Owner& router) : clock_{clock}, router_{router} {}

  /// As `Topology::vouches_for`.
  bool vouch(const Node& node, const std::vector<Node*>& primaries, Time since) {
    const auto names_it = [&](const Node* voter) {
      const Vote& vote = votes_[voter];
      return voter == &node ||
             (vote.asked_at >= since &&
              std::count(vote.primaries.begin(), vote.primaries.end(), node.endpoint()) > 0);
    };
    const auto yes = std::count_if(primaries.begin(), primaries.end(), names_it);
    if (2 * static_cast<std::size_t>(yes) > primaries.size()) return true;
    for (Node* voter : primaries) {
      if (!names_it(voter)) ask(*voter);
    }
    return false;
  }

  /// Only while no request uses `node`.
  void forget(const Node& node) { votes_.erase(&node); }

 private:
  struct Vote {
    std::vector<Endpoint> primaries;
    Time asked_at{};  // For that answer.
    Time next_question{};
  };

  void ask(Node& voter) {
    const Time now = clock_.now();
    Vote& vote = votes_[&voter];
    if (now < vote.next_question) return;
    vote.next_question = never;
    const auto done = [this, &voter, &vote, now](const Response& response) {
      vote = {{}, now, clock_.now() + Millis{10}};
      for (const auto& range : slot_map_in(response.reply, voter.endpoint()).ranges) {
        if (vote.primaries.empty() || vote.primaries.back() != range.primary) {
          vote.primaries.push_back(range.primary);
        }
      }
    };
    router_.send({.command = {"CLUSTER", "SLOTS"}, .done = done, .node = &voter});
  }

  const Scheduler& clock_;
  Topology::Owner& router_;
  std::map<const Node*, Vote> votes_;
};

}  // namespace latchkey::detail::redis
