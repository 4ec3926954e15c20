#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail {

/// A run of failures of one request: how long to pause, and what to say if the time runs out.
class Retry {
 public:
  /// Records the fault, and returns the pause before the next try.
  Duration failed(Fault fault, Duration longest_pause = Millis{200}) {
    fault.may_have_run = fault.may_have_run || may_have_run();
    last_ = std::make_unique<Fault>(std::move(fault));
    return backoff.next(longest_pause);
  }

  [[nodiscard]] bool failing() const { return last_ != nullptr; }
  /// Whether the store may have acted on any of the failed requests.
  [[nodiscard]] bool may_have_run() const { return failing() && last_->may_have_run; }
  /// Only while failing: the last fault, with `may_have_run` as above.
  [[nodiscard]] const Fault& fault() const { return *last_; }
  [[nodiscard]] Fault timed_out(Duration timeout) const {
    return detail::timed_out(failing() ? std::optional{*last_} : std::nullopt, timeout);
  }

  Backoff backoff;

 private:
  std::unique_ptr<Fault> last_;
};

}  // namespace latchkey::detail
