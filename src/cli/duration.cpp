#include "cli/duration.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "cli/base.hpp"
#include "cli/report.hpp"

namespace latchkey::cli {
namespace {

constexpr DurationSyntax typed_duration{
    .units =
        " w week weeks d day days h hr hrs hour hours m min mins minute minutes"
        " s sec secs second seconds ms msec msecs millisecond milliseconds ",
    .bare_unit = std::chrono::seconds{1},
    .blanks = " \t\r\n",
    .ordered = true};

/// Whether `text` is one of `words`, but for letter case and blanks around it.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  const std::string word = lower_case(trimmed(text, typed_duration.blanks));
  return std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text) {
  const auto refuse_if = [&](bool condition, const std::string& why) {
    if (condition) fail_usage(std::string{option} + ' ' + quote(text) + ' ' + why);
  };
  refuse_if(trimmed(text).starts_with('-'),
            option == "--wait" ? "is negative; write 0 not to wait, or forever" : "is negative");
  refuse_if(text.find(',') != std::string_view::npos, "has a comma; write a fraction like 1.5");

  using Flaw = ParsedDuration::Flaw;
  const ParsedDuration parsed = read_duration(text, typed_duration);
  refuse_if(parsed.flaw == Flaw::malformed,
            "is not a duration; write it like 500ms, 30s, 1.5 or 1h30m");
  refuse_if(parsed.flaw == Flaw::missing_unit,
            "is ambiguous; give each number a unit, as in 1h30m");
  refuse_if(parsed.flaw == Flaw::unknown_unit,
            "has the unknown unit " + quote(parsed.unit) + "; use ms, s, m, h, d or w");
  refuse_if(parsed.flaw == Flaw::out_of_order,
            "is ambiguous; give each unit once, the largest first");
  refuse_if(parsed.terms == 1 && parsed.unit == "m" && text.find('M') != std::string_view::npos,
            "could be minutes or months; write m for minutes, or give days");
  refuse_if(parsed.flaw == Flaw::overflow || parsed.length > max_ttl, "is longer than 365 days");
  // 1.1 s is a hair over 1100 ms in binary, which must not round up.
  return std::chrono::milliseconds{std::llround(std::ceil(parsed.length.count() * (1 - 1e-14)))};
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

std::string format_time_since(Time start) {
  return format_duration(std::chrono::floor<Millis>(Clock::now() - start));
}

std::string format_duration(std::chrono::milliseconds duration) {
  std::int64_t left = duration.count();
  if (left < 1000) return std::to_string(left) + "ms";
  if (left < 60'000 && left % 1000 >= 100) {
    return std::to_string(left / 1000) + '.' + std::to_string(left % 1000 / 100) + 's';
  }
  constexpr std::array<std::pair<std::int64_t, char>, 5> units{
      {{604'800'000, 'w'}, {86'400'000, 'd'}, {3'600'000, 'h'}, {60'000, 'm'}, {1000, 's'}}};
  std::string text;
  for (const auto& [millis, symbol] : units) {
    if (left >= millis) text.append(std::to_string(left / millis)).push_back(symbol);
    left %= millis;
  }
  return text;
}

}  // namespace latchkey::cli
