#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "cli/base.hpp"

namespace latchkey::cli {

/// Reads "500ms", "1.5" (seconds), "1h30m" or "2 days", up to 365 days, rounding up to a
/// millisecond. Throws a usage Failure that names `option`.
std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text);

/// Also reads "forever", as the greatest duration.
std::chrono::milliseconds parse_wait(std::string_view option, std::string_view text);
/// Also reads cron's "@hourly", "@daily", "@midnight" and "@weekly".
std::chrono::milliseconds parse_period(std::string_view option, std::string_view text);

/// For people: "250ms", "29.5s", "1h30m".
std::string format_duration(std::chrono::milliseconds duration);
std::string format_time_since(Time start);

}  // namespace latchkey::cli
