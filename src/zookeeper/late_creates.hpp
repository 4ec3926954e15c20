#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "zookeeper/contender.hpp"
#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// Deletes the nodes of a create that runs after the client has looked for them and found none.
///
/// A server may still be working on the old connection's create while it answers the new one. And
/// a server that was stalled can take the session back, with an old request to connect, and then
/// pass on an old create. Those nodes would block the lock for as long as the session lasts.
///
/// Most such creates run within moments, and heartbeats may be minutes apart. So it also sweeps on
/// a timer of its own, with pauses that double.
class LateCreates {
 public:
  LateCreates(Loop& loop, Session& session) : loop_{loop}, session_{session} {}

  /// The claim has sent a create, and had no reply.
  void expect(const std::shared_ptr<const Contender>& claim);
  /// Deletes the nodes that have such a claim's token and that it doesn't know of.
  void sweep();
  void clear() { expected_.clear(); }

 private:
  struct Expected {
    std::weak_ptr<const Contender> claim;
    Time until{};  ///< The first sweep that succeeds after this is the last.
    bool sweeping = false;
  };

  void on_timer();

  Loop& loop_;
  Session& session_;
  std::map<std::pair<std::string, std::string>, Expected> expected_;  // By path and token.
  Backoff backoff_;
  Timer timer_{loop_, [this] { on_timer(); }};
};

}  // namespace latchkey::detail::zookeeper
