#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "net/plurality.hpp"
#include "net/url.hpp"

namespace latchkey::detail::redis {

/// What one sentinel says.
struct SentinelVote {
  Endpoint primary;
  std::optional<std::int64_t> epoch = {};  ///< Rises with each failover. An ACL may hide it.
};

/// The primary with the newest epoch; or, where epochs are equal or any is hidden, the one that
/// most sentinels name. None on a tie. The order of the votes doesn't matter.
inline std::optional<SentinelVote> elect_primary(std::vector<SentinelVote> votes) {
  const auto has_epoch = [](const SentinelVote& vote) { return vote.epoch.has_value(); };
  if (std::all_of(votes.begin(), votes.end(), has_epoch)) {
    std::optional<std::int64_t> newest;
    for (const SentinelVote& vote : votes) newest = std::max(newest, vote.epoch);
    std::erase_if(votes, [&](const SentinelVote& vote) { return vote.epoch != newest; });
  }
  const SentinelVote* winner = plurality(
      votes, [](const SentinelVote& a, const SentinelVote& b) { return a.primary == b.primary; });
  return winner != nullptr ? std::optional{*winner} : std::nullopt;
}

}  // namespace latchkey::detail::redis
