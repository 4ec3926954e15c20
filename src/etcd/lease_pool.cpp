#include "etcd/lease_pool.hpp"

#include <algorithm>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail::etcd {
namespace {

using Seconds = std::chrono::seconds;

/// A lease is at least this much longer than the TTL that it serves.
constexpr Millis min_slack{250};
/// etcd looks for expired leases twice a second, and then has to commit their revocation.
constexpr Millis expiry_delay{1000};
/// Longer leases are revoked, or short-lived programs would pile them up in the cluster.
constexpr Seconds longest_spare = std::chrono::hours{2};

Time end_of(Time start, Duration length) {
  return start + length - drift(length);
}

}  // namespace

bool LeaseInfo::covers(Millis ttl, Time time) const {
  return id != 0 && until >= end_of(time, ttl);
}

std::int64_t LeasePool::seconds_for(Millis ttl) {
  return std::chrono::ceil<Seconds>(ttl + min_slack).count();
}

Millis LeasePool::longest(Millis ttl) const {
  return Seconds{std::max(seconds_for(ttl), minimum_seconds_.load())} + expiry_delay;
}

void LeasePool::take(Millis ttl, SendOptions options, Done<LeaseInfo> done) {
  const Time now = loop_.now();
  if (now >= sweep_at_) {
    std::erase_if(spares_, [now](const auto& spare) { return spare.second.until <= now; });
    sweep_at_ = now + Seconds{1};
  }
  const std::int64_t seconds = seconds_for(ttl);
  auto [first, last] = spares_.equal_range(seconds);
  if (first == last) return grant(seconds, options, std::move(done));

  const LeaseInfo spare = spares_.extract(--last).mapped();
  if (spare.covers(ttl, now)) return done(spare);
  keep_alive(spare, options,
             [this, seconds, options, done = std::move(done)](Result<LeaseInfo> result) {
               const LeaseInfo* lease = std::get_if<LeaseInfo>(&result);
               lease != nullptr && lease->id == 0 ? grant(seconds, options, done)
                                                  : done(std::move(result));
             });
}

void LeasePool::grant(std::int64_t seconds, SendOptions options, Done<LeaseInfo> done) {
  const auto then = [this, seconds, sent = loop_.now()](const Reply& reply,
                                                        const Done<LeaseInfo>& to) {
    if (reply.lease <= 0 || reply.seconds < seconds) return to(unexpected_reply());
    if (reply.seconds > std::max(seconds, minimum_seconds_.load()))
      minimum_seconds_ = reply.seconds;
    to(LeaseInfo{reply.cluster, reply.lease, seconds, reply.seconds,
                 end_of(sent, Seconds{reply.seconds})});
  };
  gateway_.send(requests::grant(seconds), options, unless_failed<Reply>(std::move(done), then));
}

void LeasePool::keep_alive(const LeaseInfo& lease, SendOptions options, Done<LeaseInfo> done) {
  const auto then = [lease, sent = loop_.now()](const Reply& reply, const Done<LeaseInfo>& to) {
    if (reply.seconds == 0) return to(LeaseInfo{});
    if (reply.lease != lease.id || reply.seconds < lease.asked) return to(unexpected_reply());
    to(LeaseInfo{lease.cluster, lease.id, lease.asked, reply.seconds,
                 end_of(sent, Seconds{reply.seconds})});
  };
  gateway_.send(requests::keep_alive(lease.id), options.at(lease.cluster),
                unless_failed<Reply>(std::move(done), then));
}

void LeasePool::give_back(const LeaseInfo& lease, std::function<void()> then) {
  if (Seconds{lease.asked} > longest_spare) {
    return gateway_.send(requests::revoke(lease.id), {Traffic::release, lease.cluster},
                         [then = std::move(then)](const Result<Reply>&) { then(); });
  }
  if (lease.id != 0) spares_.emplace(lease.asked, lease);
  then();
}

}  // namespace latchkey::detail::etcd
