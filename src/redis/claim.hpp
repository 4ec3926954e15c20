#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <latchkey/detail/backend.hpp>

namespace latchkey::detail::redis {

/// A claim, and what Redis may have of it.
struct RedisClaim : Claim {
  explicit RedisClaim(Claim claim) : Claim{std::move(claim)} {
    if (!owner.empty()) token_and_owner.append(token).append(1, ' ').append(owner);
  }

  /// What the lock's key holds.
  [[nodiscard]] const std::string& value() const { return owner.empty() ? token : token_and_owner; }

  std::string token_and_owner;
  std::int64_t ticket = 0;  ///< Its place in the order of arrival; 0: none yet.
  /// An acquire may have run, so the key may hold this value, which `SET NX` would take for busy.
  bool may_hold = false;
};

inline RedisClaim& redis_claim(Claim& claim) {
  return static_cast<RedisClaim&>(claim);
}

inline const RedisClaim& redis_claim(const Claim& claim) {
  return static_cast<const RedisClaim&>(claim);
}

}  // namespace latchkey::detail::redis
