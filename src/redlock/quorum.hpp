#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "redlock/quorum_node.hpp"
#include "redlock/quorum_vote.hpp"

namespace latchkey::detail::redlock {

/// A Redlock's nodes, and what every vote among them needs.
class Quorum {
 public:
  Quorum(Loop& loop, Listener& listener, const ClientOptions& options,
         const std::vector<redis::Config>& nodes);

  std::deque<QuorumNode>& nodes() { return nodes_; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] Duration slow_limit() const { return slow_node_limit(options_); }

  std::shared_ptr<QuorumVote> open(QuorumVote::Rules rules, QuorumVote::Conclude conclude) {
    return std::make_shared<QuorumVote>(loop_, size(), rules, std::move(conclude));
  }
  /// The nodes to ask. While the others make a majority, a stalled node is counted as failed
  /// without being asked, so that requests don't pile up on it.
  std::vector<std::size_t> responsive(QuorumVote& vote);
  /// The vote of a node that is not asked, because an earlier request is still out.
  [[nodiscard]] Fault silence(std::size_t index) const;
  /// Why the vote doesn't count: a node is misconfigured, or too few have answered.
  [[nodiscard]] std::optional<Fault> fault_of(const QuorumVote& votes) const;

  void ping_all(Duration grace, QuorumVote::Conclude conclude);

  /// Every connection is verified before it carries a vote. Pinging all nodes first as well makes
  /// the very first call refuse a bad list of nodes, whichever of them answer soonest.
  template <class T, class Then>
  void once_verified(Duration grace, const Done<T>& done, Then then) {
    if (met_a_majority_ && !misconfiguration()) return then();
    ping_all(grace, [this, done, then = std::move(then)](const QuorumVote& votes) {
      auto fault = fault_of(votes);
      if (!fault) return then();
      fault->may_have_run = false;
      done(std::move(*fault));
    });
  }

 private:
  [[nodiscard]] std::optional<Fault> misconfiguration() const;

  Loop& loop_;
  const ClientOptions& options_;
  std::deque<QuorumNode> nodes_;
  std::string address_;
  bool met_a_majority_ = false;
};

}  // namespace latchkey::detail::redlock
