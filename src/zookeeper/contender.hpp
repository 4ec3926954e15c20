#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <latchkey/detail/base/limits.hpp>
#include <latchkey/detail/lock/backend.hpp>
#include <latchkey/detail/lock/listener.hpp>

namespace latchkey::detail::zookeeper {

/// How long a lease lasts.
struct Validity {
  Time end{};     ///< At least until then.
  Time expiry{};  ///< `end` with nothing taken off for drift.

  /// A request that was `sent` then has been granted this `ttl`.
  void lengthen(Time sent, Millis ttl) {
    end = std::max(end, sent + ttl - drift(ttl));
    expiry = std::max(expiry, sent + ttl);
  }
};

/// A claim, and what it has in ZooKeeper.
struct Contender : Claim {
  Contender(Claim claim, std::string its_path)
      : Claim{std::move(claim)}, path{std::move(its_path)} {}

  const std::string path;          ///< The lock's.
  std::vector<std::string> nodes;  ///< Their paths, in the order of `markers`; or none.
  std::int64_t zxid = 0;           ///< At which they were created.
  std::int64_t sequence = 0;       ///< The first one's number.
  std::string watched;             ///< The path of the node ahead.
  Validity lease;                  ///< By the TTLs that were confirmed, whatever the session does.
  bool made_path = false;          ///< The lock's path was created with its nodes.
  bool in_doubt = false;           ///< It may have nodes, which only its token can find.
  bool granted = false;
  bool broken = false;    ///< Its nodes have been marked, or are not the ones it made.
  bool released = false;  ///< Its nodes are to be deleted.
  bool freed = false;     ///< They were, while it held the lock.
  bool removal_failed = false;
};
using ContenderPtr = std::shared_ptr<Contender>;

}  // namespace latchkey::detail::zookeeper
