#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "net/resolver.hpp"

namespace latchkey::detail {

/// How often a client that is in use looks its host names up again.
inline constexpr Millis lookup_interval{3000};

/// Finds out which server a list of hosts stands for, and keeps that up to date. Every Redis
/// topology and etcd choose their addresses with it.
///
/// In each round it resolves the names and has its owner put a question to *every* address at once.
/// The owner then decides from the answers. So the choice depends on what the servers say now, and
/// not on the order of the hosts or on what a client saw first. Rounds repeat while the client is
/// in use.
///
/// | State | Event | Next |
/// |---|---|---|
/// | idle | A round is due | resolving |
/// | resolving | The lookups have ended or take too long, or the last decision is recent | asking |
/// | asking | All that worked last time have answered, or timeout / 4 has passed | idle |
///
/// The owner decides at the end of a round, and again for each answer that comes later. After an
/// outage, though, the first address to come back must not decide alone: all are asked again.
/// That happens once in a round, and such a round waits for every address, so it can't loop.
class Survey {
 public:
  struct Entry {
    Address address;
    bool pending = false;             ///< A question is out.
    std::optional<Fault> fault = {};  ///< Why the last one failed.
    Time asked_at{};
    bool asked_recently_before = false;  ///< The last two questions were within two intervals.

    /// It has answered the latest question.
    [[nodiscard]] bool answered() const { return !pending && !fault; }
    /// Its last answer may count in a vote. While a question is out, a recent answer stands in for
    /// the new one, so that the vote doesn't depend on which addresses are nearest.
    [[nodiscard]] bool has_vote() const { return !fault && (!pending || asked_recently_before); }
  };

  using Answered = std::function<void(std::optional<Fault>)>;

  class Owner {
   public:
    /// The entries have been replaced. Questions that are out no longer count.
    virtual void on_new_addresses() = 0;
    /// Asks one entry. `done` must be called once, within the timeout, and may be called at once.
    virtual void ask(std::size_t index, Answered done) = 0;
    /// Whether the answers so far would do, so that the rest need only a short while longer.
    [[nodiscard]] virtual bool enough_answers() const = 0;
    /// `failure` is set when every address has failed. Without it and without an answer, this will
    /// be called again.
    virtual void decide(const std::optional<Fault>& failure) = 0;
    /// Whether rounds should go on although nobody calls `up_to_date`.
    [[nodiscard]] virtual bool in_use() const = 0;

   protected:
    ~Owner() = default;
  };

  Survey(Loop& loop, Owner& owner, const std::vector<Endpoint>& hosts, Duration interval,
         Duration timeout);

  /// Starts a round if one is due. False if the last decision is too old to act on, as it is after
  /// two intervals: wait for `decide`, which this call never runs itself.
  bool up_to_date();
  /// The decision may be wrong, so the next `up_to_date` asks again and says false.
  void invalidate();

  /// Starts a round as soon as it may, and goes on trusting the last decision.
  void ask_soon();

  /// In the order of the hosts, and of `resolve` within each.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Whether more than half of the entries have answered.
  [[nodiscard]] bool most_answered() const;
  [[nodiscard]] bool at_rest() const { return resolver_.at_rest(); }

 private:
  enum class State { idle, resolving, asking };

  void on_timer();
  void begin_round();
  void on_lookup();
  void ask_all(bool await_all = false);
  [[nodiscard]] bool addresses_changed() const;
  void on_answer(std::size_t index, std::optional<Fault> fault);
  [[nodiscard]] bool awaits_answer() const;
  void conclude(const std::optional<Fault>& failure);
  [[nodiscard]] std::optional<Fault> combined_fault() const;

  Loop& loop_;
  Owner& owner_;
  const Duration interval_;
  const Duration timeout_;
  Resolver resolver_;
  std::vector<Entry> entries_;
  std::uint64_t generation_ = 0;  // Of the entries.
  State state_ = State::idle;
  bool await_all_ = false;  // This round also waits for the addresses that failed last time.
  bool requested_ = false;  // The next round has a caller, and so runs even if nothing is in use.
  Time began_{};
  Time ends_by_{};  // This round, unless the process is paused.
  Time next_round_{};
  Time next_lookup_{};
  Time trusted_until_{};
  Timer timer_{loop_, [this] { on_timer(); }};
};

}  // namespace latchkey::detail
