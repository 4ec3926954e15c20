#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include <latchkey/detail/fault.hpp>

namespace latchkey::detail {

/// Joins one yes-or-no answer for each key into one: any no decides, then any fault.
class AllOf {
 public:
  AllOf(std::size_t expected, Done<bool> done) : expected_{expected}, done_{std::move(done)} {}

  /// True for the last answer.
  bool count(const Result<bool>& result) {
    if (const Fault* fault = std::get_if<Fault>(&result)) {
      if (!fault_) fault_ = *fault;
    } else if (!std::get<bool>(result)) {
      all_yes_ = false;
    }
    return --expected_ == 0;
  }

  /// `yes` is one more answer: the caller's own.
  void report(bool yes) {
    if (!yes || !all_yes_) return done_(false);
    fault_ ? done_(std::move(*fault_)) : done_(true);
  }

 private:
  std::size_t expected_;
  Done<bool> done_;
  std::optional<Fault> fault_;
  bool all_yes_ = true;
};

}  // namespace latchkey::detail
