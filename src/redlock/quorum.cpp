#include "redlock/quorum.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "redlock/member.hpp"
#include "redlock/poll.hpp"
#include "redlock/survey.hpp"

namespace latchkey::detail::redlock {
namespace {

constexpr Millis shortest_pause{10};
constexpr Millis longest_pause{90};

/// A claim's seats, in the order of the members.
struct Ballot : Claim {
  enum class Stage { asking, busy, won };

  std::vector<Seat> seats;
  Stage stage = Stage::asking;
};
using BallotPtr = std::shared_ptr<Ballot>;

SeatPtr seat_of(const BallotPtr& ballot, std::size_t node) {
  return {ballot, &ballot->seats[node]};
}

class Quorum final : public Backend {
 public:
  Quorum(Loop& loop, Listener& listener, const ClientOptions& options,
         const std::vector<redis::Config>& nodes)
      : loop_{loop}, options_{options} {
    const auto credentials = credentials_source(loop, options);
    for (const redis::Config& node : nodes) {
      const Member& member =
          members_.emplace_back(loop, listener, options, node, credentials, members_);
      address_ += (members_.size() == 1 ? "Redlock " : ",") + member.address();
    }
  }

  [[nodiscard]] std::string address() const override { return address_; }
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return members_.front().backend().side_key(kind, key);
  }

  void validate(const Mode& mode, std::size_t keys) const override {
    const auto require = [](bool condition, const char* why) {
      if (!condition) throw Error{Errc::unsupported, std::string{"Redlock "} + why};
    };
    require(!mode.fencing,
            "has no fencing: its nodes share no counter, so no number is sure to rise with each "
            "holder; use etcd (latchkey::etcd::connect)");
    require(mode.sharing == Sharing::exclusive, "has no shared locks or permits; use one Redis");
    require(mode.replicas == 0, "takes no replicas option: its nodes never fail over");
    require(keys == 1, "locks one name at a time; for Resource::all use one Redis or etcd");
  }

  void validate_key(std::string_view key) const override {
    members_.front().backend().validate_key(key);
  }

  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    std::vector<Seat> seats;
    seats.reserve(size());
    for (const Member& member : members_) {
      seats.push_back({member.backend().make_claim(claim), claim.mode.ttl});
    }
    return std::make_shared<Ballot>(Ballot{std::move(claim), std::move(seats)});
  }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    const BallotPtr ballot = ballot_of(claim);
    if (attempt.wait && spent(*ballot)) {
      return loop_.defer([done] { done(Answer{.needs_new_token = true, .probe_after = {}}); });
    }
    // The lease counts from now, so most of it must be left after a wait for a frozen node.
    const Duration linger = std::min(straggle(), Duration{claim->mode.ttl} / 4);
    once_vetted(linger, done, [=, this] { canvass(claim, ballot, attempt, linger, done); });
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    const BallotPtr ballot = ballot_of(claim);
    // Weak, because a seat may hold this poll.
    const auto poll = open({}, [this, weak = std::weak_ptr{ballot}, renewal,
                                done = std::move(done)](const Poll& votes) {
      if (!votes.carried()) return votes.defeated() ? done(Renewed{}) : done(votes.failure());
      if (const BallotPtr held = weak.lock(); held && !renewal.check) {
        for (std::size_t node = 0; node < size(); ++node) top_up(held, node, renewal.ttl);
      }
      done(Renewed{.held = true});
    });
    for (std::size_t node = 0; node < size(); ++node) {
      members_[node].renew(seat_of(ballot, node), renewal, vote(poll, node));
    }
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    const BallotPtr ballot = ballot_of(claim);
    const bool undoing = ballot->stage != Ballot::Stage::won;
    const auto poll =
        open({straggle(), undoing}, [this, ballot, done = std::move(done)](const Poll& votes) {
          if (votes.inquorate()) return done(votes.failure());
          // A node that has not answered is taken at its last word.
          std::size_t held = 0;
          for (std::size_t node = 0; node < size(); ++node) {
            const bool* answer = votes.answer(node);
            if (answer != nullptr ? *answer : ballot->seats[node].granted) ++held;
          }
          done(held >= majority_of(size()));
        });
    for (std::size_t node = 0; node < size(); ++node) {
      const bool awaited = !undoing || ballot->seats[node].granted;
      if (!awaited) poll->cast(node, false);
      members_[node].release(seat_of(ballot, node), awaited ? vote(poll, node) : nullptr);
    }
  }

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    // As the holder's own release would, with its retries on the nodes that are down.
    const BallotPtr ballot = ballot_of(make_claim({key, holder.token, holder.owner, {}}));
    ballot->stage = Ballot::Stage::won;
    for (Seat& seat : ballot->seats) seat.may_hold = seat.granted = true;
    release(ballot, std::move(done));
  }

  void ping(Done<bool> done) override {
    call_roll(straggle(), [this, done = std::move(done)](const Poll& votes) {
      if (auto fault = objection(votes)) return done(std::move(*fault));
      // Locks would work without that node, but whoever pings wants to hear of a mistake.
      for (std::size_t node = 0; node < size(); ++node) {
        const Fault* fault = votes.fault(node);
        if (fault != nullptr && fault->code == Errc::denied) return done(*fault);
      }
      done(true);
    });
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    once_vetted(straggle(), done, [=, this] {
      const auto views = std::make_shared<std::vector<std::optional<LockInfo>>>(size());
      const auto poll = open({straggle(), true}, [views, done](const Poll& votes) {
        votes.inquorate() ? done(votes.failure()) : done(prevailing(*views));
      });
      for (const std::size_t node : responsive(*poll)) {
        members_[node].inspect(key, [poll, views, node](Result<LockInfo> result) {
          if (Fault* fault = std::get_if<Fault>(&result))
            return poll->cast(node, std::move(*fault));
          (*views)[node] = std::get<LockInfo>(std::move(result));
          poll->cast(node, true);
        });
      }
    });
  }

  void describe(Done<Facts> done) override {
    describe_all(loop_, members_, Duration{options_.timeout} / 2, std::move(done));
  }

 private:
  /// One attempt. After an outage the grants stay, for the retry to recognise, as on one Redis.
  void canvass(const ClaimPtr& claim, const BallotPtr& ballot, Attempt attempt, Duration linger,
               const Done<Answer>& done) {
    claim->needs_cleanup = true;
    ballot->stage = Ballot::Stage::asking;
    const auto poll = open({linger}, [=, this, began = loop_.now()](const Poll& votes) {
      if (auto fault = objection(votes)) return done(std::move(*fault));
      if (votes.carried()) {
        ballot->stage = Ballot::Stage::won;
        return done(Answer{.granted = true});
      }
      // A caller that doesn't wait is about to release the claim.
      if (attempt.wait) ballot->stage = Ballot::Stage::busy;
      for (std::size_t node = 0; node < size(); ++node) undo_if_busy(ballot, node);
      done(Answer{.needs_new_token = spent(*ballot),
                  .probe_after = random_pause(loop_.now() - began)});
    });

    for (const std::size_t node : responsive(*poll)) {
      const Seat& seat = ballot->seats[node];
      if (seat.given_up || seat.asking) {
        poll->cast(node, seat.given_up ? Result<bool>{false} : silence(node));
        continue;
      }
      const Millis ttl = claim->mode.ttl;
      members_[node].acquire(seat_of(ballot, node), ttl, [=, this](Result<bool> result) {
        // A slow node may not have had the last holder's release yet when it was asked.
        if (ballot->stage == Ballot::Stage::won && std::holds_alternative<bool>(result)) {
          top_up(ballot, node, ttl);
        }
        undo_if_busy(ballot, node);
        poll->cast(node, std::move(result));
      });
    }
  }

  /// Leaves a node that has yet to answer alone: if it says busy too, the token is still good.
  void undo_if_busy(const BallotPtr& ballot, std::size_t node) {
    const Seat& seat = ballot->seats[node];
    if (ballot->stage == Ballot::Stage::busy && seat.may_hold && !seat.asking && !seat.given_up) {
      members_[node].release(seat_of(ballot, node), nullptr);
    }
  }

  /// Takes the key on a node that lacks it, so that the lease outlives the failure of another. Only
  /// for a claim that a majority has just confirmed: it must never hide a loss.
  void top_up(const BallotPtr& ballot, std::size_t node, Millis ttl) {
    const Seat& seat = ballot->seats[node];
    if (seat.granted || seat.asking || seat.given_up || members_[node].stalled()) return;
    members_[node].acquire(seat_of(ballot, node), ttl, [](const Result<bool>&) {});
  }

  /// Every connection is vetted before it carries a vote. Meeting all the nodes first as well makes
  /// the very first call refuse a bad list, whichever nodes answer soonest.
  template <class T, class Then>
  void once_vetted(Duration linger, const Done<T>& done, Then then) {
    if (introduced_ && !flaw()) return then();
    call_roll(linger, [this, done, then = std::move(then)](const Poll& votes) {
      auto fault = objection(votes);
      if (!fault) return then();
      fault->may_have_run = false;
      done(std::move(*fault));
    });
  }

  void call_roll(Duration linger, Poll::Conclude conclude) {
    const auto poll =
        open({linger, true}, [this, conclude = std::move(conclude)](const Poll& votes) {
          introduced_ = introduced_ || votes.carried();
          conclude(votes);
        });
    for (const std::size_t node : responsive(*poll)) members_[node].ping(vote(poll, node));
  }

  /// The nodes worth asking. Nothing piles up behind a stalled one while a majority can do without
  /// it: its vote is cast here.
  std::vector<std::size_t> responsive(Poll& poll) {
    std::vector<std::size_t> nodes(size());
    std::iota(nodes.begin(), nodes.end(), std::size_t{0});
    const auto stalled = std::partition(
        nodes.begin(), nodes.end(), [this](std::size_t node) { return !members_[node].stalled(); });
    if (static_cast<std::size_t>(stalled - nodes.begin()) < majority_of(size())) return nodes;
    std::for_each(stalled, nodes.end(), [&](std::size_t node) { poll.cast(node, silence(node)); });
    nodes.erase(stalled, nodes.end());
    return nodes;
  }

  [[nodiscard]] std::optional<Fault> flaw() const {
    std::optional<Fault> all;
    for (const Member& member : members_) {
      const std::optional<Fault>& own = member.flaw();
      if (own) all = Fault{own->code, all ? all->cause + "; " + own->cause : own->cause};
    }
    return all;
  }

  [[nodiscard]] std::optional<Fault> objection(const Poll& votes) const {
    if (auto fault = flaw()) return fault;
    return votes.inquorate() ? std::optional{votes.failure()} : std::nullopt;
  }

  /// Contenders that have split the vote must not ask together again, however long the links are.
  Duration random_pause(Duration round_trip) {
    const Duration longest = std::max<Duration>(longest_pause, 2 * round_trip);
    std::uniform_int_distribution pick{Duration{shortest_pause}.count(), longest.count()};
    return Duration{pick(random_)};
  }

  static BallotPtr ballot_of(const ClaimPtr& claim) {
    return std::static_pointer_cast<Ballot>(claim);
  }

  static bool spent(const Ballot& ballot) {
    return std::any_of(ballot.seats.begin(), ballot.seats.end(),
                       [](const Seat& seat) { return seat.given_up; });
  }

  std::shared_ptr<Poll> open(Poll::Rules rules, Poll::Conclude conclude) {
    return std::make_shared<Poll>(loop_, size(), rules, std::move(conclude));
  }
  static Done<bool> vote(const std::shared_ptr<Poll>& poll, std::size_t node) {
    return [poll, node](Result<bool> result) { poll->cast(node, std::move(result)); };
  }
  [[nodiscard]] Fault silence(std::size_t node) const {
    return outage(members_[node].address() + ": it has not answered an earlier request");
  }
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] Duration straggle() const { return straggle_limit(options_); }

  Loop& loop_;
  const ClientOptions& options_;
  std::deque<Member> members_;
  std::string address_;
  bool introduced_ = false;
  std::minstd_rand random_{std::hash<std::string>{}(random_uuid())};
};

}  // namespace

BackendFactory quorum_factory(std::vector<redis::Config> nodes) {
  return [nodes = std::move(nodes)](Loop& loop, Listener& listener, const ClientOptions& options) {
    return std::make_unique<Quorum>(loop, listener, options, nodes);
  };
}

}  // namespace latchkey::detail::redlock
