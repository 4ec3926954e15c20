#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <latchkey/detail/base/heap.hpp>
#include <latchkey/detail/base/scheduler.hpp>
#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail {

/// What a request is for, the most urgent first.
enum class Priority : std::uint8_t {
  renewal,    ///< Also a check that is not routine.
  hand_over,  ///< A release, or the claim of a waiter whose turn has come.
  new_call,
  join,   ///< A waiter takes, regains or leaves its place in a queue.
  probe,  ///< A waiter asks again unprompted.
  check,  ///< A held lock's routine check.
};

/// For how many requests one about this claim counts, so that a window bounds bytes too.
inline std::size_t weight_of(const Claim& claim) {
  return 1 + (claim.key.size() + claim.owner.size()) / 2048;
}

/// Admission control for one server. It bounds the requests in flight, so that a backlog waits
/// here, where urgent work can pass it and work whose caller has given up is never sent.
///
/// Each priority has a window of its own, which shrinks while a higher one has a backlog. During an
/// outage only a few retries are let through, however many there are, until a request succeeds.
class Admission {
 public:
  /// The order within a priority, lowest first: a renewal's deadline, or else the order of arrival.
  using Rank = std::int64_t;

  class Requester {
   public:
    /// Send the request, and `leave_admission` when it has ended.
    virtual void on_admitted() = 0;
    /// How many requests it sends at once.
    [[nodiscard]] virtual std::size_t weight() const { return 1; }

   protected:
    virtual ~Requester() = default;
    [[nodiscard]] bool queued() const {
      return place_ == Place::queue || place_ == Place::retry_queue;
    }
    /// The one that it last entered, or null.
    [[nodiscard]] Admission* admission() const { return admission_; }
    /// Gives up its place in a queue or a window, if it has one.
    void leave_admission() {
      if (place_ != Place::none) admission_->remove(*this);
    }

   private:
    friend class Admission;
    friend class Heap<Rank, Requester>;
    enum class Place : std::uint8_t { none, queue, retry_queue, window };

    Admission* admission_ = nullptr;
    HeapIndex heap_index_;
    Priority priority_ = Priority::probe;
    Place place_ = Place::none;
  };

  Admission(Scheduler& scheduler, Capacity capacity, Duration timeout)
      : scheduler_{scheduler}, capacity_{capacity}, timeout_{timeout} {}

  /// Admits the requester once the stack has unwound, or later.
  void enqueue(Requester& requester, Priority priority, Rank rank, bool retry) {
    requester.leave_admission();
    requester.admission_ = this;
    requester.priority_ = priority;
    requester.place_ = retry ? Place::retry_queue : Place::queue;
    queue_of(requester).set(requester, rank);
    ++queued_;
    admit_soon();
  }

  /// The same, but at once if there is room and nothing else waits.
  void enter(Requester& requester, Priority priority, Rank rank, bool retry) {
    requester.leave_admission();
    if (retry || queued_ > 0 || lane(priority).in_flight >= window(priority) ||
        full_of_bytes(priority)) {
      return enqueue(requester, priority, rank, retry);
    }
    requester.admission_ = this;
    requester.priority_ = priority;
    admit(requester);
  }

  void note_answer(Time sent, Time now) {
    last_answer_ = now;
    latency_ += (now - sent - latency_) / 16;
    round_trip_ = std::min(round_trip_.value_or(forever), now - sent);
    if (in_outage()) admit_soon();
    faults_in_a_row_ = 0;
  }

  void note_fault(const Fault& fault) {
    last_fault_ = fault;
    ++faults_in_a_row_;
    round_trip_.reset();  // The next connection may be to a server that is further away.
  }

  [[nodiscard]] Time last_answer() const { return last_answer_; }
  /// A moving average, which includes the time behind the other requests in flight.
  [[nodiscard]] Duration latency() const { return latency_; }

  /// For a call whose time ran out before it was admitted.
  [[nodiscard]] Fault why_not_sent() const {
    if (faults_in_a_row_ > 0) return timed_out(last_fault_, timeout_);
    if (scheduler_.now() - last_answer_ > timeout_ / 2) return timed_out(std::nullopt, timeout_);
    return {Errc::unavailable, "this client has more calls than the store can answer within " +
                                   in_millis(timeout_) + "; make fewer at once, or raise timeout"};
  }

 private:
  using Place = Requester::Place;
  using Queue = Heap<Rank, Requester>;

  struct Lane {
    Queue requests;
    Queue retries;
    std::size_t in_flight = 0;  // By weight.
    std::size_t requesters = 0;
    int retries_allowed = 0;  // During an outage, until the next tick.
  };

  static constexpr std::size_t faults_for_outage = 64;
  static constexpr int retries_per_tick = 8;
  static constexpr Millis tick{50};
  static constexpr std::size_t largest_window = 65'536;
  static constexpr std::size_t most_renewal_windows = 8;
  static constexpr std::array priorities{Priority::renewal, Priority::hand_over, Priority::new_call,
                                         Priority::join,    Priority::probe,     Priority::check};

  Lane& lane(Priority priority) { return lanes_[static_cast<std::size_t>(priority)]; }
  Queue& queue_of(const Requester& requester) {
    Lane& its = lane(requester.priority_);
    return requester.place_ == Place::queue ? its.requests : its.retries;
  }
  [[nodiscard]] bool in_outage() const { return faults_in_a_row_ >= faults_for_outage; }

  /// How many requests of a priority may be in flight: more on a long link. Waiters get a quarter,
  /// since their requests delay the hand-overs that follow on the same connection.
  [[nodiscard]] std::size_t window(Priority priority) const {
    std::size_t size = capacity_.window;
    if (round_trip_ && capacity_.request_time > Duration::zero()) {
      size += static_cast<std::size_t>(*round_trip_ / capacity_.request_time);
    }
    const bool for_waiters = priority == Priority::join || priority == Priority::probe;
    return std::min(size, largest_window) / (for_waiters ? 4 : 1);
  }

  /// Bounds the bytes in flight for long names, whatever the window is. A Lease does that itself.
  bool full_of_bytes(Priority priority) {
    constexpr std::size_t most_extra_weight = 1024;
    const Lane& its = lane(priority);
    if (priority == Priority::renewal || priority == Priority::check) return false;
    return its.in_flight - its.requesters >= most_extra_weight;
  }

  void admit(Requester& requester) {
    requester.place_ = Place::window;
    lane(requester.priority_).in_flight += requester.weight();
    ++lane(requester.priority_).requesters;
    requester.on_admitted();
  }

  void remove(Requester& requester) {
    if (requester.place_ == Place::window) {
      lane(requester.priority_).in_flight -= requester.weight();
      --lane(requester.priority_).requesters;
    } else {
      queue_of(requester).remove(requester);
      --queued_;
    }
    requester.place_ = Place::none;
    if (queued_ > 0) admit_soon();
  }

  void admit_soon() {
    if (!std::exchange(will_admit_, true)) scheduler_.defer([this] { admit_queued(); });
  }

  void admit_queued() {
    will_admit_ = false;
    bool backlog_above = false;
    for (const Priority priority : priorities) {
      Lane& each = lane(priority);
      Queue* next = next_queue(each);
      for (; next != nullptr && may_go(priority, next->first_key(), backlog_above);
           next = next_queue(each)) {
        if (next == &each.retries && in_outage()) --each.retries_allowed;
        Requester& requester = next->first();
        next->remove(requester);
        --queued_;
        admit(requester);
      }
      backlog_above = backlog_above || next != nullptr;
      const bool time_helps = (in_outage() && !each.retries.empty()) ||
                              (priority == Priority::renewal && next != nullptr);
      if (time_helps && tick_timer_.at() == never) {
        tick_timer_.set(scheduler_.now() + scheduler_.jitter(tick));
      }
    }
  }

  Queue* next_queue(Lane& from) const {
    if (from.retries.empty() || (in_outage() && from.retries_allowed == 0)) {
      return from.requests.empty() ? nullptr : &from.requests;
    }
    const bool retry =
        from.requests.empty() || from.retries.first_key() < from.requests.first_key();
    return retry ? &from.retries : &from.requests;
  }

  bool may_go(Priority priority, Rank rank, bool backlog_above) {
    // A call that follows a background release of the same name must not find it busy.
    const Queue& releases = lane(Priority::hand_over).requests;
    if (priority == Priority::new_call && !releases.empty() && releases.first_key() < rank) {
      return false;
    }
    if (full_of_bytes(priority)) return false;
    const std::size_t in_flight = lane(priority).in_flight;
    if (in_flight <= (window(priority) - 1) / (backlog_above ? 16 : 1)) return true;
    if (priority != Priority::renewal) return false;
    // The window may be full of unanswered renewals of long leases, which must not keep a short one
    // out. So each halving of the time that a lease has left gives it one window more.
    const std::size_t windows = std::max<std::size_t>(in_flight / window(priority), 1);
    return windows < most_renewal_windows &&
           (Time{Duration{rank}} - scheduler_.now()) / 4 < timeout_ / (1 << windows);
  }

  void on_tick() {
    for (Lane& each : lanes_) each.retries_allowed = retries_per_tick;
    admit_soon();
  }

  Scheduler& scheduler_;
  const Capacity capacity_;
  const Duration timeout_;
  std::array<Lane, priorities.size()> lanes_;
  std::size_t queued_ = 0;
  bool will_admit_ = false;

  Time last_answer_{};
  Duration latency_{};
  std::optional<Duration> round_trip_;  // The shortest since the last fault.
  std::size_t faults_in_a_row_ = 0;
  std::optional<Fault> last_fault_;
  Timer tick_timer_{scheduler_, [this] { on_tick(); }};
};

}  // namespace latchkey::detail
