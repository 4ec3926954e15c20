#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace latchkey::detail {

/// One of the largest group of votes that `agree`. Null if there is no vote, or on a tie.
template <class Vote, class Agree>
const Vote* plurality(const std::vector<Vote>& votes, Agree agree) {
  const Vote* best = nullptr;
  std::ptrdiff_t most = 0;
  bool tie = false;
  for (const Vote& vote : votes) {
    const auto count = std::count_if(votes.begin(), votes.end(),
                                     [&](const Vote& other) { return agree(vote, other); });
    if (count > most) {
      best = &vote;
      most = count;
      tie = false;
    } else if (best != nullptr && count == most && !agree(vote, *best)) {
      tie = true;
    }
  }
  return tie ? nullptr : best;
}

}  // namespace latchkey::detail
