#pragma once

#include <memory>
#include <string>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/resource.hpp>

namespace latchkey::detail {

class CustomAcquire;

/// For `Mode::replicas`: as many as the server has.
inline constexpr int every_replica = -1;

/// How a key is to be held.
struct Mode {
  Millis ttl{};  ///< The first lease's length.
  /// For `Lock::adopt`: the token whose hold this one is to take over. It gets the key no other
  /// way.
  std::shared_ptr<const std::string> predecessor = {};
  /// If set, the store sends this in place of its own acquire.
  std::shared_ptr<CustomAcquire> custom = {};
  int permits = 0;
  int replicas = 0;  ///< That must confirm a grant or a renewal; or `every_replica`.
  Sharing sharing = Sharing::exclusive;
  bool fencing = false;
  /// It may be granted with `Answer::provisional`. That takes a watchdog, and a token that is for
  /// this key alone, since a store's message about a grant names only the token.
  bool may_be_provisional = false;
  bool marker = false;  ///< It will be left to expire, so nobody would hear of its eviction.
};

/// One token's interest in one key, from the first attempt to the release. Once a release has been
/// sent for a claim it is never acquired again, so a late release can't free a newer grant.
///
/// Each back end derives a type from it for its own state: see `Backend::make_claim`. The last
/// reference may be dropped on any thread, outside the loop.
struct Claim {
  std::string key;
  std::string token;
  std::string owner;
  [[no_unique_address]] Mode mode;  // The flags that follow fit in its padding.
  /// Set by the back end while the store may have something, such as a place in a queue, that a
  /// release must remove.
  bool needs_cleanup = false;
};
using ClaimPtr = std::shared_ptr<Claim>;

}  // namespace latchkey::detail
