#include <algorithm>

#include <latchkey/detail/access.hpp>
#include <latchkey/etcd.hpp>

#include "etcd/inspect.hpp"
#include "etcd/keeper.hpp"
#include "etcd/queue.hpp"

namespace latchkey::detail::etcd {
namespace {

class EtcdBackend final : public Backend {
 public:
  EtcdBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config)
      : loop_{loop},
        address_{config.address()},
        fence_base_{config.fence_base},
        gateway_{loop, config, options},
        queue_{loop, listener, gateway_, leases_} {}

  [[nodiscard]] std::string address() const override { return address_; }

  void admit(const Mode& mode, std::size_t /*keys*/) const override {
    if (mode.sharing != Sharing::exclusive) {
      throw Error{Errc::unsupported,
                  "etcd has no shared locks or permits; use an exclusive lock, or Redis"};
    }
    if (mode.replicas != 0) {
      throw Error{Errc::unsupported,
                  "etcd takes no replicas option; leave it 0, since a majority has every grant"};
    }
  }

  // Users' keys can't contain the mark.
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return std::string{key}.append(":").append(side_key_mark).append(kind).append("}");
  }

  [[nodiscard]] Millis longest_lease(Millis ttl) const override { return leases_.longest(ttl); }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    const Try bid{claim, attempt.wait};
    Stake& stake = bid.stake();
    if (stake.put_in_doubt) {
      return revoke(claim, unless_failed<bool>(std::move(done), [this, bid](bool, Done<Answer> to) {
                      enter(bid, std::move(to));
                    }));
    }
    if (stake.created == 0) return enter(bid, std::move(done));
    if (stake.term.covers(claim->mode.ttl, loop_.now())) {
      return look_ahead(bid, stake.created, first_page, std::move(done));
    }
    const auto then = [this, bid](const Term& term, Done<Answer> to) {
      if (term.id == 0) return rejoin(bid, std::move(to));
      bid.stake().term = term;
      look_ahead(bid, bid.stake().created, first_page, std::move(to));
    };
    leases_.keep_alive(stake.term, {}, unless_failed<Term>(std::move(done), then));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) override {
    keeper_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    if (!claim->state) return break_lock(*claim, std::move(done));
    Stake& stake = stake_of(*claim);
    queue_.leave(*claim);
    if (stake.put_in_doubt) return revoke(claim, std::move(done));
    if (stake.created == 0) return loop_.defer([done = std::move(done)] { done(false); });

    // The lease's next claim on this lock has the same key, but not the same create revision.
    const auto then = [this, claim, &stake](const Reply& reply, const Done<bool>& to) {
      const bool held = reply.succeeded && stake.granted;
      if (!reply.succeeded || stake.move_in_doubt || !stake.renewals.empty()) return to(held);
      leases_.give_back(std::exchange(stake.term, {}), [to, held] { to(held); });
    };
    gateway_.send(requests::remove(stake.key, stake.created), {},
                  unless_failed<Reply>(std::move(done), then));
  }

  void ping(Done<bool> done) override {
    const auto then = [](const Reply&, const Done<bool>& to) { to(true); };
    gateway_.send(requests::ping(), {}, unless_failed<Reply>(std::move(done), then));
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    inspect_lock(gateway_, key, std::move(done));
  }

  void describe(Done<Facts> done) override {
    const auto then = [this](const Reply& status, Done<Facts> outer) {
      const auto join = [facts = status.facts](Reply& members, const Done<Facts>& to) {
        members.facts.insert(facts.begin(), facts.end());
        to(std::move(members.facts));
      };
      gateway_.send(requests::members(), {}, unless_failed<Reply>(std::move(outer), join));
    };
    gateway_.send(requests::status(), {}, unless_failed<Reply>(std::move(done), then));
  }

 private:
  /// One call of `acquire`.
  struct Try {
    ClaimPtr claim;
    bool wait = false;
    bool among_children = false;  ///< The range has other locks' keys, so only joining can tell.
    bool started_over = false;

    [[nodiscard]] Stake& stake() const { return stake_of(*claim); }
  };

  void enter(const Try& bid, Done<Answer> done) {
    const auto with_lease = [this, bid](const Term& term, Done<Answer> to) {
      bid.stake().term = term;
      put(bid, std::move(to));
    };
    leases_.take(bid.claim->mode.ttl, {}, unless_failed<Term>(std::move(done), with_lease));
  }

  void put(const Try& bid, Done<Answer> done) {
    Claim& claim = *bid.claim;
    Stake& stake = bid.stake();
    stake.key = contender_key(claim.key, stake.term.id);
    const std::string_view owner = std::string_view{claim.value}.substr(
        std::min(claim.token().size() + 1, claim.value.size()));
    const auto then = [this, bid, done = std::move(done)](Result<Reply> result) {
      if (const Reply* reply = std::get_if<Reply>(&result)) {
        if (reply->lease_missing) leases_.forget_spares();
        if (reply->lease_missing) return rejoin(bid, done);
        if (reply->revision > 1 && (reply->succeeded || !reply->entries.empty())) {
          return on_put(bid, *reply, done);
        }
        result = unexpected_reply();
      }
      const Fault& fault = std::get<Fault>(result);
      bid.claim->enlisted = bid.stake().put_in_doubt = fault.may_have_run;
      if (fault.may_have_run) return done(fault);
      leases_.give_back(std::exchange(bid.stake().term, {}), [done, fault] { done(fault); });
    };
    gateway_.send(
        requests::enter(claim.key, stake.key, owner, stake.term.id, bid.wait || bid.among_children),
        {}, then);
  }

  void on_put(Try bid, const Reply& reply, const Done<Answer>& done) {
    Stake& stake = bid.stake();
    if (reply.succeeded || bid.wait || bid.among_children) {
      bid.claim->enlisted = true;
      stake.created = stake.modified = reply.revision;
      return on_page(bid, reply, first_page, done);
    }
    const auto contends = [&](const Entry& each) { return contends_for(bid.claim->key, each.key); };
    if (std::any_of(reply.entries.begin(), reply.entries.end(), contends)) {
      return leases_.give_back(std::exchange(stake.term, {}), [done] { done(Answer{}); });
    }
    bid.among_children = true;
    put(bid, done);
  }

  void look_ahead(const Try& bid, Revision before, std::size_t limit, Done<Answer> done) {
    const auto then = [this, bid, before, limit](const Reply& reply, const Done<Answer>& to) {
      if (!reply.succeeded) return rejoin(bid, to);
      const auto older = [before](const Entry& each) { return each.created < before; };
      if (!reply.ranged || !std::all_of(reply.entries.begin(), reply.entries.end(), older)) {
        return to(unexpected_reply());
      }
      on_page(bid, reply, limit, to);
    };
    const Stake& stake = bid.stake();
    gateway_.send(requests::read_older(bid.claim->key, stake.key, stake.created, before, limit), {},
                  unless_failed<Reply>(std::move(done), then));
  }

  /// Keys come newest first. No older key can ever appear, so pages may be read one by one.
  void on_page(const Try& bid, const Reply& page, std::size_t limit, const Done<Answer>& done) {
    Claim& claim = *bid.claim;
    Stake& stake = bid.stake();
    const auto ahead = std::find_if(page.entries.begin(), page.entries.end(), [&](const Entry& e) {
      return e.created < stake.created && contends_for(claim.key, e.key);
    });
    if (ahead == page.entries.end()) {
      if (page.entries.size() >= limit) {
        return look_ahead(bid, page.entries.back().created, full_page, done);
      }
      queue_.leave(claim);
      stake.granted = true;
      return done(Answer{.granted = true, .fence = fence_base_ + stake.created});
    }
    if (!bid.wait) return done(Answer{});
    if (ahead->lease == 0) {
      return done(Fault{Errc::refused, "the key " + quote(ahead->key) +
                                           " has no lease, so the wait would never end; use "
                                           "another name, or delete the key"});
    }
    done(Answer{.queued = true, .probe_after = queue_.wait(bid.claim, ahead->key, page.revision)});
  }

  /// The claim's lease or key is gone, so it starts again at the back.
  void rejoin(Try bid, Done<Answer> done) {
    queue_.leave(*bid.claim);
    bid.stake().created = 0;
    bid.stake().granted = false;
    bid.claim->enlisted = false;
    if (std::exchange(bid.started_over, true)) {
      return done(outage("etcd keeps dropping the lease or the key"));
    }
    enter(bid, std::move(done));
  }

  /// Removes whatever an unanswered put has made, and makes it fail if it has yet to land.
  void revoke(const ClaimPtr& claim, Done<bool> done) {
    const auto then = [claim](const Reply&, const Done<bool>& to) {
      claim->enlisted = stake_of(*claim).put_in_doubt = false;
      to(false);
    };
    gateway_.send(requests::revoke(stake_of(*claim).term.id), {},
                  unless_failed<Reply>(std::move(done), then));
  }

  void break_lock(const Claim& claim, Done<bool> done) {
    auto removal = removal_of(claim.key, claim.token());
    if (!removal) return loop_.defer([done = std::move(done)] { done(false); });
    const auto then = [](const Reply& reply, const Done<bool>& to) { to(reply.succeeded); };
    gateway_.send(std::move(*removal), {}, unless_failed<Reply>(std::move(done), then));
  }

  Loop& loop_;
  const std::string address_;
  const std::int64_t fence_base_;
  Gateway gateway_;
  Leases leases_{loop_, gateway_};
  Keeper keeper_{loop_, gateway_, leases_};
  Queue queue_;
};

}  // namespace
}  // namespace latchkey::detail::etcd

namespace latchkey::etcd {

Client connect(std::string_view url, ClientOptions options) {
  auto config = detail::etcd::Config::parse(url, options);
  detail::etcd::Http::prepare(config.tls.has_value());
  return detail::Access::make_client(
      std::move(options),
      [config = std::move(config)](detail::Loop& loop, detail::Listener& listener,
                                   const ClientOptions& checked) {
        return std::make_unique<detail::etcd::EtcdBackend>(loop, listener, checked, config);
      });
}

}  // namespace latchkey::etcd
