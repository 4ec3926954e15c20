#pragma once

#include <chrono>
#include <functional>
#include <string_view>

namespace support {

/// How long to wait for something that must happen. Only a failing test ever waits this long.
inline constexpr std::chrono::milliseconds kPatience = std::chrono::seconds{30};

/// Polls `condition` until it is true. Returns false if `limit` passes first.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds limit = kPatience);

/// Like eventually(), but throws std::runtime_error, naming `what`, when patience runs out.
void wait_until(std::string_view what, const std::function<bool()>& condition);

}  // namespace support
