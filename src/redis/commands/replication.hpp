#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include <latchkey/detail/lock/backend.hpp>

#include "redis/topology/router.hpp"

namespace latchkey::detail::redis {

/// Holds a grant or a renewal back until the replicas have it, or ReplicaRule lets it go on.
class Replication {
 public:
  Replication(Loop& loop, Listener& listener, Router& router, Duration timeout)
      : loop_{loop}, listener_{listener}, router_{router}, timeout_{timeout} {}

  /// Passes `success` on once the write that `response` answers is safe. `time` is as for
  /// `ReplicaRule::patience`. Call it from that response's handler.
  template <class T>
  void confirm(const Response& response, const Mode& mode, Duration time, T success,
               const Done<T>& done) {
    const bool has_none = expected(response) == 0 && !response.node->replicas().had_replicas();
    if (mode.replicas == 0 || (mode.replicas == every_replica && has_none)) return done(success);
    await(response, mode, time, std::is_same_v<T, Renewed>,
          [success, done](std::optional<Fault> fault) {
            fault ? done(std::move(*fault)) : done(success);
          });
  }

 private:
  using Then = std::function<void(std::optional<Fault>)>;

  /// A write that fewer replicas have confirmed than the primary should have.
  struct Shortfall {
    Endpoint server;
    Time vouch_since;
    Time deadline;
    std::optional<int> limit;  // For `ReplicaRule::limit_to`.
    Then then;
  };

  [[nodiscard]] int expected(const Response& response) const;
  void await(const Response& response, const Mode& mode, Duration time, bool renewal, Then then);
  void await_every_replica(const Response& response, Millis ttl, Duration time, bool renewal,
                           Then then);
  void warn_of_lag(const Node& node, int count);
  void settle(Shortfall shortfall);

  Loop& loop_;
  Listener& listener_;
  Router& router_;
  const Duration timeout_;
  Time wait_denied_until_{};
  Time next_warning_{};
  std::vector<Shortfall> unsettled_;
  Timer timer_{loop_, [this] {
                 for (Shortfall& each : std::exchange(unsettled_, {})) settle(std::move(each));
               }};
};

}  // namespace latchkey::detail::redis
