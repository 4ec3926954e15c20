#include "redlock/quorum.hpp"

#include <algorithm>
#include <numeric>

namespace latchkey::detail::redlock {

Quorum::Quorum(Loop& loop, Listener& listener, const ClientOptions& options,
               const std::vector<redis::Config>& nodes)
    : loop_{loop}, options_{options} {
  const auto credentials = credentials_source(loop, options);
  for (const redis::Config& config : nodes) {
    nodes_.emplace_back(loop, listener, options, config, credentials, nodes_);
    address_.append(address_.empty() ? "Redlock " : ",").append(config.address());
  }
}

std::vector<std::size_t> Quorum::responsive(QuorumVote& vote) {
  std::vector<std::size_t> nodes(size());
  std::iota(nodes.begin(), nodes.end(), std::size_t{0});
  const auto stalled = std::partition(
      nodes.begin(), nodes.end(), [this](std::size_t index) { return !nodes_[index].stalled(); });
  if (static_cast<std::size_t>(stalled - nodes.begin()) < majority_of(size())) return nodes;
  std::for_each(stalled, nodes.end(), [&](std::size_t index) { vote.cast(index, silence(index)); });
  nodes.erase(stalled, nodes.end());
  return nodes;
}

Fault Quorum::silence(std::size_t index) const {
  return outage(nodes_[index].address() + ": it has not answered an earlier request");
}

std::optional<Fault> Quorum::fault_of(const QuorumVote& votes) const {
  if (auto fault = misconfiguration()) return fault;
  return votes.no_quorum() ? std::optional{votes.failure()} : std::nullopt;
}

void Quorum::ping_all(Duration grace, QuorumVote::Conclude conclude) {
  const auto vote =
      open({grace, true}, [this, conclude = std::move(conclude)](const QuorumVote& votes) {
        met_a_majority_ = met_a_majority_ || votes.accepted();
        conclude(votes);
      });
  for (const std::size_t index : responsive(*vote))
    nodes_[index].ping(QuorumVote::voter(vote, index));
}

std::optional<Fault> Quorum::misconfiguration() const {
  std::optional<Fault> all;
  for (const QuorumNode& node : nodes_) {
    const std::optional<Fault>& own = node.misconfiguration();
    if (own) all = Fault{own->code, all ? all->cause + "; " + own->cause : own->cause};
  }
  return all;
}

}  // namespace latchkey::detail::redlock
