#include "zookeeper/queues.hpp"

#include <algorithm>

#include "base/unless_failed.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// Asking for one node takes about as many bytes as this many names in a list.
constexpr std::size_t names_per_read = 4;

/// Where an ACL hides a node, `exists` fails with `no_auth`.
bool is_there(const Reply& reply) {
  return reply.ok() || reply.status == Status::no_auth;
}

}  // namespace

void Queues::enter(const Contender& claim) {
  leave(claim);
  Claims& claims = queues_[claim.path].claims;
  places_[&claim] = claims.insert(claims.end(), &claim);
}

void Queues::leave(const Contender& claim) {
  const auto place = places_.extract(&claim);
  if (place.empty()) return;
  const auto queue = queues_.find(claim.path);
  Claims& claims = queue->second.claims;
  const bool was_first = place.mapped() == claims.begin();
  claims.erase(place.mapped());
  if (claims.empty()) {
    queues_.erase(queue);
  } else if (was_first) {
    listener_.wake(claims.front()->token);
  }
}

const Contender* Queues::first_before(const Contender& claim) const {
  if (!places_.contains(&claim)) return nullptr;
  const Contender* first = queues_.at(claim.path).claims.front();
  return first != &claim ? first : nullptr;
}

// None if the list is older than the claim, or a new one would cost less than reading those nodes.
std::optional<std::vector<Queues::Node>> Queues::listed_ahead(const Contender& claim) const {
  const auto queue = queues_.find(claim.path);
  if (queue == queues_.end()) return std::nullopt;
  const std::set<Node>& listed = queue->second.listed;
  const auto own = listed.find({claim.sequence, claim.nodes.front().substr(claim.path.size() + 1)});
  if (own == listed.end()) return std::nullopt;
  std::vector<Node> ahead{listed.begin(), own};
  if ((ahead.size() + markers.size()) * names_per_read > listed.size()) return std::nullopt;
  return ahead;
}

void Queues::find_ahead(const ContenderPtr& claim, Done<Ahead> done) {
  auto listed = listed_ahead(*claim);
  std::vector<Request> reads;
  if (listed) {
    for (const Node& node : *listed) {
      reads.push_back(requests::exists(claim->path + '/' + node.second));
    }
    for (const std::string& node : claim->nodes) reads.push_back(requests::exists(node));
  } else {
    reads = {requests::get_children(claim->path), requests::exists(claim->nodes.back())};
  }
  const auto then = [this, claim, listed = std::move(listed)](const std::vector<Reply>& replies,
                                                              const Done<Ahead>& to) {
    const Reply& own = replies.back();
    if (!own.ok() && own.status != Status::no_node) return to(own.fault(claim->path));
    // If the path was deleted too, a late copy of the create can have made the same names again.
    if (!own.ok() || own.created != claim->zxid) return to(Ahead{});
    to(listed ? left_of(*listed, replies, *claim) : ahead_in(replies.front(), *claim));
  };
  session_.send_all(std::move(reads), unless_failed<std::vector<Reply>>(std::move(done), then));
}

// `replies` is about `nodes`, and then about the claim's own.
Result<Queues::Ahead> Queues::left_of(const std::vector<Node>& nodes,
                                      const std::vector<Reply>& replies, const Contender& claim) {
  const auto queue = queues_.find(claim.path);
  std::vector<std::string> names;
  for (std::size_t index = 0; index < replies.size(); ++index) {
    const Reply& reply = replies[index];
    if (!is_there(reply) && reply.status != Status::no_node) return reply.fault(claim.path);
    if (index >= nodes.size()) {
      if (!is_there(reply)) return Ahead{};
    } else if (is_there(reply)) {
      names.push_back(nodes[index].second);
    } else if (queue != queues_.end()) {
      queue->second.listed.erase(nodes[index]);
    }
  }
  return Ahead{std::move(names)};
}

// The list may be old. But it has the claim's own nodes, so it also has all earlier ones that are
// left.
Result<Queues::Ahead> Queues::ahead_in(const Reply& children, const Contender& claim) {
  if (!children.ok() && children.status != Status::no_node) return children.fault(claim.path);
  const std::vector<QueueNode> nodes = QueueNode::in_order(children.names);
  const auto own = std::ranges::count(nodes, claim.token, &QueueNode::token);
  if (std::cmp_not_equal(own, markers.size())) return Ahead{};

  const auto queue = queues_.find(claim.path);
  if (queue != queues_.end() && nodes.size() > markers.size()) {
    std::set<Node>& listed = queue->second.listed;
    listed.clear();
    for (const QueueNode& node : nodes) listed.emplace_hint(listed.end(), node.sequence, node.name);
  }
  std::vector<std::string> names;
  for (const QueueNode& node : nodes) {
    if (node.sequence < claim.sequence) names.emplace_back(node.name);
  }
  return Ahead{std::move(names)};
}

}  // namespace latchkey::detail::zookeeper
