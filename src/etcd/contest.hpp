#pragma once

#include <cstddef>
#include <cstdint>

#include "etcd/queue.hpp"
#include "etcd/stake.hpp"

namespace latchkey::detail::etcd {

/// Puts claims' keys into their locks' ranges, finds out which is the oldest, and takes them out.
class Contest {
 public:
  Contest(Loop& loop, Listener& listener, Gateway& gateway, Leases& leases, std::int64_t fence_base)
      : loop_{loop},
        gateway_{gateway},
        leases_{leases},
        fence_base_{fence_base},
        queue_{loop, listener, gateway, leases} {}

  // As in Backend.
  void acquire(const ClaimPtr& claim, bool wait, Done<Answer> done);
  void release(const ClaimPtr& claim, Done<bool> done);
  void break_lock(const std::string& name, std::string_view token, Done<bool> done);

 private:
  /// One call of `acquire`.
  struct Try {
    ClaimPtr claim;
    bool wait = false;
    bool started_over = false;

    [[nodiscard]] Stake& stake() const { return stake_of(*claim); }
  };
  enum class Put { take, join };

  void enter(const Try& bid, Done<Answer> done);
  void put(const Try& bid, Put how, Done<Answer> done);
  void on_put(const Try& bid, Put how, const Reply& reply, const Done<Answer>& done);
  void on_put_failed(const Try& bid, const Fault& fault, const Done<Answer>& done);
  void peek(const Try& bid, Done<Answer> done);
  void end_without_key(const Try& bid, const Result<Answer>& result, const Done<Answer>& done);
  void look_ahead(const Try& bid, Revision before, std::size_t limit, Done<Answer> done);
  void on_page(const Try& bid, const Reply& page, std::size_t limit, const Done<Answer>& done);
  void rejoin(Try bid, Done<Answer> done);
  void revoke(const ClaimPtr& claim, Done<bool> done);

  Loop& loop_;
  Gateway& gateway_;
  Leases& leases_;
  const std::int64_t fence_base_;
  Queue queue_;
};

}  // namespace latchkey::detail::etcd
