// Locks: checking and extending a hold.

#include <algorithm>

#include "base/unless_failed.hpp"
#include "zookeeper/breaking.hpp"
#include "zookeeper/locks.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {

// A routine check only reads. Anything else also writes, which shows that a quorum still has the
// nodes.
void Locks::renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  const auto own = std::static_pointer_cast<Contender>(claim);
  if (!own->granted || own->released || own->broken) {
    return loop_.defer([done = std::move(done)] { done(Renewed{}); });
  }
  const Time sent = loop_.now();
  std::vector<Request> steps;
  if (renewal.routine && renewal.check) {
    steps = {requests::exists(own->nodes[ttl_node]), requests::exists(own->nodes[owner_node])};
  } else {
    std::vector<Request> parts = requests::for_each(own->nodes, requests::check);
    if (!renewal.check) {
      Timer& expiry = entries_.at(own.get()).expiry;
      expiry.set(std::max(expiry.at(), sent + renewal.ttl));
      const Millis left = std::chrono::ceil<Millis>(expiry.at() - sent);
      parts[ttl_node] = requests::set_data(own->nodes[ttl_node], std::to_string(left.count()));
    }
    steps = {requests::multi(parts)};
  }
  steps.push_back(requests::get_data(own->nodes[revoke_node]));
  const auto then = [this, own, sent, renewal](const std::vector<Reply>& replies,
                                               const Done<Renewed>& to) {
    to(on_renewed(*own, replies, sent, renewal));
  };
  session_.send_all(std::move(steps), unless_failed<std::vector<Reply>>(std::move(done), then));
}

Result<Renewed> Locks::on_renewed(Contender& claim, const std::vector<Reply>& replies, Time sent,
                                  const Renewal& renewal) {
  if (!claim.granted || claim.released) return Renewed{};
  const Reply& node = replies.back();
  // If the path was deleted too, a late copy of the create can have made the same names again.
  if (node.ok() && (node.data == revoke_message || node.created != claim.zxid)) {
    claim.broken = true;
    entries_.at(&claim).expiry.set(claim.lease.expiry);
    return Renewed{};
  }
  if (std::ranges::count(replies, Status::no_node, &Reply::status) > 0) return Renewed{};
  const auto failed = std::ranges::find_if_not(replies, &Reply::ok);
  if (failed != replies.end()) return failed->fault(claim.path);
  if (!renewal.check) claim.lease.lengthen(sent, renewal.ttl);
  return Renewed{true, session_.bound().end()};
}

}  // namespace latchkey::detail::zookeeper
