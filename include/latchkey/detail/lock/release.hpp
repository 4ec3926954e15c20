#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <latchkey/detail/base/gather.hpp>
#include <latchkey/detail/lock/grant.hpp>
#include <latchkey/detail/lock/query.hpp>

namespace latchkey::detail {

/// Removes one claim from the store. Whoever asked hears by `report_by`; without an answer the
/// release then goes on in the background until the lease must have run out by itself. Its states
/// are those of Query.
class Release final : public Query<bool> {
 public:
  /// Whether the holder's thread may take the lock again before this has ended.
  enum class Caller { waits, has_gone_on };

  /// `done` may be empty. It gets true if the claim held the key until this release, false if it
  /// did not, and a fault if that is unknown.
  Release(Engine& engine, ClaimPtr claim, Time expiry, Time report_by, Done<bool> done,
          Caller caller = Caller::waits)
      : Query{engine, [this](Done<bool> answered) { send(std::move(answered)); }, report_by,
              std::move(done), expiry + engine.timeout()},
        claim_{std::move(claim)} {
    finish_before_shutdown();
    if (caller == Caller::has_gone_on) releasing_ = engine.releasing().insert(claim_->key);
  }

 private:
  void send(Done<bool> done) { engine().backend().release(claim_, std::move(done)); }

  [[nodiscard]] const Claim* claim() const override { return claim_.get(); }
  [[nodiscard]] std::size_t weight() const override { return weight_of(*claim_); }
  [[nodiscard]] Priority priority() const override { return Priority::hand_over; }

  // A refusal such as MISCONF may pass before the lease does. A denial takes an operator.
  [[nodiscard]] bool may_pass(const Fault& fault) const override {
    return fault.transient || fault.code == Errc::refused || fault.code == Errc::unavailable;
  }

  Result<bool> on_answer(Result<bool> answer) override {
    engine().waiters().released(claim_->key);
    if (std::get<bool>(answer) || !retry().may_have_run()) return answer;
    return outage("a reply was lost and the key is gone now; the first request probably freed it");
  }

  void on_end() override {
    if (releasing_) engine().releasing().erase(*releasing_);
  }

  ClaimPtr claim_;
  std::optional<Engine::Keys::iterator> releasing_;
};

/// Starts a Release for each grant. `done` may be empty, and gets their results joined by
/// `all_true`.
inline void release_all(Engine& engine, const std::vector<Grant>& grants, Time expiry,
                        Time report_by, Done<bool> done,
                        Release::Caller caller = Release::Caller::waits) {
  const auto start = [&](std::size_t index, Done<bool> one) {
    engine.make<Release>(grants[index].claim, expiry, report_by, std::move(one), caller)->start();
  };
  if (!done) {
    for (std::size_t index = 0; index < grants.size(); ++index) start(index, nullptr);
  } else if (grants.size() == 1) {
    start(0, std::move(done));
  } else {
    gather<bool>(grants.size(), start, [done = std::move(done)](const Results<bool>& results) {
      done(all_true(results));
    });
  }
}

}  // namespace latchkey::detail
