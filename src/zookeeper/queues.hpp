#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "zookeeper/contender.hpp"
#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// What this client knows of the queues that it waits in.
///
/// ZooKeeper lists a path's children only all at once, so if each waiter read them, the traffic
/// would be quadratic. Only the client's first claim in a queue reads: the others are behind it.
/// And a list that has a claim's nodes has all that can ever be ahead of them, so one list serves
/// every claim in it, which need only see which of the earlier nodes are left.
class Queues {
 public:
  /// The names of the nodes ahead of a claim, first to last. None: its own nodes are gone.
  using Ahead = std::optional<std::vector<std::string>>;

  Queues(Session& session, Listener& listener) : session_{session}, listener_{listener} {}

  /// Just before the claim's create is sent, which puts claims in the order of their nodes.
  void enter(const Contender& claim);
  /// It holds the lock, or has no place any more. If it was first, the next one is woken.
  void leave(const Contender& claim);
  /// The first of this client's claims in the queue, if that is another one.
  [[nodiscard]] const Contender* first_before(const Contender& claim) const;

  void find_ahead(const ContenderPtr& claim, Done<Ahead> done);
  /// The same from a reply to `get_children`, which is kept for the claims behind it.
  Result<Ahead> ahead_in(const Reply& children, const Contender& claim);

 private:
  using Claims = std::list<const Contender*>;
  using Node = std::pair<std::int64_t, std::string>;  // Its number and its name.

  struct Queue {
    Claims claims;
    std::set<Node> listed;  // Less those that have been found gone.
  };

  [[nodiscard]] std::optional<std::vector<Node>> listed_ahead(const Contender& claim) const;
  Result<Ahead> left_of(const std::vector<Node>& nodes, const std::vector<Reply>& replies,
                        const Contender& claim);

  Session& session_;
  Listener& listener_;
  std::unordered_map<std::string, Queue> queues_;  // By path.
  std::unordered_map<const Contender*, Claims::iterator> places_;
};

}  // namespace latchkey::detail::zookeeper
