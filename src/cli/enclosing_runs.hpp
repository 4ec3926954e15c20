#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

#include <latchkey/lock_info.hpp>

#include "cli/base.hpp"

namespace latchkey::cli {

/// The holds of the `latchkey run`s whose command this process is a part of. Each adds its token
/// and its `host:pid` to an environment variable.
class EnclosingRuns {
 public:
  static constexpr const char* variable = "LATCHKEY_HELD";

  [[nodiscard]] bool any() const { return !words_.empty(); }

  /// The variable's value for this run's own command.
  [[nodiscard]] std::string with(std::string_view token, std::string_view owner) const {
    return (any() ? words_ + ' ' : "").append(token).append(1, ' ').append(first_word(owner));
  }

  /// How many of the lock's holders they are. etcd shows no token, so there the owner counts.
  [[nodiscard]] std::size_t holds_of(const LockInfo& info) const {
    const std::string padded = ' ' + words_ + ' ';
    return static_cast<std::size_t>(std::ranges::count_if(info.holders, [&](const auto& holder) {
      const std::string word = is_uuid(holder.token) ? holder.token : first_word(holder.owner);
      return !word.empty() && padded.find(' ' + word + ' ') != std::string::npos;
    }));
  }

 private:
  static std::string first_word(std::string_view text) {
    return std::string{text.substr(0, text.find(' '))};
  }

  static std::string inherited() {
    const char* value = std::getenv(variable);
    return value != nullptr ? value : "";
  }

  std::string words_ = inherited();
};

}  // namespace latchkey::cli
