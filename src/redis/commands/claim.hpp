#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <latchkey/detail/lock/backend.hpp>

#include "redis/topology/restart_grace.hpp"
#include "redis/wire/keys.hpp"

namespace latchkey::detail::redis {

/// A claim, and what Redis may have of it.
struct RedisClaim : Claim {
  explicit RedisClaim(Claim claim) : Claim{std::move(claim)}, slot{slot_of(key)} {
    if (!owner.empty()) token_and_owner = std::make_unique<std::string>(token + ' ' + owner);
  }

  /// What the lock's key holds.
  [[nodiscard]] const std::string& value() const {
    return token_and_owner ? *token_and_owner : token;
  }
  /// A reader or a permit holder.
  [[nodiscard]] bool grouped() const { return mode.sharing != Sharing::exclusive; }

  /// An acquire may have run, so the key may hold this value, which `SET NX` would take for busy.
  bool may_hold = false;
  bool in_doubt = false;           ///< An acquire went unanswered, and may land at any time.
  bool polls = false;              ///< Its queue entry says that its client hears no messages.
  std::uint8_t poll_pause = 0;     ///< The last one, in ms,
  std::uint8_t waiters_ahead = 0;  ///< and its place in the queue then.
  bool may_have_age = false;       ///< Its age key may be set.
  bool released = false;           ///< A release has been sent.
  bool may_be_reclaimed = false;   ///< A reclaim went unanswered, and may have run after the grace.
  bool has_barrier = false;        ///< Its `reclaim` key is set.
  std::uint16_t last_reclaim = 0;  ///< Its reclaims are numbered.
  std::uint16_t open_reclaims = 0;  ///< Those that are unanswered, and may land at any time.
  Slot slot;
  int downgrades = 0;  ///< How many requests for one may have run.
  Time age_expiry{};   ///< Of its age key, if the last write of that worked.
  /// When the last request left that found it still waiting, so any offer came later. `never`: an
  /// earlier offer's message may still arrive, so no message counts as a grant.
  Time waited_at{};
  Time full_probe_at{};     ///< Until then, a probe may be brief.
  std::int64_t ticket = 0;  ///< Its place in the order of arrival; 0: none yet.
  std::int64_t fence = 0;
  Incarnation granted_by = 0;  ///< The last one that said that it holds the key.
  std::unique_ptr<std::string> token_and_owner;
};

/// As queue entries and groups name it.
inline std::string kind_of(const Mode& mode) {
  switch (mode.sharing) {
    case Sharing::permit:
      return "permits:" + std::to_string(mode.permits);
    case Sharing::shared:
      return "shared";
    case Sharing::exclusive:
      break;
  }
  return "exclusive";
}

inline RedisClaim& redis_claim(Claim& claim) {
  return static_cast<RedisClaim&>(claim);
}

inline const RedisClaim& redis_claim(const Claim& claim) {
  return static_cast<const RedisClaim&>(claim);
}

}  // namespace latchkey::detail::redis
