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
/// The leader refuses a write from a server that the session has left. But a server that was
/// stalled can take the session back, with an old request to connect, and then pass on an old
/// create. Those nodes would block the lock for as long as the session lasts.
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

  Loop& loop_;
  Session& session_;
  std::map<std::pair<std::string, std::string>, Expected> expected_;  // By path and token.
};

}  // namespace latchkey::detail::zookeeper
