#pragma once

#include <array>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// What is stored about a job's last run, as the owner of a lock that is left to expire.
struct RunRecord {
  std::string run;               ///< The token of the run's marker.
  std::int64_t prefix_size = 0;  ///< Of the client that ran it, which says where that marker is.
  Millis period{};
  /// From the run's start until this record expires, so its TTL gives the run's age.
  Millis life{};
  Millis marker_life{};
  Millis late{};     ///< As `Schedule::lateness`.
  Millis started{};  ///< By that host's wall clock, for a store whose TTLs are coarse.
  std::string owner;

  static Millis wall_clock() {
    return std::chrono::floor<Millis>(std::chrono::system_clock::now().time_since_epoch());
  }

  /// The fields in their order, with a space after each but the last.
  [[nodiscard]] std::string text() const {
    std::string text = run + ' ' + std::to_string(prefix_size) + ' ';
    for (const Millis each : {period, life, marker_life, late, started}) {
      text.append(std::to_string(each.count())).append(1, ' ');
    }
    return text + owner;
  }

  /// None if it is not what `text` gives.
  static std::optional<RunRecord> parse(std::string_view text) {
    constexpr std::int64_t limit = std::int64_t{1} << 43;  // So that sums fit in a Duration.
    if (text.size() <= token_size) return std::nullopt;
    const char* const end = text.data() + text.size();
    const char* next = text.data() + token_size + 1;
    std::array<std::int64_t, 6> numbers{};
    for (std::int64_t& number : numbers) {
      const auto [after, error] = std::from_chars(next, end, number);
      if (error != std::errc{} || after == end || number >= limit || number <= -limit)
        return std::nullopt;
      next = after + 1;
    }
    return RunRecord{std::string{text.substr(0, token_size)},
                     numbers[0],
                     Millis{numbers[1]},
                     Millis{numbers[2]},
                     Millis{numbers[3]},
                     Millis{numbers[4]},
                     Millis{numbers[5]},
                     std::string{next, end}};
  }
};

}  // namespace latchkey::detail
