#include "redlock/aggregate.hpp"

#include <algorithm>

#include "redlock/quorum_vote.hpp"

namespace latchkey::detail::redlock {
namespace {

class FactCollector {
 public:
  FactCollector(Loop& loop, const std::deque<Node>& nodes, Duration timeout, Done<Facts> done)
      : open_{nodes.size()}, done_{std::move(done)}, timer_{loop, [this] { conclude(); }} {
    facts_["nodes"] = std::to_string(nodes.size());
    facts_["quorum"] = std::to_string(majority_of(nodes.size()));
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const std::string& address = nodes[index].address();
      facts_[prefix(index) + "address"] = address;
      facts_[prefix(index) + "error"] = address + ": no answer within " + in_millis(timeout);
    }
    timer_.set(loop.now() + timeout);
  }

  void count(std::size_t index, const Result<Facts>& result) {
    if (!done_) return;
    if (const Fault* fault = std::get_if<Fault>(&result)) {
      facts_[prefix(index) + "error"] = fault->cause;
      if (failure_.transient) failure_ = *fault;
    } else {
      answered_ = true;
      facts_.erase(prefix(index) + "error");
      for (const auto& [name, value] : std::get<Facts>(result)) {
        facts_.emplace(prefix(index) + name, value);
      }
    }
    if (--open_ == 0) conclude();
  }

 private:
  static std::string prefix(std::size_t index) { return "node." + std::to_string(index + 1) + '.'; }

  void conclude() {
    timer_.cancel();
    const Done<Facts> done = std::exchange(done_, nullptr);
    answered_ ? done(std::move(facts_)) : done(failure_);
  }

  std::size_t open_;
  Done<Facts> done_;
  Facts facts_;
  Fault failure_ = outage("no node answers");
  bool answered_ = false;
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

void describe_all(Loop& loop, std::deque<Node>& nodes, Duration timeout, Done<Facts> done) {
  const auto collector = std::make_shared<FactCollector>(loop, nodes, timeout, std::move(done));
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].describe(
        [collector, index](const Result<Facts>& result) { collector->count(index, result); });
  }
}

}  // namespace latchkey::detail::redlock
