#include "cli/duration.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>

#include <latchkey/detail/base/limits.hpp>

#include "cli/report.hpp"

namespace latchkey::cli {
namespace {

struct Unit {
  std::int64_t millis;
  std::array<std::string_view, 5> names;
};

constexpr std::array units{
    Unit{604'800'000, {"w", "week", "weeks"}},
    Unit{86'400'000, {"d", "day", "days"}},
    Unit{3'600'000, {"h", "hr", "hrs", "hour", "hours"}},
    Unit{60'000, {"m", "min", "mins", "minute", "minutes"}},
    Unit{1000, {"s", "sec", "secs", "second", "seconds"}},
    Unit{1, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
};

/// Removes the leading characters that are among `allowed`, and the blanks around them.
std::string_view take_run(std::string_view& text, std::string_view allowed) {
  const auto take = [&text](std::string_view characters) {
    const std::string_view run = text.substr(0, text.find_first_not_of(characters));
    text.remove_prefix(run.size());
    return run;
  };
  constexpr std::string_view blanks = " \t\r\n";
  take(blanks);
  const std::string_view run = take(allowed);
  take(blanks);
  return run;
}

std::string folded(std::string_view text) {
  std::string lower{text};
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// Whether `text` is one of `words`, but for letter case and blanks around it.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  const std::string lower = folded(text);
  std::string_view rest = lower;
  const std::string_view word = take_run(rest, "@abcdefghijklmnopqrstuvwxyz");
  return rest.empty() && std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text) {
  const auto require = [&](bool condition, const std::string& why) {
    if (!condition) fail_usage(std::string{option} + ' ' + detail::quote(text) + ' ' + why);
  };
  const std::string malformed = "is not a duration; write it like 500ms, 30s, 1.5 or 1h30m";
  const std::string too_long = "is longer than 365 days";

  const std::string lower = folded(text);
  std::string_view rest = lower;
  require(take_run(rest, "-").empty(),
          option == "--wait" ? "is negative; write 0 not to wait, or forever" : "is negative");
  require(rest.find(',') == std::string_view::npos, "has a comma; write a fraction like 1.5");

  double total = 0;
  const Unit* previous = nullptr;
  do {
    const std::string_view digits = take_run(rest, "0123456789.");
    std::string_view name = take_run(rest, "abcdefghijklmnopqrstuvwxyz");
    double number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    require(error != std::errc::result_out_of_range, too_long);
    require(error == std::errc{} && end == digits.data() + digits.size(), malformed);

    const bool alone = previous == nullptr && rest.empty();
    require(!alone || name != "m" || text.find('M') == std::string_view::npos,
            "could be minutes or months; write m for minutes, or give days");
    if (name.empty()) {
      require(previous == nullptr, "is ambiguous; give each number a unit, as in 1h30m");
      require(alone, malformed);
      name = "s";
    }
    const Unit* unit = std::find_if(units.begin(), units.end(), [name](const Unit& each) {
      return std::find(each.names.begin(), each.names.end(), name) != each.names.end();
    });
    require(unit != units.end(),
            "has the unknown unit " + detail::quote(name) + "; use ms, s, m, h, d or w");
    require(previous == nullptr || unit > previous,
            "is ambiguous; give each unit once, the largest first");
    previous = unit;
    total += number * static_cast<double>(unit->millis);
  } while (!rest.empty());

  require(total <= static_cast<double>(detail::max_ttl.count()), too_long);
  // 1.1 s is a hair over 1100 ms in binary, which must not round up.
  return std::chrono::milliseconds{std::llround(std::ceil(total * (1 - 1e-14)))};
}

std::chrono::milliseconds parse_wait(std::string_view option, std::string_view text) {
  return is_one_of(text, {"forever", "inf", "infinity"}) ? std::chrono::milliseconds::max()
                                                         : parse_duration(option, text);
}

std::chrono::milliseconds parse_period(std::string_view option, std::string_view text) {
  if (is_one_of(text, {"@hourly", "hourly"})) return std::chrono::hours{1};
  if (is_one_of(text, {"@daily", "daily", "@midnight"})) return std::chrono::days{1};
  if (is_one_of(text, {"@weekly", "weekly"})) return std::chrono::weeks{1};
  if (is_one_of(text, {"@monthly", "monthly"})) {
    fail_usage(std::string{option} + " takes a fixed length, and months differ; write 28d");
  }
  return parse_duration(option, text);
}

std::string format_time_since(detail::Time start) {
  return format_duration(std::chrono::floor<detail::Millis>(detail::Clock::now() - start));
}

std::string format_duration(std::chrono::milliseconds duration) {
  std::int64_t left = duration.count();
  if (left < 1000) return std::to_string(left) + "ms";
  if (left < 60'000 && left % 1000 >= 100) {
    return std::to_string(left / 1000) + '.' + std::to_string(left % 1000 / 100) + 's';
  }
  std::string text;
  for (const Unit& unit : units) {
    if (left < unit.millis || unit.millis == 1) continue;
    text.append(std::to_string(left / unit.millis)).append(unit.names.front());
    left %= unit.millis;
  }
  return text;
}

}  // namespace latchkey::cli
