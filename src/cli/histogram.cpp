#include "cli/histogram.hpp"

#include "cli/base.hpp"

namespace latchkey::cli {
namespace {

Histogram::Duration bound_above(Histogram::Duration duration) {
  for (Histogram::Duration decade{1};; decade *= 10) {
    for (const int step : {1, 2, 5}) {
      if (decade * step > duration) return decade * step;
    }
  }
}

}  // namespace

void Histogram::add(Duration duration) {
  std::int64_t unit = 1;
  while (duration.count() / unit >= 1000) unit *= 10;
  ++counts_[duration / unit * unit];
  ++count_;
}

std::optional<Histogram::Duration> Histogram::all_but_one_in(std::int64_t one_in) const {
  if (count_ < one_in) return std::nullopt;
  std::int64_t rank = count_ - count_ / one_in;
  for (const auto& [duration, count] : counts_) {
    rank -= count;
    if (rank <= 0) return duration;
  }
  return max();
}

std::vector<Histogram::Bar> Histogram::bars() const {
  std::vector<Bar> bars;
  for (const auto& [duration, count] : counts_) {
    if (bars.empty()) bars.push_back({bound_above(duration)});
    while (bars.back().below <= duration) bars.push_back({bound_above(bars.back().below)});
    bars.back().count += count;
  }
  return bars;
}

}  // namespace latchkey::cli
