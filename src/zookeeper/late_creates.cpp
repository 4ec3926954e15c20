#include "zookeeper/late_creates.hpp"

#include <algorithm>

#include "zookeeper/breaking.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// A leader drops a follower that is silent for `syncLimit` ticks, which is normally 10 s.
constexpr Millis longest_stall{60'000};
constexpr Millis first_pause{250};

}  // namespace

void LateCreates::expect(const std::shared_ptr<const Contender>& claim) {
  Expected& expected = expected_[{claim->path, claim->token}];
  expected.claim = claim;
  expected.until = loop_.now() + longest_stall;
  backoff_.reset(first_pause);
  timer_.set(std::min(timer_.at(), loop_.now() + backoff_.next(forever)));
}

void LateCreates::on_timer() {
  if (expected_.empty()) return;
  sweep();
  timer_.set(loop_.now() + backoff_.next(forever));
}

void LateCreates::sweep() {
  for (auto& [key, expected] : expected_) {
    if (std::exchange(expected.sweeping, true)) continue;
    // A claim that is in doubt looks for its nodes itself.
    const auto in_use = [weak = expected.claim](const std::string& node) {
      const auto claim = weak.lock();
      return claim && (claim->in_doubt || std::ranges::count(claim->nodes, node) > 0);
    };
    const auto done = [this, swept = key, sent = loop_.now()](const Result<bool>& result) {
      const auto found = expected_.find(swept);
      if (found == expected_.end()) return;
      found->second.sweeping = false;
      if (sent > found->second.until && std::holds_alternative<bool>(result)) {
        expected_.erase(found);
      }
    };
    remove_token(session_, key.first, key.second, done, in_use);
  }
}

}  // namespace latchkey::detail::zookeeper
