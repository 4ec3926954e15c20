// Locks: deleting a claim's nodes.

#include <utility>

#include "base/unless_failed.hpp"
#include "zookeeper/breaking.hpp"
#include "zookeeper/locks.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {

void Locks::release(const ClaimPtr& claim, Done<bool> done) {
  const auto own = std::static_pointer_cast<Contender>(claim);
  own->released = true;
  own->removal_failed = false;
  remove_nodes(own, [own, done = std::move(done)](const Result<bool>& result) {
    own->removal_failed = std::holds_alternative<Fault>(result);
    done(result);
  });
}

// True if the claim held the lock until its nodes were removed, by this call or another.
void Locks::remove_nodes(const ContenderPtr& claim, Done<bool> done) {
  stop_watching(*claim);
  queues_.leave(*claim);
  const auto finish = [this, claim](bool, const Done<bool>& to) {
    forget(*claim);
    to(claim->freed);
  };
  const auto search = [this, claim, finish](const Done<bool>& to) {
    remove_token(session_, claim->path, claim->token, unless_failed<bool>(to, finish));
  };
  if (claim->in_doubt) return search(done);
  if (claim->nodes.empty()) {
    return loop_.defer([claim, done = std::move(done)] { done(claim->freed); });
  }
  const auto then = [claim, finish, search](const Reply& reply, const Done<bool>& to) {
    // Some of the three are gone, or they have been marked.
    if (reply.status == Status::no_node || reply.status == Status::bad_version) return search(to);
    if (!reply.ok()) return to(reply.fault(claim->path));
    claim->freed = claim->granted && !claim->broken;
    finish(true, to);
  };
  std::vector<Request> parts = requests::for_each(claim->nodes, requests::remove);
  if (!claim->broken)
    parts.insert(parts.begin(), requests::check_unwritten(claim->nodes[revoke_node]));
  session_.send(requests::multi(parts), unless_failed<Reply>(std::move(done), then));
}

// If it fails, the next heartbeat tries again.
void Locks::remove_in_background(const ContenderPtr& claim) {
  loop_.begin_cleanup();
  release(claim, [this](const Result<bool>&) { loop_.end_cleanup(); });
}

}  // namespace latchkey::detail::zookeeper
