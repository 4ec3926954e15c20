// What users' threads may ask of a Lease, which the public headers only declare.

#include <atomic>
#include <optional>

#include <latchkey/detail/lock/lease.hpp>

#include "client/process_runtime.hpp"

namespace latchkey::detail {

Duration remaining_of(const Lease& lease) noexcept {
  const Duration remaining = lease.remaining();
  if (remaining == Duration::zero()) lease.note_asked();
  return remaining;
}

bool was_lost(const Lease& lease) noexcept {
  return lease.was_lost();
}

void note_asked(const Lease& lease) noexcept {
  lease.note_asked();
}

const Claim& claim_of(const Lease& lease) noexcept {
  return *lease.grants().front().claim;
}

std::int64_t fence_of(const Lease* lease, std::optional<std::string_view> name) {
  if (lease == nullptr) reject("an empty Lock has no fence");
  if (!claim_of(*lease).mode.fencing)
    reject("this Lock has no fence: acquire it with LockOptions::fencing");
  if (!name && lease->grants().size() > 1)
    reject("this Lock has a fence for each name: use fence(name)");
  for (const Grant& grant : lease->grants()) {
    // Atomic, because a downgrade may be changing it.
    if (!name || lease->name_of(grant) == name) return std::atomic_ref{grant.fence}.load();
  }
  reject("this Lock doesn't cover " + quote(name.value_or("")));
}

void ClientState::abandon(Lease& lease, std::string_view why) noexcept {
  ProcessRuntime& here = runtime();
  here.loop().run([&] {
    lease.stop_renewing();
    here.engine().report(
        lease.event(Event::Kind::misuse, "stopped renewing", why, here.loop().now()));
  });
}

std::stop_token ClientState::watch(Lease* lease) {
  std::optional<std::stop_token> token;
  if (lease != nullptr) runtime().loop().run([&] { token = lease->watch(); });
  if (token) return *token;
  std::stop_source fired;
  fired.request_stop();
  return fired.get_token();
}

void ClientState::leave_to_expire(Lease& lease) {
  runtime().loop().run([&lease] { lease.leave_to_expire(); });
}

LeasePtr ClientState::leave_to_expire(ClaimPtr claim, Time sent) {
  ProcessRuntime& here = runtime();
  LeasePtr lease;
  here.loop().run([&] {
    const LeasePolicy policy{.ttl = claim->mode.ttl, .silent = true};
    std::vector<Grant> grants{{std::move(claim)}};
    grants.front().confirm(sent, {.ttl = policy.ttl}, never);
    lease = here.engine().make<Lease>(policy, std::move(grants), sent);
    lease->start();
    lease->leave_to_expire();
  });
  return lease;
}

void ClientState::start_removing_marker(Lease& lease) noexcept {
  runtime().loop().run_unhurried([&lease] {
    lease.close();
    lease.release(never, nullptr);
  });
}

Result<bool> ClientState::remove_marker(Lease& lease) {
  ProcessRuntime& here = runtime();
  Result<bool> result;
  Completion completion;
  here.run_until(completion, [&] {
    lease.close();
    lease.release(here.loop().now() + here.engine().timeout(), [&](Result<bool> answer) {
      result = std::move(answer);
      here.loop().raise(completion);
    });
  });
  return result;
}

}  // namespace latchkey::detail
