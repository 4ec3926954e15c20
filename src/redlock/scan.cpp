#include "redlock/scan.hpp"

#include <algorithm>

#include "base/time_limit.hpp"
#include "redlock/quorum_vote.hpp"

namespace latchkey::detail::redlock {
namespace {

class RedlockScan final : public Scan, public std::enable_shared_from_this<RedlockScan> {
 public:
  RedlockScan(Loop& loop, std::deque<QuorumNode>& nodes, Duration timeout, KeyFilter filter)
      : loop_{loop}, nodes_{nodes}, timeout_{timeout}, filter_{std::move(filter)} {}

  void next(Done<Step> done) override {
    QuorumNode& node = nodes_[index_];
    if (!walk_) walk_ = node.scan(filter_);
    node.next(*walk_, limited<Step>(node, [self = shared_from_this(),
                                           done = std::move(done)](Result<Step> result) {
      Step* step = std::get_if<Step>(&result);
      if (step == nullptr) return self->on_fault(std::get<Fault>(result), done);
      self->retried_ = false;
      self->drop_repeats(std::move(*step), 0, done);
    }));
  }

 private:
  template <class T>
  Done<T> limited(const QuorumNode& node, Done<T> done) {
    // Not transient, so that it isn't waited for twice.
    const Fault late{Errc::unavailable, node.address() + ": " + timed_out({}, timeout_).cause};
    return time_limited(loop_, loop_.now() + timeout_, late, std::move(done));
  }

  [[nodiscard]] std::size_t spare() const { return nodes_.size() - majority_of(nodes_.size()); }

  void on_fault(const Fault& fault, const Done<Step>& done) {
    // One failure may be a stale connection.
    if (fault.transient && !std::exchange(retried_, true)) return done(Step{});
    if (++failed_ > spare()) {
      return done(Fault{fault.code, "too few nodes can be listed; " + fault.cause});
    }
    next_node();
    done(Step{});
  }

  /// A lock that an earlier node has was reported in that node's walk.
  void drop_repeats(Step step, std::size_t earlier, const Done<Step>& done) {
    if (step.keys.empty() || earlier == reachable_.size()) return finish(std::move(step), done);
    QuorumNode& node = *reachable_[earlier];
    const auto then = [self = shared_from_this(), step, earlier,
                       done](Result<std::vector<std::string>> result) mutable {
      auto* seen = std::get_if<0>(&result);
      if (seen == nullptr) {
        self->reachable_.erase(self->reachable_.begin() + static_cast<std::ptrdiff_t>(earlier));
        return self->finish(std::move(step), done);
      }
      std::sort(seen->begin(), seen->end());
      std::erase_if(step.keys, [&](const std::string& key) {
        return std::binary_search(seen->begin(), seen->end(), key);
      });
      self->drop_repeats(std::move(step), earlier + 1, done);
    };
    node.locks_among(step.keys, limited<std::vector<std::string>>(node, then));
  }

  void finish(Step step, const Done<Step>& done) {
    if (step.last) {
      reachable_.push_back(&nodes_[index_]);
      step.last = ++walked_ > spare();
      next_node();
    }
    done(std::move(step));
  }

  void next_node() {
    ++index_;
    walk_.reset();
    retried_ = false;
  }

  Loop& loop_;
  std::deque<QuorumNode>& nodes_;
  const Duration timeout_;
  const KeyFilter filter_;
  std::size_t index_ = 0;
  std::shared_ptr<Scan> walk_;
  bool retried_ = false;
  std::size_t walked_ = 0;
  std::size_t failed_ = 0;
  std::vector<QuorumNode*> reachable_;  // Those that have been walked, and still answer.
};

}  // namespace

std::shared_ptr<Scan> make_scan(Loop& loop, std::deque<QuorumNode>& nodes, Duration timeout,
                                KeyFilter filter) {
  return std::make_shared<RedlockScan>(loop, nodes, timeout, std::move(filter));
}

}  // namespace latchkey::detail::redlock
