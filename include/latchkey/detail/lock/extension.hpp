#pragma once

#include <utility>

#include <latchkey/detail/lock/lease.hpp>
#include <latchkey/detail/lock/query.hpp>

namespace latchkey::detail {

/// A renewal that the holder has asked for. It takes its turn among the watchdog's, and its states
/// are those of Query. `done` gets false if the lease is lost.
class Extension final : public Query<bool> {
 public:
  /// `lease` must live until `done` is called.
  Extension(Engine& engine, Lease& lease, Millis ttl, Done<bool> done)
      : Query{engine,
              [&engine, &lease, ttl](Done<bool> answered) {
                lease.renew(ttl, engine.timeout(), std::move(answered));
              },
              engine.scheduler().now() + engine.timeout(), std::move(done)},
        lease_{lease} {}

 private:
  [[nodiscard]] const Claim* claim() const override { return lease_.grants().front().claim.get(); }
  [[nodiscard]] Priority priority() const override { return Priority::renewal; }
  [[nodiscard]] Admission::Rank rank() const override { return lease_.rank(); }

  Lease& lease_;
};

}  // namespace latchkey::detail
