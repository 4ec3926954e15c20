#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail {

/// When a periodic job may run. Its runs are due a whole period apart, counted from the first, so
/// neither an early nor a late run moves the next. A run may start `tolerance` before it is due.
struct Schedule {
  /// Throws `invalid_argument` for a bad period or tolerance. No tolerance means a tenth.
  Schedule(std::string_view name, Millis length, std::optional<Millis> given_tolerance)
      : period{length}, tolerance{given_tolerance.value_or(length / 10)} {
    check_duration("the period", name, period);
    if (tolerance < Millis::zero() || tolerance > period - min_ttl) {
      reject(subject(name) + ": the tolerance must be from 0 to the period less 10 ms");
    }
  }

  [[nodiscard]] std::string subject(std::string_view name) const {
    return "cannot run " + quote(name) + " once per " + in_millis(period);
  }

  /// From when a run was due until the next may start.
  [[nodiscard]] Millis window() const { return period - tolerance; }

  /// How late a run is that starts `since_due` after the last one was due; negative if it is early.
  /// A run that starts the schedule afresh is on time.
  [[nodiscard]] Millis lateness(Millis since_due) const {
    if (tolerance == Millis::zero()) return {};  // An exact window counts from each run.
    if (since_due < window()) return since_due;  // The last run's period was given back or reset.
    const Millis late = since_due - period;
    if (late >= window()) return {};  // A whole period has had no run.
    // A caller that is only a little early has a timer, whose clock may run faster than the
    // store's. The schedule follows it slowly, or one day its call would come too early and be
    // skipped.
    const bool follows = late < Millis::zero() && late > -tolerance / 2;
    return follows ? std::min(late + Millis{1} + period / 10'000, Millis::zero()) : late;
  }

  /// How long a run that is so late keeps the next from starting. It is at least the tolerance, so
  /// hosts whose timers fire on either side of a period's start don't both run.
  [[nodiscard]] Millis marker_life(Millis late) const {
    return std::max({window() - late, std::min(tolerance, window()), min_ttl});
  }

  /// How long a run is remembered. An exact window may have millions of names, so it is no longer
  /// than the window there.
  [[nodiscard]] Millis record_life() const {
    return tolerance == Millis::zero() ? period : std::min(10 * period, max_ttl);
  }

  Millis period;
  Millis tolerance;
};

}  // namespace latchkey::detail
