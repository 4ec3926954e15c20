#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "cli/base.hpp"

namespace latchkey::cli {

/// Counts durations to three significant digits, so a long run takes no more memory than a short.
class Histogram {
 public:
  using Duration = std::chrono::nanoseconds;

  struct Bar {
    Duration below;  ///< The bar before it gives the lower bound.
    std::int64_t count = 0;
  };

  void add(Duration duration);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// Only if there are samples.
  [[nodiscard]] Duration max() const { return counts_.rbegin()->first; }
  /// The least duration that all but one in `one_in` samples don't exceed: 2 for the median, 100
  /// for p99. Empty with fewer samples than that, which would only give the maximum.
  [[nodiscard]] std::optional<Duration> all_but_one_in(std::int64_t one_in) const;
  /// From the least sample to the greatest, with bounds that go 1, 2, 5, 10.
  [[nodiscard]] std::vector<Bar> bars() const;

 private:
  std::map<Duration, std::int64_t> counts_;
  std::int64_t count_ = 0;
};

}  // namespace latchkey::cli
