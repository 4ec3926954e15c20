#include "redlock/backend.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "redlock/admin.hpp"
#include "redlock/quorum.hpp"
#include "redlock/quorum_claim.hpp"
#include "redlock/split_vote.hpp"

namespace latchkey::detail::redlock {
namespace {

constexpr Millis shortest_pause{10};
constexpr Millis longest_pause{90};

/// Every probe is an attempt on all nodes.
constexpr Capacity capacity_of_quorum{.probe_spacing = std::chrono::microseconds{200}};

class RedlockBackend final : public Backend {
 public:
  RedlockBackend(Loop& loop, std::shared_ptr<Quorum> quorum)
      : Backend{quorum->address(), capacity_of_quorum}, loop_{loop}, quorum_{std::move(quorum)} {}

  void validate(const Mode& mode, std::size_t keys) const override {
    const auto require = [](bool condition, const char* why) {
      if (!condition) throw Error{Errc::unsupported, std::string{"Redlock "} + why};
    };
    require(!mode.fencing,
            "has no fencing: its nodes share no counter, so no number is sure to rise with each "
            "holder; use etcd (latchkey::etcd::connect)");
    require(mode.sharing == Sharing::exclusive, "has no shared locks or permits; use one Redis");
    require(mode.replicas <= 0, "takes no replicas option: its nodes never fail over");
    require(keys == 1, "locks one name at a time; for Resource::all use one Redis or etcd");
  }

  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    claim.mode.replicas = 0;
    claim.mode.may_be_provisional = false;
    std::vector<NodeClaim> parts;
    parts.reserve(size());
    for (const QuorumNode& node : nodes_) {
      parts.push_back({node.backend().make_claim(claim), claim.mode.ttl});
    }
    return std::make_shared<QuorumClaim>(QuorumClaim{std::move(claim), std::move(parts)});
  }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    const QuorumClaimPtr whole = quorum_claim(claim);
    if (attempt.wait && needs_new_token(*whole)) {
      return loop_.defer([done] { done(Answer{.needs_new_token = true, .probe_after = {}}); });
    }
    // The lease counts from now, so most of it must be left after a wait for a frozen node.
    const Duration grace = std::min(quorum_->slow_limit(), Duration{claim->mode.ttl} / 4);
    quorum_->once_verified(grace, done, [=, this] { try_acquire(whole, attempt, grace, done); });
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    const QuorumClaimPtr whole = quorum_claim(claim);
    // Weak, because a part may keep this vote until its node answers, which would make a cycle.
    const auto vote = quorum_->open({}, [this, weak = std::weak_ptr{whole}, renewal,
                                         done = std::move(done)](const QuorumVote& votes) {
      if (!votes.accepted()) return votes.rejected() ? done(Renewed{}) : done(votes.failure());
      if (const QuorumClaimPtr held = weak.lock(); held && !renewal.check) {
        for (std::size_t index = 0; index < size(); ++index) top_up(held, index, renewal.ttl);
      }
      done(Renewed{.held = true});
    });
    for (std::size_t index = 0; index < size(); ++index) {
      nodes_[index].renew(part_of(whole, index), renewal, QuorumVote::voter(vote, index));
    }
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    const QuorumClaimPtr whole = quorum_claim(claim);
    const bool undoing = whole->stage != QuorumClaim::Stage::won;
    const auto vote =
        quorum_->open({quorum_->slow_limit(), undoing},
                      [this, whole, done = std::move(done)](const QuorumVote& votes) {
                        if (votes.no_quorum()) return done(votes.failure());
                        // For a node that has not answered, its last answer about this claim
                        // counts.
                        std::size_t held = 0;
                        for (std::size_t index = 0; index < size(); ++index) {
                          const bool* answer = votes.answer(index);
                          if (answer != nullptr ? *answer : whole->parts[index].granted) ++held;
                        }
                        done(held >= majority_of(size()));
                      });
    for (std::size_t index = 0; index < size(); ++index) {
      const bool awaited = !undoing || whole->parts[index].granted;
      if (!awaited) vote->cast(index, false);
      nodes_[index].release(part_of(whole, index),
                            awaited ? QuorumVote::voter(vote, index) : nullptr);
    }
  }

  void ping(Done<bool> done) override {
    quorum_->ping_all(quorum_->slow_limit(),
                      [this, done = std::move(done)](const QuorumVote& votes) {
                        if (auto fault = quorum_->fault_of(votes)) return done(std::move(*fault));
                        // Locks would work without that node, but whoever pings wants to hear of a
                        // mistake.
                        for (std::size_t index = 0; index < size(); ++index) {
                          const Fault* fault = votes.fault(index);
                          if (fault != nullptr && fault->code == Errc::denied) return done(*fault);
                        }
                        done(true);
                      });
  }

 private:
  /// One attempt. If it fails by an outage, its grants are kept: the retry finds its own token
  /// there.
  void try_acquire(const QuorumClaimPtr& whole, const Attempt& attempt, Duration grace,
                   const Done<Answer>& done) {
    whole->needs_cleanup = true;
    whole->stage = QuorumClaim::Stage::acquiring;
    const auto vote =
        quorum_->open({grace}, [=, this, began = loop_.now()](const QuorumVote& votes) {
          if (auto fault = quorum_->fault_of(votes)) return done(std::move(*fault));
          if (votes.accepted()) {
            whole->stage = QuorumClaim::Stage::won;
            return done(Answer{.granted = true, .needs_new_token = could_be_revived(*whole)});
          }
          if (!attempt.wait && may_have_first_node(*whole, votes)) {
            whole->insist_until = std::min(whole->insist_until, loop_.now() + grace);
            if (loop_.now() < whole->insist_until)
              return settle_split(*quorum_, whole, grace, done);
          }
          // A caller that doesn't wait is about to release the claim.
          if (attempt.wait) whole->stage = QuorumClaim::Stage::busy;
          for (std::size_t index = 0; index < size(); ++index) undo_if_busy(whole, index);
          const Duration longest = std::max<Duration>(longest_pause, 2 * (loop_.now() - began));
          done(Answer{.needs_new_token = needs_new_token(*whole),
                      .probe_after = random_pause(longest),
                      .polling_round = longest + shortest_pause});
        });

    for (const std::size_t index : quorum_->responsive(*vote)) {
      const NodeClaim& part = whole->parts[index];
      if (part.released || part.acquiring) {
        vote->cast(index, part.released ? Result<bool>{false} : quorum_->silence(index));
        continue;
      }
      const Millis ttl = whole->mode.ttl;
      const QuorumClaimPtr former = quorum_claim(attempt.replaces);
      const ClaimPtr replaced = former ? former->parts[index].claim : nullptr;
      nodes_[index].acquire(part_of(whole, index), ttl, replaced, [=, this](Result<bool> result) {
        // A slow node may not have had the last holder's release yet when it was asked.
        if (whole->stage == QuorumClaim::Stage::won && std::holds_alternative<bool>(result)) {
          top_up(whole, index, ttl);
        }
        undo_if_busy(whole, index);
        vote->cast(index, std::move(result));
      });
    }
  }

  /// Releases a node's grant after the attempt has missed the majority. A node that has yet to
  /// answer is left alone: if it says busy too, nothing was released and the token can be used
  /// again.
  void undo_if_busy(const QuorumClaimPtr& whole, std::size_t index) {
    const NodeClaim& part = whole->parts[index];
    if (whole->stage == QuorumClaim::Stage::busy && part.may_hold && !part.acquiring &&
        !part.released) {
      nodes_[index].release(part_of(whole, index), nullptr);
    }
  }

  /// Takes the key on a node that lacks it, so that the lease outlives the failure of another. Only
  /// for a claim that a majority has just confirmed: it must never hide a loss.
  void top_up(const QuorumClaimPtr& whole, std::size_t index, Millis ttl) {
    const NodeClaim& part = whole->parts[index];
    if (part.granted || part.acquiring || part.released || nodes_[index].stalled()) return;
    const auto done = [this, whole, index, was_in_doubt = part.in_doubt](const Result<bool>&) {
      // A held lock can't change its token. So this part is released, which stops its late request
      // from counting in any renewal.
      if (!was_in_doubt && whole->parts[index].in_doubt && could_be_revived(*whole)) {
        nodes_[index].release(part_of(whole, index), nullptr);
      }
    };
    nodes_[index].acquire(part_of(whole, index), ttl, nullptr, done);
  }

  /// Whether requests that may yet land could set the key on a majority, and so hide a loss.
  [[nodiscard]] bool could_be_revived(const QuorumClaim& whole) const {
    const auto open = std::ranges::count_if(whole.parts, [](const NodeClaim& part) {
      return !part.released && (part.in_doubt || part.acquiring);
    });
    return std::cmp_greater_equal(open, majority_of(size()));
  }

  /// Contenders that have split the vote must not ask together again, however long the links are.
  Duration random_pause(Duration longest) {
    std::uniform_int_distribution pick{Duration{shortest_pause}.count(), longest.count()};
    return Duration{pick(random_)};
  }

  static bool needs_new_token(const QuorumClaim& whole) {
    return std::any_of(whole.parts.begin(), whole.parts.end(),
                       [](const NodeClaim& part) { return part.released; });
  }

  [[nodiscard]] std::size_t size() const { return quorum_->size(); }

  Loop& loop_;
  const std::shared_ptr<Quorum> quorum_;
  std::deque<QuorumNode>& nodes_ = quorum_->nodes();
  std::minstd_rand random_{std::hash<std::string>{}(random_uuid())};
};

}  // namespace

StoreFactory store_factory(std::vector<redis::Config> nodes) {
  return [nodes = std::move(nodes)](Loop& loop, Listener& listener, const ClientOptions& options) {
    const auto quorum = std::make_shared<Quorum>(loop, listener, options, nodes);
    const auto backend = std::make_shared<RedlockBackend>(loop, quorum);
    return Store{backend, make_admin(loop, options, quorum, backend),
                 std::make_shared<redis::RedisSideKeys>(options.prefix)};
  };
}

}  // namespace latchkey::detail::redlock
