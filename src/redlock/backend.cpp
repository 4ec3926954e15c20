#include "redlock/backend.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "redlock/aggregate.hpp"
#include "redlock/quorum_node.hpp"
#include "redlock/quorum_vote.hpp"
#include "redlock/scan.hpp"

namespace latchkey::detail::redlock {
namespace {

constexpr Millis shortest_pause{10};
constexpr Millis longest_pause{90};

/// A claim, and its part on each node, in the order of the nodes.
struct QuorumClaim : Claim {
  enum class Stage { acquiring, busy, won };

  std::vector<NodeClaim> parts;
  Stage stage = Stage::acquiring;
  Time insist_until = never;  ///< See `settle_split`.
};
using QuorumClaimPtr = std::shared_ptr<QuorumClaim>;

NodeClaimPtr part_of(const QuorumClaimPtr& whole, std::size_t index) {
  return {whole, &whole->parts[index]};
}

std::string address_of(const std::vector<redis::Config>& nodes) {
  std::string address;
  for (const redis::Config& node : nodes)
    address += (address.empty() ? "Redlock " : ",") + node.address();
  return address;
}

/// Every probe is an attempt on all nodes.
constexpr Capacity capacity_of_quorum{.probe_spacing = std::chrono::microseconds{200}};

class RedlockBackend final : public Backend, public Admin {
 public:
  RedlockBackend(Loop& loop, Listener& listener, const ClientOptions& options,
                 const std::vector<redis::Config>& nodes)
      : Backend{address_of(nodes), capacity_of_quorum},
        Admin{loop},
        loop_{loop},
        options_{options} {
    const auto credentials = credentials_source(loop, options);
    for (const redis::Config& config : nodes) {
      nodes_.emplace_back(loop, listener, options, config, credentials, nodes_);
    }
  }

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
    const Duration grace = std::min(slow_limit(), Duration{claim->mode.ttl} / 4);
    once_verified(grace, done, [=, this] { try_acquire(whole, attempt, grace, done); });
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    const QuorumClaimPtr whole = quorum_claim(claim);
    // Weak, because a part may hold this vote.
    const auto vote = open({}, [this, weak = std::weak_ptr{whole}, renewal,
                                done = std::move(done)](const QuorumVote& votes) {
      if (!votes.accepted()) return votes.rejected() ? done(Renewed{}) : done(votes.failure());
      if (const QuorumClaimPtr held = weak.lock(); held && !renewal.check) {
        for (std::size_t index = 0; index < size(); ++index) top_up(held, index, renewal.ttl);
      }
      done(Renewed{.held = true});
    });
    for (std::size_t index = 0; index < size(); ++index) {
      nodes_[index].renew(part_of(whole, index), renewal, voter(vote, index));
    }
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    const QuorumClaimPtr whole = quorum_claim(claim);
    const bool undoing = whole->stage != QuorumClaim::Stage::won;
    const auto vote = open({slow_limit(), undoing},
                           [this, whole, done = std::move(done)](const QuorumVote& votes) {
                             if (votes.no_quorum()) return done(votes.failure());
                             // For a node that has not answered, its last answer about this claim
                             // counts.
                             std::size_t held = 0;
                             for (std::size_t index = 0; index < size(); ++index) {
                               const bool* answer = votes.answer(index);
                               if (answer != nullptr ? *answer : whole->parts[index].granted)
                                 ++held;
                             }
                             done(held >= majority_of(size()));
                           });
    for (std::size_t index = 0; index < size(); ++index) {
      const bool awaited = !undoing || whole->parts[index].granted;
      if (!awaited) vote->cast(index, false);
      nodes_[index].release(part_of(whole, index), awaited ? voter(vote, index) : nullptr);
    }
  }

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    // As the holder's own release would, with its retries on the nodes that are down.
    const QuorumClaimPtr whole = quorum_claim(make_claim({key, holder.token, holder.owner, {}}));
    whole->stage = QuorumClaim::Stage::won;
    for (NodeClaim& part : whole->parts) {
      part.may_hold = part.granted = redis::redis_claim(*part.claim).may_have_age = true;
    }
    release(whole, std::move(done));
  }

  void replace_holder(const std::string& key, LockInfo::Kind /*kind*/,
                      const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                      Done<bool> done) override {
    const auto vote = open({slow_limit(), true}, [done = std::move(done)](const QuorumVote& votes) {
      votes.no_quorum() ? done(votes.failure()) : done(votes.accepted());
    });
    for (const std::size_t index : responsive(*vote)) {
      nodes_[index].replace_holder(key, holder, placeholder, voter(vote, index));
    }
  }

  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override {
    return make_scan(loop_, nodes_, Duration{timeout_of(options_)} / 2, std::move(filter));
  }

  void ping(Done<bool> done) override {
    ping_all(slow_limit(), [this, done = std::move(done)](const QuorumVote& votes) {
      if (auto fault = fault_of(votes)) return done(std::move(*fault));
      // Locks would work without that node, but whoever pings wants to hear of a mistake.
      for (std::size_t index = 0; index < size(); ++index) {
        const Fault* fault = votes.fault(index);
        if (fault != nullptr && fault->code == Errc::denied) return done(*fault);
      }
      done(true);
    });
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    once_verified(slow_limit(), done, [=, this] {
      const auto views = std::make_shared<std::vector<std::optional<LockInfo>>>(size());
      const auto vote = open({slow_limit(), true}, [views, done](const QuorumVote& votes) {
        votes.no_quorum() ? done(votes.failure()) : done(majority_view(*views));
      });
      for (const std::size_t index : responsive(*vote)) {
        nodes_[index].inspect(key, [vote, views, index](Result<LockInfo> result) {
          if (Fault* fault = std::get_if<Fault>(&result))
            return vote->cast(index, std::move(*fault));
          (*views)[index] = std::get<LockInfo>(std::move(result));
          vote->cast(index, true);
        });
      }
    });
  }

  void describe(Done<NodeReports> done) override {
    describe_all(loop_, nodes_, Duration{timeout_of(options_)} / 2, std::move(done));
  }

 private:
  /// One attempt. After an outage the grants stay, for the retry to recognise, as on one Redis.
  void try_acquire(const QuorumClaimPtr& whole, const Attempt& attempt, Duration grace,
                   const Done<Answer>& done) {
    whole->needs_cleanup = true;
    whole->stage = QuorumClaim::Stage::acquiring;
    const auto vote = open({grace}, [=, this, began = loop_.now()](const QuorumVote& votes) {
      if (auto fault = fault_of(votes)) return done(std::move(*fault));
      if (votes.accepted()) {
        whole->stage = QuorumClaim::Stage::won;
        return done(Answer{.granted = true, .needs_new_token = could_be_revived(*whole)});
      }
      if (!attempt.wait && may_have_first_node(*whole, votes)) {
        whole->insist_until = std::min(whole->insist_until, loop_.now() + grace);
        if (loop_.now() < whole->insist_until) return settle_split(whole, grace, done);
      }
      // A caller that doesn't wait is about to release the claim.
      if (attempt.wait) whole->stage = QuorumClaim::Stage::busy;
      for (std::size_t index = 0; index < size(); ++index) undo_if_busy(whole, index);
      const Duration longest = std::max<Duration>(longest_pause, 2 * (loop_.now() - began));
      done(Answer{.needs_new_token = needs_new_token(*whole),
                  .probe_after = random_pause(longest),
                  .polling_round = longest + shortest_pause});
    });

    for (const std::size_t index : responsive(*vote)) {
      const NodeClaim& part = whole->parts[index];
      if (part.released || part.acquiring) {
        vote->cast(index, part.released ? Result<bool>{false} : silence(index));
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

  static bool may_have(const NodeClaim& part) {
    return !part.released && (part.granted || part.acquiring);
  }

  [[nodiscard]] bool may_have_first_node(const QuorumClaim& whole, const QuorumVote& votes) const {
    for (std::size_t index = 0; index < size(); ++index) {
      if (may_have(whole.parts[index])) return true;
      if (votes.fault(index) == nullptr) break;
    }
    return false;
  }

  /// Callers that try at once may split the vote, and a free lock must not be busy for them all. So
  /// the one that has the first working node keeps it and asks again, while the rest undo their
  /// grants. It stops if someone has a majority.
  void settle_split(const QuorumClaimPtr& whole, Duration grace, const Done<Answer>& done) {
    const auto answer = [unanswered = std::make_shared<Done<Answer>>(done)](bool ask_again) {
      if (*unanswered) std::exchange(*unanswered, nullptr)(Answer{.undecided = ask_again});
    };
    const auto vote = open({grace, true}, [this, whole, answer](const QuorumVote& votes) {
      std::size_t first = 0;
      while (first + 1 < size() && votes.answer(first) == nullptr) ++first;
      answer(may_have(whole->parts[first]));
    });
    const auto nodes_by_token = std::make_shared<std::map<std::string, std::size_t>>();
    for (const std::size_t index : responsive(*vote)) {
      nodes_[index].inspect(whole->key, [=, this](Result<LockInfo> result) {
        if (Fault* fault = std::get_if<Fault>(&result)) return vote->cast(index, std::move(*fault));
        for (const LockInfo::Holder& holder : std::get<LockInfo>(result).holders) {
          const bool majority = ++(*nodes_by_token)[holder.token] >= majority_of(size());
          if (majority) answer(holder.token == whole->token);
        }
        vote->cast(index, true);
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
      // The token can't change any more, so this node's word no longer counts.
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

  /// Every connection is verified before it carries a vote. Pinging all nodes first as well makes
  /// the very first call refuse a bad list of nodes, whichever of them answer soonest.
  template <class T, class Then>
  void once_verified(Duration grace, const Done<T>& done, Then then) {
    if (met_a_majority_ && !misconfiguration()) return then();
    ping_all(grace, [this, done, then = std::move(then)](const QuorumVote& votes) {
      auto fault = fault_of(votes);
      if (!fault) return then();
      fault->may_have_run = false;
      done(std::move(*fault));
    });
  }

  void ping_all(Duration grace, QuorumVote::Conclude conclude) {
    const auto vote =
        open({grace, true}, [this, conclude = std::move(conclude)](const QuorumVote& votes) {
          met_a_majority_ = met_a_majority_ || votes.accepted();
          conclude(votes);
        });
    for (const std::size_t index : responsive(*vote)) nodes_[index].ping(voter(vote, index));
  }

  /// The nodes to ask. While the others make a majority, a stalled node is counted as failed
  /// without being asked, so that requests don't pile up on it.
  std::vector<std::size_t> responsive(QuorumVote& vote) {
    std::vector<std::size_t> nodes(size());
    std::iota(nodes.begin(), nodes.end(), std::size_t{0});
    const auto stalled = std::partition(
        nodes.begin(), nodes.end(), [this](std::size_t index) { return !nodes_[index].stalled(); });
    if (static_cast<std::size_t>(stalled - nodes.begin()) < majority_of(size())) return nodes;
    std::for_each(stalled, nodes.end(),
                  [&](std::size_t index) { vote.cast(index, silence(index)); });
    nodes.erase(stalled, nodes.end());
    return nodes;
  }

  [[nodiscard]] std::optional<Fault> misconfiguration() const {
    std::optional<Fault> all;
    for (const QuorumNode& node : nodes_) {
      const std::optional<Fault>& own = node.misconfiguration();
      if (own) all = Fault{own->code, all ? all->cause + "; " + own->cause : own->cause};
    }
    return all;
  }

  [[nodiscard]] std::optional<Fault> fault_of(const QuorumVote& votes) const {
    if (auto fault = misconfiguration()) return fault;
    return votes.no_quorum() ? std::optional{votes.failure()} : std::nullopt;
  }

  /// Contenders that have split the vote must not ask together again, however long the links are.
  Duration random_pause(Duration longest) {
    std::uniform_int_distribution pick{Duration{shortest_pause}.count(), longest.count()};
    return Duration{pick(random_)};
  }

  static QuorumClaimPtr quorum_claim(const ClaimPtr& claim) {
    return std::static_pointer_cast<QuorumClaim>(claim);
  }

  static bool needs_new_token(const QuorumClaim& whole) {
    return std::any_of(whole.parts.begin(), whole.parts.end(),
                       [](const NodeClaim& part) { return part.released; });
  }

  std::shared_ptr<QuorumVote> open(QuorumVote::Rules rules, QuorumVote::Conclude conclude) {
    return std::make_shared<QuorumVote>(loop_, size(), rules, std::move(conclude));
  }
  static Done<bool> voter(const std::shared_ptr<QuorumVote>& vote, std::size_t index) {
    return [vote, index](Result<bool> result) { vote->cast(index, std::move(result)); };
  }
  [[nodiscard]] Fault silence(std::size_t index) const {
    return outage(nodes_[index].address() + ": it has not answered an earlier request");
  }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] Duration slow_limit() const { return slow_node_limit(options_); }

  Loop& loop_;
  const ClientOptions& options_;
  std::deque<QuorumNode> nodes_;
  bool met_a_majority_ = false;
  std::minstd_rand random_{std::hash<std::string>{}(random_uuid())};
};

}  // namespace

StoreFactory store_factory(std::vector<redis::Config> nodes) {
  return [nodes = std::move(nodes)](Loop& loop, Listener& listener, const ClientOptions& options) {
    const auto quorum = std::make_shared<RedlockBackend>(loop, listener, options, nodes);
    return Store{quorum, quorum, std::make_shared<redis::RedisSideKeys>(options.prefix)};
  };
}

}  // namespace latchkey::detail::redlock
