#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace fuzz {

/// Ends the run, so that libFuzzer keeps the input, unless the promise holds.
inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

inline void require_printable(std::string_view message) {
  const auto control = [](unsigned char c) { return c < 0x20 || c == 0x7F; };
  require(std::none_of(message.begin(), message.end(), control), "messages are printable");
}

}  // namespace fuzz
