#include "redlock/survey.hpp"

#include <algorithm>

#include "redlock/poll.hpp"

namespace latchkey::detail::redlock {
namespace {

class Census {
 public:
  Census(Loop& loop, const std::deque<Member>& members, Duration patience, Done<Facts> done)
      : open_{members.size()}, done_{std::move(done)}, timer_{loop, [this] { conclude(); }} {
    facts_["nodes"] = std::to_string(members.size());
    facts_["quorum"] = std::to_string(majority_of(members.size()));
    for (std::size_t node = 0; node < members.size(); ++node) {
      const std::string& address = members[node].address();
      facts_[prefix(node) + "address"] = address;
      facts_[prefix(node) + "error"] = address + ": no answer within " + in_millis(patience);
    }
    timer_.set(loop.now() + patience);
  }

  void count(std::size_t node, const Result<Facts>& result) {
    if (!done_) return;
    if (const Fault* fault = std::get_if<Fault>(&result)) {
      facts_[prefix(node) + "error"] = fault->cause;
      if (failure_.transient) failure_ = *fault;
    } else {
      answered_ = true;
      facts_.erase(prefix(node) + "error");
      for (const auto& [name, value] : std::get<Facts>(result)) {
        facts_.emplace(prefix(node) + name, value);
      }
    }
    if (--open_ == 0) conclude();
  }

 private:
  static std::string prefix(std::size_t node) { return "node." + std::to_string(node + 1) + '.'; }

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

LockInfo prevailing(const std::vector<std::optional<LockInfo>>& views) {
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

void describe_all(Loop& loop, std::deque<Member>& members, Duration patience, Done<Facts> done) {
  const auto census = std::make_shared<Census>(loop, members, patience, std::move(done));
  for (std::size_t node = 0; node < members.size(); ++node) {
    members[node].describe(
        [census, node](const Result<Facts>& result) { census->count(node, result); });
  }
}

}  // namespace latchkey::detail::redlock
