#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail {

struct KeyFilter {
  std::string prefix;                            ///< Every wanted key starts with it.
  std::function<bool(std::string_view)> wanted;  ///< Called in the loop, so it is quick.
};

/// How many keys to ask a store for, so that a step is short in bytes too.
class StepSize {
 public:
  static constexpr std::size_t most_keys = 1000;
  static constexpr std::size_t most_bytes = std::size_t{256} * 1024;

  [[nodiscard]] std::size_t keys() const { return keys_; }
  /// The last step's keys had this many bytes together.
  void adapt(std::size_t bytes) {
    keys_ = std::clamp<std::size_t>(keys_ * most_bytes / (bytes + 1), 2, most_keys);
  }

 private:
  std::size_t keys_ = 64;  // So many of the longest keys still fit in a reply.
};

/// A walk over a store's keys, in steps that are each short for the store.
class Scan {
 public:
  struct Step {
    std::vector<std::string> keys = {};  ///< The wanted ones that seem to be latchkey's locks.
    std::size_t examined = 0;
    bool last = false;
  };

  Scan() = default;
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;
  virtual ~Scan() = default;

  /// A request like those of Backend, one at a time. After a fault it repeats the step. It keeps
  /// the Scan alive, whose last reference may be dropped outside the loop.
  virtual void next(Done<Step> done) = 0;
};

}  // namespace latchkey::detail
