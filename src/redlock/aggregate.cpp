#include "redlock/aggregate.hpp"

#include <algorithm>

#include <latchkey/detail/base/gather.hpp>

#include "base/time_limit.hpp"
#include "redlock/quorum_vote.hpp"

namespace latchkey::detail::redlock {
namespace {

bool same_holder(const LockInfo& one, const LockInfo& other) {
  const auto same = [](const LockInfo::Holder& a, const LockInfo::Holder& b) {
    return a.token == b.token && a.owner == b.owner;
  };
  return one.kind == other.kind && std::equal(one.holders.begin(), one.holders.end(),
                                              other.holders.begin(), other.holders.end(), same);
}

}  // namespace

LockInfo majority_view(const std::vector<std::optional<LockInfo>>& views) {
  const std::size_t majority = majority_of(views.size());
  std::vector<const LockInfo*> best;
  for (const auto& view : views) {
    if (!view) continue;
    std::vector<const LockInfo*> alike;
    for (const auto& other : views) {
      if (other && same_holder(*view, *other)) alike.push_back(&*other);
    }
    const bool counts = view->kind != LockInfo::Kind::free || alike.size() >= majority;
    if (counts && alike.size() > best.size()) best = std::move(alike);
  }
  if (best.empty()) return {};
  std::sort(best.begin(), best.end(), [](const LockInfo* a, const LockInfo* b) {
    return a->remaining.value_or(Millis::max()) > b->remaining.value_or(Millis::max());
  });
  return *best[std::min(majority, best.size()) - 1];
}

void describe_all(Loop& loop, std::deque<QuorumNode>& nodes, Duration timeout,
                  Done<NodeReports> done) {
  const auto ask = [&](std::size_t index, Done<NodeReports> one) {
    nodes[index].describe(
        time_limited(loop, loop.now() + timeout, timed_out({}, timeout), std::move(one)));
  };
  gather<NodeReports>(
      nodes.size(), ask, [&nodes, done = std::move(done)](const Results<NodeReports>& results) {
        NodeReports reports;
        for (const Result<NodeReports>& result : results) {
          const Fault* fault = std::get_if<Fault>(&result);
          reports.push_back(
              fault != nullptr
                  ? NodeReport{.address = nodes[reports.size()].address(), .fault = *fault}
                  : std::get<NodeReports>(result).front());
        }
        done(std::move(reports));
      });
}

}  // namespace latchkey::detail::redlock
