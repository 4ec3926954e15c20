#include "etcd/leases.hpp"

#include <algorithm>

#include <latchkey/detail/request.hpp>

namespace latchkey::detail::etcd {
namespace {

using Seconds = std::chrono::seconds;

constexpr Millis least_slack{250};
/// etcd looks for expired leases twice a second, and then has to commit their revocation.
constexpr Millis expiry_delay{1000};
/// Longer leases are revoked, or short-lived programs would pile them up in the cluster.
constexpr Seconds longest_spare = std::chrono::hours{2};

Time end_of(Time start, Duration length) {
  return start + length - drift(length);
}

}  // namespace

bool Term::covers(Millis ttl, Time time) const {
  return id != 0 && until >= end_of(time, ttl);
}

std::int64_t Leases::seconds_for(Millis ttl) {
  return std::chrono::ceil<Seconds>(ttl + least_slack).count();
}

Millis Leases::longest(Millis ttl) const {
  return Seconds{std::max(seconds_for(ttl), minimum_seconds_.load())} + expiry_delay;
}

void Leases::take(Millis ttl, Route route, Done<Term> done) {
  const Time now = loop_.now();
  if (now >= sweep_at_) {
    std::erase_if(spares_, [now](const auto& spare) { return spare.second.until <= now; });
    sweep_at_ = now + Seconds{1};
  }
  const std::int64_t seconds = seconds_for(ttl);
  auto [first, last] = spares_.equal_range(seconds);
  if (first == last) return grant(seconds, route, std::move(done));

  const Term spare = spares_.extract(--last).mapped();
  if (spare.covers(ttl, now)) return done(spare);
  keep_alive(spare, route, [this, seconds, route, done = std::move(done)](Result<Term> result) {
    const Term* term = std::get_if<Term>(&result);
    term != nullptr && term->id == 0 ? grant(seconds, route, done) : done(std::move(result));
  });
}

void Leases::grant(std::int64_t seconds, Route route, Done<Term> done) {
  const auto then = [this, seconds, sent = loop_.now()](const Reply& reply, const Done<Term>& to) {
    if (reply.lease <= 0 || reply.seconds < seconds) return to(unexpected_reply());
    if (reply.seconds > std::max(seconds, minimum_seconds_.load()))
      minimum_seconds_ = reply.seconds;
    to(Term{reply.lease, seconds, reply.seconds, end_of(sent, Seconds{reply.seconds})});
  };
  gateway_.send(requests::grant(seconds), route, unless_failed<Reply>(std::move(done), then));
}

void Leases::keep_alive(const Term& term, Route route, Done<Term> done) {
  const auto then = [term, sent = loop_.now()](const Reply& reply, const Done<Term>& to) {
    if (reply.seconds == 0) return to(Term{});
    if (reply.lease != term.id || reply.seconds < term.asked) return to(unexpected_reply());
    to(Term{term.id, term.asked, reply.seconds, end_of(sent, Seconds{reply.seconds})});
  };
  gateway_.send(requests::keep_alive(term.id), route, unless_failed<Reply>(std::move(done), then));
}

void Leases::give_back(const Term& term, std::function<void()> then) {
  if (Seconds{term.asked} > longest_spare) {
    return gateway_.send(requests::revoke(term.id), {},
                         [then = std::move(then)](const Result<Reply>&) { then(); });
  }
  if (term.id != 0) spares_.emplace(term.asked, term);
  then();
}

}  // namespace latchkey::detail::etcd
