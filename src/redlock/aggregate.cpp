#include "redlock/aggregate.hpp"

#include <algorithm>

#include "redlock/quorum_vote.hpp"

namespace latchkey::detail::redlock {
namespace {

class ReportCollector {
 public:
  ReportCollector(Loop& loop, const std::deque<QuorumNode>& nodes, Duration timeout,
                  Done<NodeReports> done)
      : open_{nodes.size()}, done_{std::move(done)}, timer_{loop, [this] { conclude(); }} {
    for (const QuorumNode& node : nodes) {
      reports_.push_back({.address = node.address(), .fault = timed_out({}, timeout)});
    }
    timer_.set(loop.now() + timeout);
  }

  void count(std::size_t index, const Result<NodeReports>& result) {
    if (!done_) return;
    NodeReport& report = reports_[index];
    if (const Fault* fault = std::get_if<Fault>(&result)) {
      report.fault = *fault;
      report.fault->cause.erase(0, report.address.size() + 2);  // QuorumNode put "address: " there.
    } else {
      report = std::get<NodeReports>(result).front();
    }
    if (--open_ == 0) conclude();
  }

 private:
  void conclude() {
    timer_.cancel();
    std::exchange(done_, nullptr)(std::move(reports_));
  }

  std::size_t open_;
  Done<NodeReports> done_;
  NodeReports reports_;
  Timer timer_;
};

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
  const auto collector = std::make_shared<ReportCollector>(loop, nodes, timeout, std::move(done));
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].describe(
        [collector, index](const Result<NodeReports>& result) { collector->count(index, result); });
  }
}

}  // namespace latchkey::detail::redlock
