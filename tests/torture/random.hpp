#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

#include "torture/history.hpp"

namespace torture {

/// Random choices that a seed repeats.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_{seed} {}

  std::uint64_t seed() { return engine_(); }
  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  Time up_to(Time limit) {
    return Time{static_cast<Time::rep>(below(static_cast<std::size_t>(limit.count())))};
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace torture
