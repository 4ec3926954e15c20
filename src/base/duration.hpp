#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

// Durations as people write them: "2.5", "500ms" or "1h30m".
namespace latchkey::detail {

using FractionalMillis = std::chrono::duration<double, std::milli>;

/// What one setting accepts.
struct DurationSyntax {
  /// The spellings of units, each between spaces.
  std::string_view units;
  /// The unit of a number that stands alone. None: it needs one.
  std::optional<FractionalMillis> bare_unit = {};
  /// Characters that may surround numbers and units.
  std::string_view blanks = {};
  /// Each unit comes at most once, and the largest first.
  bool ordered = false;
};

struct ParsedDuration {
  enum class Flaw { none, malformed, overflow, missing_unit, unknown_unit, out_of_order };

  Flaw flaw = Flaw::none;
  FractionalMillis length{};
  int terms = 0;          ///< How many numbers were read.
  std::string unit = {};  ///< The last one that was read, in lower case.

  explicit operator bool() const { return flaw == Flaw::none; }
};

/// Adds up one or more decimal numbers, each with its unit. Ignores letter case. Takes no sign.
ParsedDuration read_duration(std::string_view text, const DurationSyntax& syntax);

}  // namespace latchkey::detail
