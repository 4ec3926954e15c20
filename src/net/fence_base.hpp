#pragma once

#include <cstdint>

#include <latchkey/detail/base/limits.hpp>

#include "net/url.hpp"

namespace latchkey::detail {

/// A store's own numbers and `fence_base` stay below this, so that their sum can't overflow.
inline constexpr std::int64_t number_limit = std::int64_t{1} << 62;

/// Takes the URL's `fence_base`, and gives it joined with `ClientOptions::fence_base`.
inline std::int64_t take_fence_base(Url& url, std::int64_t option) {
  if (option < 0 || option >= number_limit) {
    reject("bad ClientOptions: fence_base must be at least 0 and below 2^62");
  }
  const auto text = url.take({"fence_base"});
  if (!text) return option;
  const auto number = parse_number(*text);
  if (!number || *number >= number_limit) bad_url("fence_base is not a whole number below 2^62");
  if (option != 0 && option != *number)
    bad_url("fence_base and ClientOptions::fence_base disagree");
  return *number;
}

}  // namespace latchkey::detail
