#pragma once

#include <memory>
#include <set>
#include <string>
#include <utility>

#include "lock/simulation.hpp"

namespace sim {

/// The Backend of a Node: carries requests through the network and its faults, and checks what is
/// sent.
class Link : public detail::Backend {
 public:
  Link(World& world, Node& node)
      : Backend{"the model", {.window = world.window, .request_time = {}}},
        world_{world},
        node_{node} {}

  [[nodiscard]] detail::ClaimPtr make_claim(detail::Claim claim) const override {
    return std::make_shared<ModelClaim>(ModelClaim{std::move(claim)});
  }

  void acquire(const detail::ClaimPtr& claim, detail::Attempt attempt,
               detail::Done<Answer> done) override {
    const detail::ClaimPtr former = std::exchange(attempt.replaces, nullptr);
    ++world_.requests["acquire"];
    world_.require(!released_.contains(claim->key + claim->token), "no acquire after a release");
    world_.require(!attempt.contended || model(*claim).audit, "a first attempt is not contended");
    if (!model(*claim).audit) follow(model(*claim));

    if (claim->key == world_.faults.refused_key) {
      return node_.after(delay(), [done] { done(detail::outage("connection refused")); });
    }

    const bool stay = attempt.wait && attempt.contended && world_.faults.queues;
    claim->needs_cleanup = claim->needs_cleanup || stay;
    const auto run = [&world = world_, key = claim->key, ttl = claim->mode.ttl,
                      replaced = former ? former->token : "",
                      &call = *world_.calls_.at(std::stoul(claim->owner)), who = waiter_for(*claim),
                      ticket = model(*claim).ticket, stay,
                      excuses = excuses_of(*claim)](bool late) {
      excuses->late_copy = excuses->late_copy || late;
      if (!replaced.empty()) world.store.replace(key, replaced, who.value);
      const Store::Reply reply = world.store.acquire(key, ttl, who, ticket, stay);
      if (call.broken && reply.answer.granted) ++world.late_grants_after_breaks;
      return reply;
    };
    send<Store::Reply>(run, timeout, [=, this](const detail::Result<Store::Reply>& result) {
      const auto* reply = std::get_if<Store::Reply>(&result);
      if (reply == nullptr && std::get<detail::Fault>(result).may_have_run) {
        model(*claim).in_doubt = !world_.faults.keeps_tokens;
      }
      reply != nullptr ? done(complete(*reply, *claim, attempt))
                       : done(std::get<detail::Fault>(result));
    });
  }

  void renew(const detail::ClaimPtr& claim, detail::Renewal renewal,
             detail::Done<detail::Renewed> done) override {
    ++world_.requests["renew"];
    world_.require(!released_.contains(claim->key + claim->token), "no renewal after a release");
    const Call& call = *world_.calls_.at(std::stoul(claim->owner));
    world_.require(renewal.ttl >= Millis{1}, "a renewal has a TTL");
    world_.require(
        !call.granted || world_.now + renewal.ttl <= call.ended + call.request.policy.max_hold,
        "no renewal asks for more than max_hold");
    world_.require(renewal.timeout <= timeout, "a renewal's timeout is within the client's");
    world_.renewals.push_back(renewal);
    const auto run = [&store = world_.store, key = claim->key, value = claim->token,
                      ttl = renewal.ttl](bool) {
      return detail::Renewed{store.renew(key, value, ttl), store.limit()};
    };
    send<detail::Renewed>(run, world_.faults.fails_silent_renewals ? renewal.timeout : timeout,
                          std::move(done));
  }

  void release(const detail::ClaimPtr& claim, detail::Done<bool> done) override {
    ++world_.requests["release"];
    released_.insert(claim->key + claim->token);
    const auto run = [&world = world_, key = claim->key, value = claim->token](bool) {
      return world.faults.ignores_releases || world.store.release(key, value);
    };
    send<bool>(run, timeout, [excuses = excuses_of(*claim), done](detail::Result<bool> result) {
      excuses->unreachable = std::holds_alternative<detail::Fault>(result);
      done(std::move(result));
    });
  }

  void ping(detail::Done<bool> done) override {
    send<bool>([](bool) { return true; }, timeout, std::move(done));
  }

 private:
  /// What may excuse a claim for leaving something behind.
  struct Excuses {
    bool late_copy = false;    ///< An acquire ran after its sender had stopped expecting it.
    bool unreachable = false;  ///< The last release failed.
  };

  struct ModelClaim : detail::Claim {
    std::int64_t ticket = 0;
    bool in_doubt = false;
    std::shared_ptr<std::shared_ptr<Excuses>> audit = {};  ///< Its deleter looks at the store.
  };

  static ModelClaim& model(detail::Claim& claim) { return static_cast<ModelClaim&>(claim); }

  static std::shared_ptr<Excuses> excuses_of(detail::Claim& claim) { return *model(claim).audit; }

  /// Looks at the store at the moment when the engine forgets the claim, before any expiry could
  /// hide what it has left there.
  void follow(ModelClaim& claim) {
    claim.ticket = ++world_.last_ticket_;
    const auto audit = [&world = world_, key = claim.key, value = claim.token,
                        claim_lease =
                            waiter_for(claim).claim_lease](std::shared_ptr<Excuses>* own) {
      const Excuses excuses = **std::unique_ptr<std::shared_ptr<Excuses>>{own};
      if (excuses.late_copy) return;
      // An entry that could not be removed may still be offered the key, for one claim lease.
      const Duration excused = excuses.unreachable ? Duration{claim_lease} * 102 / 100 : Duration{};
      world.require(world.store.end_for(key, value) <= world.now + excused, "no key is left");
      world.require(excuses.unreachable || !world.store.queues(key, value),
                    "no queue entry is left");
    };
    claim.audit = {new std::shared_ptr<Excuses>{std::make_shared<Excuses>()}, audit};
  }

  Store::Waiter waiter_for(const detail::Claim& claim) {
    const auto wake = [this, token = std::string{claim.token}] {
      if (world_.chance(world_.faults.lost_wakes)) return;
      node_.after(delay(), [this, token] { node_.engine().wake(token); });
    };
    return {claim.token, std::min(claim.mode.ttl, Millis{100}), wake};
  }

  Answer complete(const Store::Reply& reply, detail::Claim& claim, detail::Attempt attempt) {
    Answer answer = reply.answer;
    claim.needs_cleanup = answer.queued;
    answer.needs_new_token = answer.granted && model(claim).in_doubt;
    if (!answer.granted && !attempt.contended) answer.probe_after = {};
    if (!answer.granted && !world_.faults.queues && world_.chance(30)) {
      answer.needs_new_token = true;
      released_.insert(claim.key + claim.token);
    }
    if (reply.rejoined && answer.queued) node_.engine().waiter_was_dropped(claim.token);
    Call& call = *world_.calls_.at(std::stoul(claim.owner));
    call.last_answer_granted = answer.granted;
    call.heard_busy = call.heard_busy || !answer.granted;
    return answer;
  }

  Duration delay() { return world_.span(world_.faults.least_delay, world_.faults.most_delay); }

  /// `run(late)` is the request's effect on the store.
  template <class T>
  void send(const std::function<T(bool)>& run, Duration limit, detail::Done<T> done) {
    const Faults& faults = world_.faults;
    if (world_.chance(faults.refused)) {
      return node_.after(delay(), [done] { done(detail::outage("connection refused")); });
    }
    const auto open = std::make_shared<detail::Done<T>>(std::move(done));
    const auto answer_once = [open](detail::Result<T> result) {
      if (*open) std::exchange(*open, nullptr)(std::move(result));
    };
    node_.after(limit, [answer_once] { answer_once(detail::outage("no answer", true)); });
    if (world_.chance(faults.lost_requests)) return;

    Duration outward = delay();
    if (world_.chance(faults.late_requests)) outward += world_.span(limit, 3 * limit);
    if (world_.chance(faults.duplicates)) {
      world_.after(outward + world_.span({}, 3 * timeout), [run] { run(true); });
    }
    world_.after(outward, [this, run, open, answer_once] {
      const T answer = run(!*open);
      if (world_.chance(world_.faults.lost_replies)) return;
      node_.after(delay(), [answer_once, answer] { answer_once(answer); });
    });
  }

  World& world_;
  Node& node_;
  std::set<std::string> released_;
};

}  // namespace sim
