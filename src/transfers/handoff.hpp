#pragma once

#include <string>
#include <string_view>

namespace latchkey::detail {

/// What `Lock::detach` passes to `Lock::adopt`.
struct Handoff {
  std::string prefix;
  std::string name;
  std::string token;

  /// Ignores letter case and white space around it. Throws `invalid_argument` if it is damaged.
  static Handoff parse(std::string_view text);
  /// `lk1.<prefix in hex>.<name in hex>.<token>.<checksum>`
  [[nodiscard]] std::string text() const;
};

}  // namespace latchkey::detail
