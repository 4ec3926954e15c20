#include "base/duration.hpp"

#include <array>
#include <limits>
#include <locale>
#include <sstream>

#include <latchkey/detail/base/text.hpp>

namespace latchkey::detail {
namespace {

struct TimeUnit {
  double millis;
  std::string_view spellings;
};

constexpr std::array time_units{TimeUnit{604'800'000, " w week weeks "},
                                TimeUnit{86'400'000, " d day days "},
                                TimeUnit{3'600'000, " h hr hrs hour hours "},
                                TimeUnit{60'000, " m min mins minute minutes "},
                                TimeUnit{1000, " s sec secs second seconds "},
                                TimeUnit{1, " ms msec msecs millisecond milliseconds "},
                                TimeUnit{1e-3, " us µs "},
                                TimeUnit{1e-6, " ns "}};

std::optional<FractionalMillis> length_of_unit(const std::string& name, std::string_view accepted) {
  const std::string word = ' ' + name + ' ';
  if (accepted.find(word) == std::string_view::npos) return std::nullopt;
  for (const auto& [millis, spellings] : time_units) {
    if (spellings.find(word) != std::string_view::npos) return FractionalMillis{millis};
  }
  return std::nullopt;
}

/// Removes and returns the leading characters that are among `allowed`.
std::string take_run(std::string_view& text, std::string_view allowed, std::string_view blanks) {
  const std::string_view run = text.substr(0, text.find_first_not_of(allowed));
  text = trimmed(text.substr(run.size()), blanks);
  return std::string{run};
}

}  // namespace

ParsedDuration read_duration(std::string_view text, const DurationSyntax& syntax) {
  using Flaw = ParsedDuration::Flaw;
  ParsedDuration parsed;
  const auto flawed = [&parsed](Flaw flaw) {
    parsed.flaw = flaw;
    return parsed;
  };
  const std::string lower = lower_case(text);
  std::string_view rest = trimmed(lower, syntax.blanks);
  auto previous_unit = FractionalMillis::max();
  do {
    // Not from_chars: the libc++ of macOS has it for double only from version 26.
    std::istringstream digits{take_run(rest, "0123456789.", syntax.blanks)};
    digits.imbue(std::locale::classic());
    double number = 0;
    digits >> number;
    if (number >= std::numeric_limits<double>::max()) return flawed(Flaw::overflow);
    if (digits.fail() || !digits.eof()) return flawed(Flaw::malformed);
    ++parsed.terms;

    parsed.unit = take_run(rest, "abcdefghijklmnopqrstuvwxyzµ", syntax.blanks);
    const bool bare = parsed.unit.empty();
    if (bare && parsed.terms > 1) return flawed(Flaw::missing_unit);
    if (bare && !rest.empty()) return flawed(Flaw::malformed);
    const auto unit = bare ? syntax.bare_unit : length_of_unit(parsed.unit, syntax.units);
    if (!unit) return flawed(bare ? Flaw::missing_unit : Flaw::unknown_unit);
    if (syntax.ordered && *unit >= previous_unit) return flawed(Flaw::out_of_order);
    previous_unit = *unit;
    parsed.length += number * *unit;
  } while (!rest.empty());
  return parsed;
}

}  // namespace latchkey::detail
