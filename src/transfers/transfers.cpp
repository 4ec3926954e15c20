// The calls that change a hold without freeing its key: detach, adopt and downgrade.
#include <atomic>

#include <latchkey/detail/client/transfers.hpp>
#include <latchkey/detail/lock/lease.hpp>
#include "transfers/handoff.hpp"

#include "client/process_runtime.hpp"
#include "store/transfers.hpp"

namespace latchkey::detail {
namespace {

Fault not_exclusive() {
  return {Errc::unsupported, "that takes an exclusive lock on one name"};
}

Transfers& transfers_of(ClientState& client, std::string_view action, std::string_view key) {
  if (Transfers* transfers = client.store().transfers.get()) return *transfers;
  throw client.error(action, key,
                     {Errc::unsupported,
                      "this store can't change a lock's holder or kind in one step; Redis can, "
                      "also with Sentinel or Cluster"});
}

void on_downgraded(Lease& lease, const Answer& answer) {
  if (!answer.granted) {
    return static_cast<Operation&>(lease).lose("the store no longer had it at the downgrade");
  }
  std::atomic_ref{lease.grants().front().fence}.store(answer.fence);
}

}  // namespace

std::string detach(ClientState* client, const LeasePtr& lease) {
  constexpr std::string_view action = "cannot detach";
  if (!lease) reject("cannot detach a Lock that is empty, or was inherited through fork");
  const Claim& claim = *lease->grants().front().claim;
  transfers_of(*client, action, claim.key);

  // A lock that has just been handed over has only a second left, until its first renewal.
  bool is_short = false;
  client->runtime().loop().run([&] { is_short = lease->needs_top_up(); });
  if (is_short) client->extend(lease, lease->policy().ttl);
  bool exclusive = false;
  Lease::Closing closing = Lease::Closing::closed_before;
  client->runtime().loop().run([&] {
    exclusive = lease->grants().size() == 1 && claim.mode.sharing == Sharing::exclusive;
    if (exclusive) closing = lease->close();
    if (closing == Lease::Closing::lost) lease->release(never, nullptr);
  });
  if (!exclusive) throw client->error(action, claim.key, not_exclusive());
  if (closing == Lease::Closing::closed_before) {
    throw client->error(action, claim.key,
                        {Errc::invalid_argument, "it was released or detached before"});
  }

  const bool held = closing == Lease::Closing::held;
  if (held) client->emit(lease->event(Event::Kind::released, {}, {}, client->now()));
  // The key of a lost lock may still be there, but an adopter would take that for an unbroken hold.
  return Handoff{client->options().prefix, std::string{name_of(client->options(), claim.key)},
                 held ? claim.token : random_uuid()}
      .text();
}

LeasePtr adopt(ClientState& client, std::string_view handoff, LockOptions options) {
  Handoff parts = Handoff::parse(handoff);
  if (parts.prefix != client.options().prefix) {
    reject("cannot adopt " + quote(parts.name) + ": the handoff is for the prefix " +
           quote(parts.prefix) + ", but this client's is " + quote(client.options().prefix));
  }
  transfers_of(client, "cannot adopt", parts.prefix + parts.name);
  const Mode mode{.predecessor = std::make_shared<const std::string>(std::move(parts.token))};
  AcquireArguments arguments =
      make_arguments(client.backend(), client.options(), {std::move(parts.name)}, mode,
                     std::move(options), Duration::zero());
  return client.acquire(std::move(arguments), {}, false);
}

void downgrade(ClientState& client, const LeasePtr& lease) {
  constexpr std::string_view action = "cannot downgrade";
  const ClaimPtr& claim = lease->grants().front().claim;
  Transfers& transfers = transfers_of(client, action, claim->key);
  if (lease->grants().size() > 1 || claim->mode.permits > 0) {
    throw client.error(action, claim->key, not_exclusive());
  }
  Loop& loop = client.runtime().loop();
  const auto result = client.try_ask<bool>([&](const Done<bool>& done) {
    if (!lease->held()) return loop.defer([done] { done(false); });
    transfers.downgrade(claim, [lease, done](const Result<Answer>& answer) {
      if (const Fault* fault = std::get_if<Fault>(&answer)) return done(*fault);
      on_downgraded(*lease, std::get<Answer>(answer));
      done(true);
    });
  });
  const Fault* fault = std::get_if<Fault>(&result);
  if (fault != nullptr && lease->held()) throw client.error(action, claim->key, *fault);
}

}  // namespace latchkey::detail
