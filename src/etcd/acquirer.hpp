#pragma once

#include <cstddef>
#include <cstdint>

#include "etcd/claim_state.hpp"
#include "etcd/wait_queue.hpp"

namespace latchkey::detail::etcd {

/// Acquires and releases locks. A claim puts a key of its own under the lock's name, and holds the
/// lock once no older key is there. Its predecessor is the newest of those older keys.
class Acquirer {
 public:
  Acquirer(Loop& loop, Gateway& gateway, LeasePool& leases, WaitQueue& queue,
           std::int64_t fence_base)
      : loop_{loop}, gateway_{gateway}, leases_{leases}, queue_{queue}, fence_base_{fence_base} {}

  // As in Backend.
  void acquire(const ClaimPtr& claim, bool wait, Done<Answer> done);
  void release(const ClaimPtr& claim, Done<bool> done);

 private:
  /// One call of `acquire`.
  struct PendingAcquire {
    ClaimPtr claim;
    bool wait = false;
    bool started_over = false;  ///< It has lost its lease or its key once already.

    [[nodiscard]] ClaimState& state() const { return state_of(claim); }
    /// For a request that names the claim's lease or revisions.
    [[nodiscard]] SendOptions options() const { return {Traffic::call, state().cluster}; }
  };
  /// `take` puts the key only if there is no other; `join` puts it in any case.
  enum class Put { take, join };

  void take_lease_and_put(const PendingAcquire& call, Done<Answer> done);
  void put(const PendingAcquire& call, Put how, Done<Answer> done);
  void on_put(const PendingAcquire& call, Put how, const Reply& reply, const Done<Answer>& done);
  void on_put_failed(const PendingAcquire& call, const Fault& fault, const Done<Answer>& done);
  void peek(const PendingAcquire& call, Done<Answer> done);
  void end_without_key(const PendingAcquire& call, const Result<Answer>& result,
                       const Done<Answer>& done);
  void find_predecessor(const PendingAcquire& call, Revision before, std::size_t limit,
                        Done<Answer> done);
  void on_page(const PendingAcquire& call, const Reply& page, std::size_t limit,
               const Done<Answer>& done);
  void wait_behind(const PendingAcquire& call, const Entry& predecessor, Revision seen,
                   Done<Answer> done);
  void rejoin(PendingAcquire call, Done<Answer> done);
  void remove_changed_key(const ClaimPtr& claim, Done<bool> done);
  void revoke(const ClaimPtr& claim, Done<bool> done);

  Loop& loop_;
  Gateway& gateway_;
  LeasePool& leases_;
  WaitQueue& queue_;
  const std::int64_t fence_base_;
};

}  // namespace latchkey::detail::etcd
